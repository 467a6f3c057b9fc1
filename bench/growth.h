/* The frame of growth.c: the clock and the gauge of memory. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

static double started, seconds, kib_before, kib;

/* Program code is left out, since its share falls as the ranks grow. */
static double held_kib(void)
{
    char line[256];
    double total = 0, part;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    check(file != NULL, "/proc/self/smaps_rollup");
    while (fgets(line, sizeof line, file))
        if (sscanf(line, "Pss_Anon: %lf", &part) == 1 || sscanf(line, "Pss_Shmem: %lf", &part) == 1)
            total += part;
    fclose(file);
    return total;
}

static void *touched(size_t bytes)
{
    void *memory = malloc(bytes);
    check(memory != NULL, "malloc");
    return memset(memory, 1, bytes);
}

static void start(void)
{
    kib_before = held_kib();
    MPI_Barrier(WORLD);
    started = MPI_Wtime();
}

/* Notes the memory, and takes the time for that off the clock. */
static void peak(void)
{
    MPI_Barrier(WORLD);
    double paused = MPI_Wtime();
    kib = held_kib() - kib_before;
    MPI_Barrier(WORLD);
    started += MPI_Wtime() - paused;
}

static void stop(void)
{
    MPI_Barrier(WORLD);
    seconds = MPI_Wtime() - started;
}
