/* A failure gets its class, the path and the reason, and in a collective call every rank returns. The messages are ours. */
// run: 3
// run: 3 SKEIN_IO_AGGREGATION=on
// slow: 3 SKEIN_PRETEND_NODES=2
#include "check.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CREATE = MPI_MODE_CREATE | MPI_MODE_RDWR, INTS = 3000, NOBODY = 65534 };

static int rank, size, data[INTS];
static MPI_File file;

static int open_file(const char *name, int mode)
{
    return MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, &file);
}

static void opening(void)
{
    CHECK_ERROR(open_file("missing.dat", MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE, "missing.dat\": No such file");
    CHECK(file == MPI_FILE_NULL);
    CHECK_ERROR(MPI_File_delete("missing.dat", MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE, "missing.dat");
    CHECK_ERROR(open_file(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE, "directory");
    CHECK_ERROR(open_file("a.dat", MPI_MODE_CREATE), MPI_ERR_AMODE, "exactly one");
    CHECK_ERROR(open_file("a.dat", rank == 1 ? MPI_MODE_CREATE | MPI_MODE_RDONLY : CREATE), MPI_ERR_AMODE, "RDONLY");
    CHECK_ERROR(open_file("a.dat", rank == 1 ? MPI_MODE_RDWR : CREATE), MPI_ERR_NOT_SAME, "amode");
    CHECK_ERROR(open_file(rank == 2 ? NULL : "a.dat", CREATE), MPI_ERR_ARG, "filename");
    CHECK_CLASS(open_file("a.dat", CREATE | MPI_MODE_EXCL), MPI_SUCCESS);
    MPI_File_close(&file);
    CHECK_ERROR(open_file("a.dat", CREATE | MPI_MODE_EXCL), MPI_ERR_FILE_EXISTS, "a.dat");
    CHECK_ERROR(open_file(rank == 2 ? "b.dat" : "a.dat", MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE, "b.dat");

    /* Root may open anything. */
    int root = geteuid() == 0;
    CHECK(chmod("a.dat", 0) == 0 && (!root || seteuid(NOBODY) == 0));
    CHECK_ERROR(open_file("a.dat", MPI_MODE_RDONLY), MPI_ERR_ACCESS, "Permission denied");
    CHECK(!root || seteuid(0) == 0);
}

static void arguments(void)
{
    MPI_Status *ignore = MPI_STATUS_IGNORE;
    MPI_Request request;
    open_file("c.dat", CREATE);
    CHECK_ERROR(MPI_File_seek(file, -1, MPI_SEEK_CUR), MPI_ERR_ARG, "offset is -1");
    CHECK_ERROR(MPI_File_seek(file, 0, 0), MPI_ERR_ARG, "whence is 0");
    CHECK_ERROR(MPI_File_seek_shared(file, rank, MPI_SEEK_SET), MPI_ERR_NOT_SAME, "offset");
    CHECK_ERROR(MPI_File_set_size(file, rank), MPI_ERR_NOT_SAME, "size");
    CHECK_ERROR(MPI_File_set_size(file, -rank), MPI_ERR_ARG, "must not be negative");
    CHECK_ERROR(MPI_File_write_at(file, 0x7fffffffffffffff, data, 1, MPI_INT, ignore), MPI_ERR_ARG, "largest file");
    CHECK_ERROR(MPI_File_read_all_end(file, data, ignore), MPI_ERR_IO, "split");
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", MPI_INFO_NULL), MPI_ERR_TYPE, "multiple");
    CHECK_ERROR(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, rank ? "native" : "xdr", MPI_INFO_NULL),
                MPI_ERR_UNSUPPORTED_DATAREP, "xdr");

    /* One rank's mistake is its own, and holds nobody up. */
    int wrong = rank == 1;
    CHECK_CLASS(MPI_File_write_all(file, data, wrong ? -1 : 1, MPI_INT, ignore), wrong ? MPI_ERR_COUNT : MPI_SUCCESS);
    CHECK_CLASS(MPI_File_read_at_all(file, -wrong, data, 1, MPI_INT, ignore), wrong ? MPI_ERR_ARG : MPI_SUCCESS);
    CHECK_CLASS(MPI_File_write_ordered(file, data, 1, wrong ? MPI_DATATYPE_NULL : MPI_INT, ignore),
                wrong ? MPI_ERR_TYPE : MPI_SUCCESS);
    CHECK_CLASS(MPI_File_iwrite_at_all(file, -wrong, data, 1, MPI_INT, &request), wrong ? MPI_ERR_ARG : MPI_SUCCESS);
    if (!wrong)
        MPI_Wait(&request, ignore);
    MPI_File stale = file;
    MPI_File_close(&file);
    CHECK_CLASS(MPI_File_sync(stale), MPI_ERR_FILE);

    open_file("c.dat", MPI_MODE_RDONLY | MPI_MODE_SEQUENTIAL);
    CHECK_ERROR(MPI_File_write_shared(file, data, 1, MPI_INT, ignore), MPI_ERR_READ_ONLY, "c.dat");
    CHECK_ERROR(MPI_File_read(file, data, 1, MPI_INT, ignore), MPI_ERR_UNSUPPORTED_OPERATION, "MPI_MODE_SEQUENTIAL");
    MPI_File_close(&file);
}

static void interleave(void)
{
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, size * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, rank * sizeof(int), MPI_INT, spaced, "native", MPI_INFO_NULL);
    MPI_Type_free(&spaced);
}

static int calls;

static void count_calls(MPI_File *failed, int *code, ...)
{
    calls += *failed == file && *code != MPI_SUCCESS;
}

static void full_disk(void)
{
    MPI_Errhandler handler;
    MPI_Request request;
    open_file("/dev/full", MPI_MODE_WRONLY);
    MPI_File_create_errhandler(count_calls, &handler);
    MPI_File_set_errhandler(file, handler);
    MPI_Errhandler_free(&handler);
    CHECK_ERROR(MPI_File_write(file, data, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE, "/dev/full\": No space");
    interleave();
    CHECK_ERROR(MPI_File_write_all(file, data, INTS, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE, "/dev/full");
    MPI_File_iwrite_all(file, data, INTS, MPI_INT, &request);
    CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE, "/dev/full");
    CHECK_EQUAL(calls, 3);
    CHECK_CLASS(MPI_File_close(&file), MPI_SUCCESS);
}

/* Only the last aggregator's stretch is past the limit, but it holds data of every rank. */
static void size_limit(void)
{
    struct rlimit usual, small;
    getrlimit(RLIMIT_FSIZE, &usual);
    small = (struct rlimit){size * sizeof data - 100, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    open_file("d.dat", CREATE | MPI_MODE_DELETE_ON_CLOSE);
    setrlimit(RLIMIT_FSIZE, &usual);
    interleave();
    CHECK_ERROR(MPI_File_write_all(file, data, INTS, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_IO, "File too large");
    CHECK_ERROR(MPI_File_preallocate(file, 1 << 20), MPI_ERR_IO, "File too large");
    MPI_File_close(&file);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    opening();
    arguments();
    full_disk();
    size_limit();
    return MPI_Finalize();
}
