/* Lets one rank finish an operation while the others stay outside MPI. No clock is involved: without progress in the
 * background, the job hangs. */
#ifndef AWAY_H
#define AWAY_H

#include <dirent.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "../rma/windows.h"

#define WORLD MPI_COMM_WORLD

/* By rank: how many steps it has taken. */
static atomic_long *steps;

static inline void begin_at(int level)
{
    int provided, file = open("steps", O_RDWR | O_CREAT, 0600);
    CHECK(file >= 0 && ftruncate(file, MOST_RANKS * sizeof *steps) == 0);
    steps = mmap(NULL, MOST_RANKS * sizeof *steps, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(steps != MAP_FAILED && close(file) == 0);
    MPI_Init_thread(NULL, NULL, level, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(size <= MOST_RANKS);
}

/* A barrier without MPI. */
static inline void meet(void)
{
    long step = ++steps[rank];
    for (int other = 0; other < size; other++)
        while (steps[other] < step)
            usleep(100);
}

/* Every rank calls `start`, the waiter first or last. The others call nothing more until the waiter is done. */
static inline void finish_alone(int waiter, int is_first, int polls, void (*start)(MPI_Request *))
{
    MPI_Request request = MPI_REQUEST_NULL;
    meet();
    if ((rank == waiter) == is_first)
        start(&request);
    meet();
    if ((rank == waiter) != is_first)
        start(&request);
    for (int is_done = 0; rank == waiter && polls && !is_done;)
        MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    if (rank == waiter)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    meet();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);
}

/* How often the threads whose names start with `prefix` have left a CPU, or -1 if there is none. */
static inline long switches_of(const char *prefix)
{
    long total = -1;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], name[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = atoi(task->d_name) ? fopen(path, "r") : NULL;
        if (file && fgets(name, sizeof name, file) && strncmp(name, prefix, strlen(prefix)) == 0) {
            snprintf(path, sizeof path, "/proc/self/task/%s/status", task->d_name);
            total += (total < 0) + proc_number(path, "voluntary_ctxt_switches:");
        }
        if (file)
            fclose(file);
    }
    closedir(tasks);
    return total;
}

#endif
