/* Checks that the job has as many ranks as the first argument says. Rank 0 runs the other arguments as commands. */
// run: 32 32
// slow: 256 256
#include "check.h"

int main(int argc, char **argv)
{
    int rank, one = 1, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 2; i < argc && rank == 0; i++)
        CHECK_EQUAL(system(argv[i]), 0);
    MPI_Allreduce(&one, &size, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(size, atoi(argv[1]));
    MPI_Finalize();
    return 0;
}
