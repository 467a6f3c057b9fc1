/* A window that is too large gives MPI_ERR_NO_MEM on every rank. Past the file size limit, where MPICH is killed by
 * SIGXFSZ, memory is private instead, and only a shared window fails. */
// run: 3
// run: 3 SKEIN_CMA=off
#include <limits.h>
#include <sys/resource.h>

#include "windows.h"

enum { FILE_LIMIT = 32 << 20, PAST_LIMIT = FILE_LIMIT + (8 << 20) };

static void refuse(MPI_Aint bytes)
{
    MPI_Win win;
    void *base;
    CHECK_CLASS(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_NO_MEM);
    CHECK_CLASS(MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_NO_MEM);
}

static void use(enum kind kind, MPI_Aint bytes)
{
    struct window w = open_window(kind, bytes);
    int next = (rank + 1) % size, value = 10 + rank;
    MPI_Win_fence(0, w.win);
    MPI_Put(&value, 1, MPI_INT, next, w.start[next] + bytes - sizeof value, 1, MPI_INT, w.win);
    MPI_Win_fence(0, w.win);
    CHECK_EQUAL(((int *)w.memory)[bytes / sizeof value - 1], 10 + (rank + size - 1) % size);
    close_window(&w);
}

int main(void)
{
    MPI_Aint machine = (proc_number("/proc/meminfo", "MemTotal:") + proc_number("/proc/meminfo", "SwapTotal:")) << 10;
    MPI_Win win;
    void *base;
    begin();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    refuse(rank == 1 ? 2 * machine : 8);
    refuse(machine / 2);
    refuse(LONG_MAX);
    CHECK_CLASS(MPI_Alloc_mem(2 * machine, MPI_INFO_NULL, &base), MPI_ERR_NO_MEM);
    CHECK_CLASS(MPI_Alloc_mem(LONG_MAX, MPI_INFO_NULL, &base), MPI_ERR_NO_MEM);
    use(ALLOCATED, 64);

    /* With one rank under the limit, a window has members on different paths. */
    if (rank == 0)
        CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){FILE_LIMIT, FILE_LIMIT}) == 0);
    CHECK_ERROR(MPI_Win_allocate_shared(PAST_LIMIT, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_NO_MEM,
                rank == 0 ? "ulimit -f" : "rank 0");
    use(ALLOCATED, PAST_LIMIT);
    use(CREATED_ON_ALLOC_MEM, PAST_LIMIT);
    use(SHARED, 64);
    return MPI_Finalize();
}
