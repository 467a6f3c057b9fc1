/* 10,000 windows exist at once under a limit of 1,024 open files, and freeing them gives the memory back. MPICH runs out
 * of communicators. */
// run: 2
// slow: 2 SKEIN_CMA=off
// native: valgrind refuses to lower the hard limit on files
#include <sys/resource.h>

#include "windows.h"

/* Freed blocks keep a few MiB warm, and messages touch the pool. */
enum { WINDOWS = 10000, BYTES = 8 << 10, KEPT_KIB = 10 << 10 };

static long shared_kibibytes(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    return proc_number("/proc/self/status", "RssShmem:");
}

int main(void)
{
    static struct window windows[WINDOWS];
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}) == 0);
    begin();
    long before = shared_kibibytes();
    for (int i = 0; i < WINDOWS; i++)
        windows[i] = open_window(i % KINDS, BYTES);
    CHECK(shared_kibibytes() > before + WINDOWS / 2 * (BYTES >> 10));
    for (int i = 0; i < WINDOWS; i++) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1 - rank, 0, windows[i].win);
        MPI_Put(&i, 1, MPI_INT, 1 - rank, windows[i].start[1 - rank], 1, MPI_INT, windows[i].win);
        MPI_Win_unlock(1 - rank, windows[i].win);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < WINDOWS; i++) {
        CHECK_EQUAL(*(int *)windows[i].memory, i);
        close_window(&windows[i]);
    }
    CHECK(shared_kibibytes() < before + KEPT_KIB);
    return MPI_Finalize();
}
