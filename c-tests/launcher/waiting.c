/* Rank 0 waits for a message from rank 1, which is busy for ever. For time_limit.sh. */
#include <mpi.h>
#include <unistd.h>

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_INT, 1, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (;;)
        sleep(1);
}
