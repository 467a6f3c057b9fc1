/* Once they are warm, small blocking collectives in shared memory allocate nothing. This is Skein's own promise. */
// run: 3
// run: 3 SKEIN_COLL_FLAT_RANKS=1
// native: valgrind replaces the malloc that counts
#include "check.h"

enum { RANKS = 3, WARM_UP = 100, CALLS = 1000 };

static long allocations;

/* The library's calls find this before glibc's. */
void *malloc(size_t bytes)
{
    extern void *__libc_malloc(size_t);
    allocations++;
    return __libc_malloc(bytes);
}

static void run(int calls)
{
    long mine[RANKS] = {0}, all[RANKS];
    for (int call = 0; call < calls; call++) {
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Bcast(mine, 1, MPI_LONG, call % RANKS, MPI_COMM_WORLD);
        MPI_Reduce(mine, all, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
        MPI_Allreduce(mine, all, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        MPI_Allgather(mine, 1, MPI_LONG, all, 1, MPI_LONG, MPI_COMM_WORLD);
        MPI_Alltoall(mine, 1, MPI_LONG, all, 1, MPI_LONG, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    run(WARM_UP);
    long before = allocations;
    CHECK(before > 0);
    run(CALLS);
    CHECK_EQUAL(allocations, before);
    return MPI_Finalize();
}
