/* Jobs that go wrong in the way that the argument names, for the scripts beside this file. */
#include "check.h"
#include <signal.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank, one = 1, sum;
    char *memory;
    MPI_Win window;
    CHECK_EQUAL(argc, 2);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_allocate_shared(1 << 20, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    memset(memory, 1, 1 << 20);
    if (strcmp(argv[1], "endless") == 0)
        printf("pid %d %d\n", rank, (int)getpid());
    else
        printf("line of %d\nunfinished of %d", rank, rank);
    MPI_Barrier(MPI_COMM_WORLD);

    if (rank == 2 && strcmp(argv[1], "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 42);
    if (rank == 2 && strcmp(argv[1], "crash") == 0)
        raise(SIGSEGV);
    if (rank == 2 && strcmp(argv[1], "exit") == 0)
        _exit(0);
    for (;;) {
        MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        usleep(10000);
    }
}
