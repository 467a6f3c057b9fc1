/* Files whose ranks are on several nodes: an aggregator for each node, a shared pointer whose home computes, a name
 * that only one node has, and the locks that NFS needs. */
// run: 4 SKEIN_PRETEND_NODES=2 SKEIN_IO_LOCKS=on
#include <fcntl.h>

#include "../rma/windows.h"

enum { APPENDS = 20 };

static void hints(MPI_File file)
{
    MPI_Info info;
    char value[16];
    int flag;
    MPI_File_get_info(file, &info);
    MPI_Info_get(info, "cb_nodes", sizeof value - 1, value, &flag);
    CHECK(flag && strcmp(value, "2") == 0);
    MPI_Info_get(info, "filename", sizeof value - 1, value, &flag);
    CHECK(flag && strcmp(value, "data") == 0);
    MPI_Info_free(&info);
}

static void home_computes(MPI_File file)
{
    int all[3 * APPENDS], counts[MOST_RANKS] = {0};
    for (int i = 0; i < APPENDS && rank > 0; i++)
        CHECK_CLASS(MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_SUCCESS);
    mark("appended", rank);
    for (int other = 0; other < size; other++)
        await_mark("appended", other);
    CHECK_CLASS(MPI_File_read_at(file, 0, all, 3 * APPENDS, MPI_INT, MPI_STATUS_IGNORE), MPI_SUCCESS);
    for (int i = 0; i < 3 * APPENDS; i++)
        counts[all[i]]++;
    CHECK(counts[1] == APPENDS && counts[2] == APPENDS && counts[3] == APPENDS);
}

/* Rank 0 writes under a lock of its own, which rank 3's read must wait for. */
static void accesses_lock(MPI_File file)
{
    int value = 99, descriptor = -1;
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        CHECK((descriptor = open("data", O_RDWR)) >= 0 && lockf(descriptor, F_LOCK, sizeof value) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        usleep(100000);
        CHECK(write(descriptor, &value, sizeof value) == sizeof value && close(descriptor) == 0);
    } else if (rank == 3) {
        value = 0;
        MPI_File_read_at(file, 0, &value, 1, MPI_INT, MPI_STATUS_IGNORE);
        CHECK_EQUAL(value, 99);
    }
}

int main(void)
{
    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR;
    begin();
    CHECK_ERROR(MPI_File_open(MPI_COMM_WORLD, rank < 2 ? "here" : "there", mode, MPI_INFO_NULL, &file),
                MPI_ERR_NO_SUCH_FILE, "a file system that they share");
    CHECK_CLASS(MPI_File_open(MPI_COMM_WORLD, "data", mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    hints(file);
    home_computes(file);
    accesses_lock(file);
    CHECK_CLASS(MPI_File_close(&file), MPI_SUCCESS);
    return MPI_Finalize();
}
