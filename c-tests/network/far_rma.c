/* What rank 0's puts and gets on rank 1 ask of the strict libfabric, and what becomes of the argument's fault. */
#include "check.h"
#include "strict_fabric.h"
#include "variables.h"

enum { BYTES = 1 << 20, SHORT = 8, ROUNDS = 16 };

static MPI_Win window;

static void put_and_get(char *data, int bytes)
{
    MPI_Put(data, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, window);
    CHECK_CLASS(MPI_Win_flush(1, window), MPI_SUCCESS);
    MPI_Get(data, bytes, MPI_BYTE, 1, 0, bytes, MPI_BYTE, window);
    CHECK_CLASS(MPI_Win_flush(1, window), MPI_SUCCESS);
}

/* Each operation is one of the provider's, with no message and no registration. */
static void check_counts(char *data)
{
    const struct records *records = strict_records();
    struct counter inline_bytes = count("inline_bytes", MPI_T_PVAR_CLASS_AGGREGATE);
    long registrations = records->registrations, reads = records->reads, writes = records->writes;
    for (int round = 0; round < ROUNDS; round++)
        put_and_get(data, round % 2 ? BYTES : SHORT);
    CHECK_EQUAL(records->writes - writes, ROUNDS);
    CHECK_EQUAL(records->reads - reads, ROUNDS);
    CHECK_EQUAL(records->registrations, registrations);
    CHECK_EQUAL(counted(inline_bytes), 0);
}

int main(int argc, char **argv)
{
    int rank;
    char *data;
    MPI_Request request;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    long pinned = strict_records()->registered_bytes;
    MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &data, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    if (rank == 0) {
        MPI_Win_lock_all(0, window);
        put_and_get(data, SHORT);
        put_and_get(data, BYTES);
        if (argc > 1) {
            arm_fault(argv[1]);
            put_and_get(data, SHORT);
        }
        check_counts(data);
        arm_fault("failed_write");
        MPI_Put(data, SHORT, MPI_BYTE, 1, 0, SHORT, MPI_BYTE, window);
        CHECK_ERROR(MPI_Win_flush(1, window), MPI_ERR_OTHER, "a put or get on the window on");
        arm_fault("failed_write");
        MPI_Rput(data, BYTES, MPI_BYTE, 1, 0, BYTES, MPI_BYTE, window, &request);
        CHECK_ERROR(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_OTHER, "Connection reset");
        CHECK_CLASS(MPI_Win_unlock_all(window), MPI_ERR_OTHER);
    }
    MPI_Win_free(&window);
    CHECK(rank == 0 || strict_records()->registered_bytes == pinned);
    MPI_Finalize();
    return MPI_T_finalize();
}
