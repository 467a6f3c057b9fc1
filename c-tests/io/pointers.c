/* Shared and individual file pointers, atomic mode, and nonblocking collectives that wait for nobody. */
// run: 1
// run: 4
// run: 3 SKEIN_RMA_PATH=messages
// run: 3 SKEIN_IO_AGGREGATION=on
// run: 4 SKEIN_PRETEND_NODES=2 SKEIN_PRETEND_LAYOUT=cyclic SKEIN_IO_LOCKS=on
#include "check.h"

enum { RECORDS = 200, STRIPES = 500 };

static int rank, size;

static MPI_File fresh(const char *name, int mode)
{
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR | mode, MPI_INFO_NULL, &file);
    return file;
}

static void shared_writes_lose_nothing(void)
{
    MPI_File file = fresh("shared.dat", 0);
    MPI_Offset position;
    int *next = calloc(size, sizeof *next), record[2];
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    for (int number = 0; number < RECORDS; number++)
        MPI_File_write_shared(file, (int[]){rank, number}, 2, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_write_ordered(file, (int[]){rank, RECORDS}, 2, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);

    file = fresh("shared.dat", MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE);
    MPI_File_get_position_shared(file, &position);
    CHECK_EQUAL(position, (RECORDS + 1) * size * sizeof record);
    MPI_File_seek(file, -position, MPI_SEEK_CUR);
    for (int number = 0; number < (RECORDS + 1) * size; number++) {
        MPI_File_read(file, record, 2, MPI_INT, MPI_STATUS_IGNORE);
        CHECK_EQUAL(record[1], next[record[0]]++);
    }
    MPI_File_seek_shared(file, -size * (MPI_Offset)sizeof record, MPI_SEEK_END);
    MPI_File_read_ordered(file, record, 2, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(record[0] == rank && record[1] == RECORDS);
    MPI_File_close(&file);
    free(next);
}

/* All ranks write the same scattered ints, so a read that sees two values has met half a write. */
static void atomic_accesses_are_whole(void)
{
    MPI_File file = fresh("atomic.dat", MPI_MODE_DELETE_ON_CLOSE);
    MPI_Datatype spaced;
    int data[STRIPES], atomic;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_File_set_view(file, 0, MPI_INT, spaced, "native", MPI_INFO_NULL);
    MPI_File_set_atomicity(file, 1);
    MPI_File_get_atomicity(file, &atomic);
    CHECK(atomic);
    for (int turn = 0; turn < 40; turn++) {
        for (int at = 0; at < STRIPES; at++)
            data[at] = turn * size + rank;
        (turn % 2 ? MPI_File_write_at : MPI_File_write_at_all)(file, 0, data, STRIPES, MPI_INT, MPI_STATUS_IGNORE);
        MPI_File_read_at(file, 0, data, STRIPES, MPI_INT, MPI_STATUS_IGNORE);
        for (int at = 0; at < STRIPES; at++)
            CHECK_EQUAL(data[at], data[0]);
    }
    MPI_Type_free(&spaced);
    MPI_File_close(&file);
}

/* Each rank starts its write only after the one before it has returned from starting. */
static void starting_waits_for_nobody(void)
{
    MPI_File file = fresh("started.dat", MPI_MODE_DELETE_ON_CLOSE);
    MPI_Request request;
    int last;
    MPI_Recv(NULL, 0, MPI_INT, rank > 0 ? rank - 1 : MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_File_iwrite_at_all(file, rank * sizeof rank, &rank, 1, MPI_INT, &request);
    MPI_Ssend(NULL, 0, MPI_INT, rank + 1 < size ? rank + 1 : MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(file);
    MPI_File_read_at(file, (size - 1) * sizeof rank, &last, 1, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_EQUAL(last, size - 1);
    MPI_File_close(&file);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    shared_writes_lose_nothing();
    atomic_accesses_are_whole();
    starting_waits_for_nobody();
    return MPI_Finalize();
}
