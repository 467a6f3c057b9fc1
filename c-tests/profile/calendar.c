/* A library to preload, which sets the calendar of rank 2 back by an hour. For late.sh. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time)
{
    const char *rank = getenv("PMI_RANK");
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME && rank && !strcmp(rank, "2"))
        time->tv_sec -= 3600;
    return result;
}
