/* A program to debug: one rank has a different value, and all but the first then crash while that one waits. With an
 * argument, they first wait until a debugger clears `is_held`. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

static volatile int is_held;
static double *volatile cells;

static void diffuse(int rank, double x)
{
    printf("rank %d has %g\n", rank, x);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void store(double x)
{
    *cells = x;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 1)
        MPI_Isend(&size, 1, MPI_INT, 0, 8, MPI_COMM_WORLD, &request);
    MPI_Barrier(MPI_COMM_WORLD);
    for (is_held = argc > 1; is_held;)
        usleep(10000);
    diffuse(rank, rank == size - 1 ? __builtin_nan("") : 3);
    if (argc > 1)
        return MPI_Finalize();
    if (rank == 0)
        MPI_Recv(&size, 1, MPI_INT, 1, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    store(1);
    return MPI_Finalize();
}
