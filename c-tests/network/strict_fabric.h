/* What the parts of the strict libfabric share. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition, breach) ((condition) ? (void)0 : (fputs("strict fabric: " breach "\n", stderr), abort()))

/* Ends the process if a cached registration of that memory has other pages than the process now sees there. */
void cache_register(const void *start, size_t len);

/* What has been asked of the strict libfabric, for a program that is linked to it. */
struct records {
    uint32_t interface;
    size_t addresses;
    /* libfabric's variables as the endpoint was opened, or -1 if they were not set. */
    long universe, shares_receives;
    _Atomic long registrations, registered_bytes, reads, writes;
};

const struct records *strict_records(void);

enum fault { LOST_FRAME, FAILED_SEND, ENDLESS_SEND, ENDLESS_READ, SHORT_READ, FAILED_WRITE, FAULTS };

/* For a program that is linked to the strict libfabric; any other names one in STRICT_FABRIC_FAULT.
 * strict_faults.c has the names. */
void arm_fault(const char *name);

bool is_armed(enum fault fault);

/* Whether this operation has the fault, which is then used up. */
bool strikes(enum fault fault);
