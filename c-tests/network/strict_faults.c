/* The faults that a program can ask of the strict libfabric. Each strikes the next operations that it suits. */
#include "strict_fabric.h"

#include <string.h>

static const struct {
    const char *name;
    int strikes;
} faults[FAULTS] = {
    [LOST_FRAME] = {"lost_frame", 1},
    [FAILED_SEND] = {"two_failed_sends", 2},
    [ENDLESS_SEND] = {"endless_send", 1},
    [ENDLESS_READ] = {"endless_read", 1},
    [SHORT_READ] = {"short_read", 1},
    [FAILED_WRITE] = {"failed_write", 1},
};

static _Atomic int strikes_left[FAULTS];

void arm_fault(const char *name)
{
    int fault = 0;
    while (fault < FAULTS && strcmp(faults[fault].name, name))
        fault++;
    REQUIRE(fault < FAULTS, "there is no such fault");
    strikes_left[fault] = faults[fault].strikes;
}

__attribute__((constructor)) static void arm_from_environment(void)
{
    const char *name = getenv("STRICT_FABRIC_FAULT");
    if (name)
        arm_fault(name);
}

bool is_armed(enum fault fault)
{
    return strikes_left[fault] > 0;
}

bool strikes(enum fault fault)
{
    return is_armed(fault) && strikes_left[fault]--;
}
