/* Shared memory for collectives is claimed only after a few calls, refused on all ranks if one has none left, and
 * given back when the communicator is freed. It reads Skein's own counters. */
// run: 2 SKEIN_COLL_SHARED_MEMORY=32k SKEIN_COLL_SHARED_AFTER=4 SKEIN_CROWDED=off
// run: 5 SKEIN_COLL_SHARED_MEMORY=192k SKEIN_COLL_SHARED_AFTER=4 SKEIN_CROWDED=on
// run: 5 SKEIN_COLL_SHARED_MEMORY=3m SKEIN_COLL_SHARED_AFTER=4 SKEIN_COLL_FLAT_RANKS=1 SKEIN_COLL_FAN_IN=2
#include "uses.h"

/* The setting leaves room for about ten communicators, and a refused one tries again after RETRY calls. */
enum { AFTER = 4, TOO_MANY = 20, RETRY = 64 };

/* Runs barriers and says how many of them used shared memory, which must be the same on all ranks. */
static int shared_barriers(MPI_Comm comm, int barriers)
{
    unsigned long long before = uses("barrier", "shared");
    for (int k = 0; k < barriers; k++)
        MPI_Barrier(comm);
    int shared = uses("barrier", "shared") - before, extremes[2] = {shared, -shared};
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, extremes, 2, MPI_INT, MPI_MAX, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(extremes[0], -extremes[1]);
    return shared;
}

int main(int argc, char **argv)
{
    int rank, claimed = 0;
    MPI_Comm comms[TOO_MANY], lingering;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    for (int cycle = 0; cycle < 5 * TOO_MANY; cycle++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[0]);
        CHECK_EQUAL(shared_barriers(comms[0], AFTER), 0);
        CHECK_EQUAL(shared_barriers(comms[0], 3), 3);
        MPI_Comm_free(&comms[0]);
    }

    /* While rank 0 holds a communicator, the others keep their blocks of it, so ranks run out at different times. */
    MPI_Comm_dup(MPI_COMM_WORLD, &lingering);
    CHECK_EQUAL(shared_barriers(lingering, AFTER + 1), 1);
    if (rank != 0)
        MPI_Comm_free(&lingering);
    for (int k = 0; k < TOO_MANY; k++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[k]);
        claimed += shared_barriers(comms[k], AFTER + 1);
    }
    CHECK(claimed > 0 && claimed < TOO_MANY);
    if (rank == 0)
        MPI_Comm_free(&lingering);

    for (int k = 0; k < TOO_MANY - 1; k++)
        MPI_Comm_free(&comms[k]);
    CHECK(shared_barriers(comms[TOO_MANY - 1], 2 * RETRY) > 0);
    MPI_Comm_free(&comms[TOO_MANY - 1]);
    return MPI_Finalize();
}
