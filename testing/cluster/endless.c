/* Each rank prints its pid, and then all reduce until something ends them. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
    int rank, sum;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    printf("pid %d %d\n", rank, (int)getpid());
    for (;;) {
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        usleep(10000);
    }
}
