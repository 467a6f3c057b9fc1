/* Skein's control and performance variables. Their names are Skein's own, so this does not pass on MPICH. */
// run: 2 SKEIN_CMA=off
#include "check.h"

static MPI_T_pvar_session session;

static MPI_T_pvar_handle open_variable(const char *name, int variable_class)
{
    int index, count;
    MPI_T_pvar_handle handle;
    CHECK_EQUAL(MPI_T_pvar_get_index(name, variable_class, &index), MPI_SUCCESS);
    CHECK_EQUAL(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count), MPI_SUCCESS);
    return handle;
}

static unsigned long long value_of(MPI_T_pvar_handle handle)
{
    unsigned long long value;
    CHECK_EQUAL(MPI_T_pvar_read(session, handle, &value), MPI_SUCCESS);
    return value;
}

static void controls(void)
{
    int index, count, value = 1, total, categories, listed = 0;
    MPI_T_cvar_handle handle, stale;

    CHECK_EQUAL(MPI_T_cvar_get_index("SKEIN_CMA", &index), MPI_SUCCESS);
    MPI_T_cvar_handle_alloc(index, NULL, &handle, &count);
    MPI_T_cvar_read(handle, &value);
    CHECK(count == 1 && value == 0);
    CHECK_EQUAL(MPI_T_cvar_write(handle, &value), MPI_T_ERR_CVAR_SET_NEVER);
    stale = handle;
    MPI_T_cvar_handle_free(&handle);
    CHECK_EQUAL(MPI_T_cvar_read(stale, &value), MPI_T_ERR_INVALID_HANDLE);
    CHECK_EQUAL(MPI_T_cvar_handle_alloc(-1, NULL, &handle, &count), MPI_T_ERR_INVALID_INDEX);

    MPI_T_cvar_get_num(&total);
    MPI_T_category_get_num(&categories);
    for (int category = 0; category < categories; category++) {
        MPI_T_category_get_info(category, NULL, NULL, NULL, NULL, &count, NULL, NULL);
        listed += count;
    }
    CHECK_EQUAL(listed, total);
}

static void exchange(int bytes)
{
    char data[16] = "";
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Sendrecv_replace(data, bytes, MPI_BYTE, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void counters(void)
{
    unsigned long long value;
    MPI_T_pvar_handle bytes = open_variable("inline_bytes", MPI_T_PVAR_CLASS_AGGREGATE);
    exchange(1);
    CHECK_EQUAL(value_of(bytes), 0);
    MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES);
    exchange(2);
    MPI_T_pvar_readreset(session, bytes, &value);
    CHECK_EQUAL(value, 2);
    exchange(4);
    MPI_T_pvar_stop(session, bytes);
    exchange(8);
    CHECK_EQUAL(value_of(bytes), 4);
}

static void levels(void)
{
    MPI_Request request;
    MPI_T_pvar_handle posted = open_variable("posted_receives", MPI_T_PVAR_CLASS_LEVEL);
    CHECK_EQUAL(MPI_T_pvar_start(session, posted), MPI_T_ERR_PVAR_NO_STARTSTOP);
    CHECK_EQUAL(MPI_T_pvar_reset(session, posted), MPI_T_ERR_PVAR_NO_WRITE);
    MPI_Irecv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF, &request);
    CHECK_EQUAL(value_of(posted), 1);
    MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_SELF);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(value_of(posted), 0);
}

int main(void)
{
    int number;
    CHECK_EQUAL(MPI_T_cvar_get_num(&number), MPI_T_ERR_NOT_INITIALIZED);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &number);
    controls();
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle waiting = open_variable("unexpected_messages", MPI_T_PVAR_CLASS_LEVEL);
    CHECK_EQUAL(value_of(waiting), 0);
    MPI_Init(NULL, NULL);
    counters();
    levels();
    MPI_Finalize();
    CHECK_EQUAL(value_of(waiting), 0);
    MPI_T_pvar_session_free(&session);
    CHECK_EQUAL(MPI_T_pvar_read(session, waiting, &number), MPI_T_ERR_INVALID_SESSION);
    MPI_T_finalize();
    CHECK_EQUAL(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    return 0;
}
