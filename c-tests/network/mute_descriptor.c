/* Rank 0 waits for long enough to fall asleep. */
#include "check.h"

#include <unistd.h>

enum { LATE_MICROSECONDS = 300000 };

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1)
        usleep(LATE_MICROSECONDS);
    MPI_Bcast(&rank, 1, MPI_INT, 1, MPI_COMM_WORLD);
    CHECK_EQUAL(rank, 1);
    return MPI_Finalize();
}
