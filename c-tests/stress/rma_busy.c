/* A passive-target epoch ends while the target makes no MPI call. The target waits for a file that the
 * origin makes after the epoch, so a library that needs the target's help hangs, as MPICH does. */
// run: 2 allocate
// run: 2 create
// run: 2 SKEIN_CMA=off create
#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

enum { ORIGIN, TARGET };

static void await_mark(const char *name)
{
    while (access(name, F_OK))
        usleep(1000);
}

static void mark(const char *name)
{
    CHECK(mkdir(name, 0700) == 0);
}

int main(int argc, char **argv)
{
    int rank;
    long private[2], *memory = private;
    MPI_Win window;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(argv[1], "allocate") == 0)
        MPI_Win_allocate(sizeof private, sizeof *memory, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    else
        MPI_Win_create(private, sizeof private, sizeof *memory, MPI_INFO_NULL, MPI_COMM_WORLD, &window);

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
    memory[0] = 0;
    memory[1] = 10;
    MPI_Win_unlock(rank, window);
    MPI_Barrier(MPI_COMM_WORLD);

    if (rank == ORIGIN) {
        long put = 77, addend = 5, fetched = -1;
        await_mark("target-left-mpi");
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, window);
        MPI_Put(&put, 1, MPI_LONG, TARGET, 0, 1, MPI_LONG, window);
        MPI_Fetch_and_op(&addend, &fetched, MPI_LONG, TARGET, 1, MPI_SUM, window);
        MPI_Win_unlock(TARGET, window);
        CHECK_EQUAL(fetched, 10);
        mark("epoch-ended");
    } else {
        mark("target-left-mpi");
        await_mark("epoch-ended");
        MPI_Win_lock(MPI_LOCK_SHARED, TARGET, 0, window);
        CHECK_EQUAL(memory[0], 77);
        CHECK_EQUAL(memory[1], 15);
        MPI_Win_unlock(TARGET, window);
    }
    MPI_Win_free(&window);
    return MPI_Finalize();
}
