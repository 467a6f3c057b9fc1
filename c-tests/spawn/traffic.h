/* Proves that an intercommunicator works. Both sides call it. */
#ifndef TRAFFIC_H
#define TRAFFIC_H

#include "check.h"

static inline void check_traffic(MPI_Comm inter, int remote_size)
{
    enum { LARGE = 100000 };
    int rank, size, count, sum, total;
    MPI_Comm merged;
    MPI_Comm_rank(inter, &rank);
    MPI_Comm_size(inter, &size);
    MPI_Comm_remote_size(inter, &count);
    CHECK_EQUAL(count, remote_size);

    int *mine = malloc(LARGE * sizeof *mine), *theirs = malloc(LARGE * sizeof *theirs);
    MPI_Request *sends = malloc(count * sizeof *sends);
    for (int i = 0; i < LARGE; i++)
        mine[i] = rank + i;
    for (int peer = 0; peer < count; peer++)
        MPI_Isend(mine, LARGE, MPI_INT, peer, 7, inter, &sends[peer]);
    for (int peer = 0; peer < count; peer++) {
        MPI_Recv(theirs, LARGE, MPI_INT, peer, 7, inter, MPI_STATUS_IGNORE);
        for (int i = 0; i < LARGE; i++)
            CHECK_EQUAL(theirs[i], peer + i);
    }
    for (int peer = 0; peer < count; peer++)
        MPI_Wait(&sends[peer], MPI_STATUS_IGNORE);
    free(mine), free(theirs), free(sends);

    MPI_Intercomm_merge(inter, 0, &merged);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, merged);
    total = size * (size - 1) / 2 + count * (count - 1) / 2;
    CHECK_EQUAL(sum, total);
    MPI_Comm_free(&merged);
}

#endif
