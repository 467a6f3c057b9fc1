/* Again and again a rank dies, and a new one is spawned in its place. No survivor keeps any of the dead's memory. */
// run: 3 SKEIN_FAULT_TOLERANCE=on 8
// slow: 3 SKEIN_FAULT_TOLERANCE=on 300
// slow: 3 SKEIN_FAULT_TOLERANCE=on SKEIN_PRETEND_NODES=2 40
// native: it reads its own mappings
#include "mortal.h"
#include <dirent.h>

enum { SIZE = 3, BYTES = 1 << 20 };

/* Of how many processes this one has shared memory mapped, itself included. */
static int count_arenas(void)
{
    unsigned long seen[64], inode;
    int count = 0;
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps) && count < 64) {
        if (!strstr(line, "memfd:skein ") || sscanf(line, "%*s %*s %*s %*s %lu", &inode) != 1)
            continue;
        int place = 0;
        for (seen[count] = inode; seen[place] != inode;)
            place++;
        count += place == count;
    }
    fclose(maps);
    return count;
}

static int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* Leaves every rank with a mapping of every other's messages, board and window. */
static void work(MPI_Comm comm, MPI_Win *win)
{
    char *base;
    for (int i = 0; i < 20; i++) {
        int sum = 1;
        CHECK_CLASS(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
        CHECK_EQUAL(sum, SIZE);
    }
    CHECK_CLASS(MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, comm, &base, win), MPI_SUCCESS);
    MPI_Win_set_errhandler(*win, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Bcast(base, BYTES, MPI_CHAR, 0, comm), MPI_SUCCESS);
}

int main(int argc, char **argv)
{
    MPI_Comm comm = MPI_COMM_WORLD, bridge;
    MPI_Win win;
    int left = argc > 1 ? atoi(argv[1]) : 0, first_arenas = 0, first_descriptors = 0;
    start(MPI_THREAD_SINGLE);
    MPI_Comm_get_parent(&bridge);
    for (int is_new = bridge != MPI_COMM_NULL;; is_new = 0) {
        if (bridge != MPI_COMM_NULL) {
            CHECK_CLASS(MPI_Intercomm_merge(bridge, is_new, &comm), MPI_SUCCESS);
            MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
            MPI_Comm_free(&bridge);
        }
        CHECK_CLASS(MPI_Bcast(&left, 1, MPI_INT, 0, comm), MPI_SUCCESS);
        if (left-- == 0)
            break;
        work(comm, &win);
        /* The first rank 0 dies, and the second stays to see whether anything adds up. */
        lose(comm, comm == MPI_COMM_WORLD ? 0 : 1);
        CHECK_CLASS(MPI_Win_free(&win), MPIX_ERR_PROC_FAILED);
        shrink(&comm);
        if (!first_arenas)
            first_arenas = count_arenas(), first_descriptors = count_descriptors();
        CHECK(count_arenas() <= SIZE - 1);
        if (!getenv("SKEIN_PRETEND_NODES"))
            CHECK(count_descriptors() <= first_descriptors + 2);
        CHECK_CLASS(MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, comm, &bridge, MPI_ERRCODES_IGNORE),
                    MPI_SUCCESS);
        MPI_Comm_free(&comm);
    }
    CHECK_CLASS(MPI_Finalize(), MPI_SUCCESS);
    return 0;
}
