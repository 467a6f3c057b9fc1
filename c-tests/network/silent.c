/* Rank 0 waits for rank 1, which first does what the argument says: `stop` itself, or `compute` for two seconds. */
#include "check.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

static long switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1 && !strcmp(argv[1], "stop"))
        raise(SIGSTOP);
    else if (rank == 1)
        sleep(2);
    long before = switches();
    MPI_Barrier(MPI_COMM_WORLD);
    /* A rank that polled would never sleep, and one that napped would do so some 2,000 times. */
    CHECK(rank == 1 || (switches() > before && switches() < before + 1000));
    return MPI_Finalize();
}
