/* On a host with several NUMA nodes each rank backs its own part of a large shared window, so that the pages are near it.
 * With an argument the kernel refuses the last rank's call. MPICH leaves the pages to the first touch. */
// run: 2 HWLOC_SYNTHETIC='pack:2 numa:1 pu:4'
// run: 4 HWLOC_SYNTHETIC='pack:2 numa:1 pu:4' EINVAL
// run: 8 HWLOC_SYNTHETIC='pack:2 numa:1 pu:4'
// run: 3 HWLOC_SYNTHETIC='pack:2 numa:1 pu:4' ENOMEM
// native: it measures its memory
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "windows.h"

enum { PART = (3 << 20) + 1000, SLACK = 1 << 20, POPULATE_WRITE = 23 };

static long reserved;
static int refusal;

int fallocate(int file, int mode, off_t offset, off_t length)
{
    reserved += mode ? 0 : length;
    return syscall(SYS_fallocate, file, mode, offset, length);
}

int madvise(void *address, size_t length, int advice)
{
    if (advice == POPULATE_WRITE && refusal)
        return errno = refusal, -1;
    return syscall(SYS_madvise, address, length, advice);
}

static long backed(void)
{
    return reserved + (proc_number("/proc/self/status", "RssShmem:") << 10);
}

int main(int argc, char **argv)
{
    int is_short = argc > 1 && !strcmp(argv[1], "ENOMEM");
    MPI_Win win;
    char *part;
    begin();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (argc > 1 && rank == size - 1)
        refusal = is_short ? ENOMEM : EINVAL;

    long before = backed();
    CHECK_CLASS(MPI_Win_allocate_shared(PART, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &part, &win),
                is_short ? MPI_ERR_NO_MEM : MPI_SUCCESS);
    if (is_short)
        return MPI_Finalize();
    long own = backed() - before;
    if (labs(own - PART) > SLACK)
        FAIL("this rank backed %ld bytes, and its part has %d", own, PART);

    CHECK(part[0] == 0 && !memcmp(part, part + 1, PART - 1));
    memset(part, rank + 1, PART);
    MPI_Win_fence(0, win);
    CHECK(rank == 0 || part[-1] == rank);
    MPI_Win_free(&win);
    return MPI_Finalize();
}
