/* One rank starts a nonblocking collective before a blocking one, and the others after it. The standard forbids that,
 * but MPICH accepts it and mpi4py's tests rely on it. The rounds outlast the move to shared memory. */
// run: 3
// run: 3 SKEIN_COLL_SELECTION=off
// run: 4 SKEIN_PRETEND_NODES=2
#include "check.h"

int main(void)
{
    int rank, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int round = 0; round < 40; round++) {
        int sum, is_early = rank == round % size;
        MPI_Request request;
        if (!is_early)
            MPI_Barrier(MPI_COMM_WORLD);
        MPI_Iallreduce(&round, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
        if (is_early)
            MPI_Barrier(MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQUAL(sum, round * size);
    }
    return MPI_Finalize();
}
