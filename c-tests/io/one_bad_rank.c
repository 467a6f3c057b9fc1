/* A bad info handle or a null pointer on one rank of a collective call leaves no other waiting. MPICH hangs here. */
// run: 3
// run: 3 SKEIN_IO_AGGREGATION=on
#include "check.h"

enum { MODE = MPI_MODE_CREATE | MPI_MODE_RDWR };

static int rank, is_bad;

/* These calls fail on all ranks or on none. */
static MPI_File open_file(MPI_Info stale)
{
    MPI_Info info = is_bad ? stale : MPI_INFO_NULL;
    MPI_File file;
    CHECK_ERROR(MPI_File_open(MPI_COMM_WORLD, "data", MODE, info, &file), MPI_ERR_INFO, "info is");
    CHECK(file == MPI_FILE_NULL);
    CHECK_ERROR(MPI_File_open(MPI_COMM_WORLD, "data", MODE, MPI_INFO_NULL, is_bad ? NULL : &file), MPI_ERR_ARG, "fh is");
    CHECK_CLASS(MPI_File_open(MPI_COMM_WORLD, is_bad ? NULL : "data", MODE, MPI_INFO_NULL, &file), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_open(MPI_COMM_WORLD, "data", MODE, MPI_INFO_NULL, &file), MPI_SUCCESS);
    CHECK_CLASS(MPI_File_set_info(file, info), MPI_ERR_INFO);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", info), MPI_ERR_INFO);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, is_bad ? NULL : "native", MPI_INFO_NULL), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL), MPI_SUCCESS);
    return file;
}

/* In these the other ranks go on. */
static void access_file(MPI_File file)
{
    MPI_Status room, *status = is_bad ? NULL : &room;
    MPI_Request requests[4], *request = is_bad ? NULL : requests;
    /* In some ABIs a null status is MPI_STATUS_IGNORE. */
    int expected = is_bad && status != MPI_STATUS_IGNORE ? MPI_ERR_ARG : MPI_SUCCESS, got[2] = {-1, -1};
    CHECK_CLASS(MPI_File_write_ordered(file, &rank, 1, MPI_INT, status), expected);
    CHECK_CLASS(MPI_File_read_ordered(file, got, 0, MPI_INT, status), expected);
    CHECK_CLASS(MPI_File_write_all(file, &rank, 0, MPI_INT, status), expected);
    CHECK_CLASS(MPI_File_read_all(file, got, 0, MPI_INT, status), expected);
    CHECK_CLASS(MPI_File_write_at_all(file, 10 + rank, &rank, 1, MPI_INT, status), expected);
    CHECK_CLASS(MPI_File_read_at_all(file, 10 + rank, got, 1, MPI_INT, status), expected);
    CHECK_EQUAL(got[0], expected == MPI_SUCCESS ? rank : -1);
    expected = is_bad ? MPI_ERR_ARG : MPI_SUCCESS;
    CHECK_CLASS(MPI_File_iwrite_all(file, &rank, 0, MPI_INT, request), expected);
    CHECK_CLASS(MPI_File_iread_all(file, got, 0, MPI_INT, request ? request + 1 : NULL), expected);
    CHECK_CLASS(MPI_File_iwrite_at_all(file, 20 + rank, &rank, 1, MPI_INT, request ? request + 2 : NULL), expected);
    CHECK_CLASS(MPI_File_iread_at_all(file, 10 + rank, got + 1, 1, MPI_INT, request ? request + 3 : NULL), expected);
    for (int i = 0; i < 4 && !is_bad; i++)
        CHECK_CLASS(MPI_Wait(&requests[i], MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_EQUAL(got[1], is_bad ? -1 : rank);
}

int main(void)
{
    MPI_Info info, stale;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Info_create(&info);
    stale = info;
    MPI_Info_free(&info);
    for (int culprit = 0; culprit < 2; culprit++) {
        is_bad = rank == culprit;
        MPI_File file = open_file(stale);
        access_file(file);
        CHECK_CLASS(MPI_File_close(&file), MPI_SUCCESS);
    }
    return MPI_Finalize();
}
