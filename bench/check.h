/* Ends a benchmark whose result is wrong. */
#include <mpi.h>
#include <stdio.h>

#define WORLD MPI_COMM_WORLD

static int rank, size;

static void check(int holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "rank %d: wrong result in %s\n", rank, what);
    MPI_Abort(WORLD, 1);
}
