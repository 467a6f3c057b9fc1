/* What each kind of call gives once a rank has died. The last rank dies in each part, and the others shrink. */
// run: 6 SKEIN_FAULT_TOLERANCE=on
// run: 6 SKEIN_FAULT_TOLERANCE=on SKEIN_PRETEND_NODES=3 SKEIN_PRETEND_LAYOUT=cyclic
// slow: 6 SKEIN_FAULT_TOLERANCE=on SKEIN_CMA=off SKEIN_RMA_PATH=messages
#include "mortal.h"

enum { LONG = 1 << 20, FAILED = MPIX_ERR_PROC_FAILED };

static MPI_Comm comm;
static int rank, victim;
static char data[LONG], attached[LONG + MPI_BSEND_OVERHEAD];

static void messages(void)
{
    MPI_Request requests[3];
    MPI_Status statuses[3];
    int value = 7, flag;
    void *detached;
    if (rank == victim) {
        MPI_Send(&value, 1, MPI_INT, 0, 1, comm);
        MPI_Isend(data, LONG, MPI_CHAR, 0, 2, comm, &requests[0]);
        MPI_Ssend(&value, 1, MPI_INT, 0, 3, comm);
    } else if (rank == 0) {
        MPI_Recv(&value, 1, MPI_INT, victim, 3, comm, MPI_STATUS_IGNORE);
        MPI_Buffer_attach(attached, sizeof attached);
        MPI_Bsend(data, LONG, MPI_CHAR, victim, 4, comm);
        MPI_Isend(data, LONG, MPI_CHAR, victim, 4, comm, &requests[0]);
        MPI_Request_free(&requests[0]);
        MPI_Issend(data, LONG, MPI_CHAR, victim, 4, comm, &requests[0]);
        MPI_Irecv(&value, 1, MPI_INT, victim, 5, comm, &requests[1]);
        MPI_Irecv(&value, 1, MPI_INT, 1, 6, comm, &requests[2]);
    }
    lose(comm, victim);
    if (rank == 0) {
        CHECK_CLASS(MPI_Buffer_detach(&detached, &flag), MPI_SUCCESS);
        CHECK_CLASS(MPI_Wait(&requests[0], MPI_STATUS_IGNORE), FAILED);
        CHECK_CLASS(MPI_Waitall(2, &requests[1], statuses), MPI_ERR_IN_STATUS);
        CHECK_CLASS(statuses[0].MPI_ERROR, FAILED);
        CHECK_CLASS(statuses[1].MPI_ERROR, MPI_ERR_PENDING);
        CHECK(requests[1] == MPI_REQUEST_NULL && requests[2] != MPI_REQUEST_NULL);
        /* The short message had arrived, and the long one had not. */
        value = 0;
        CHECK_CLASS(MPI_Recv(&value, 1, MPI_INT, victim, 1, comm, MPI_STATUS_IGNORE), MPI_SUCCESS);
        CHECK_EQUAL(value, 7);
        CHECK_CLASS(MPI_Recv(data, LONG, MPI_CHAR, victim, 2, comm, MPI_STATUS_IGNORE), FAILED);
        MPI_Send(&value, 1, MPI_INT, 1, 7, comm);
        CHECK_CLASS(MPI_Wait(&requests[2], MPI_STATUS_IGNORE), MPI_SUCCESS);
    } else if (rank == 1) {
        CHECK_CLASS(MPI_Recv(&value, 1, MPI_INT, 0, 7, comm, MPI_STATUS_IGNORE), MPI_SUCCESS);
        CHECK_CLASS(MPI_Send(&value, 1, MPI_INT, 0, 6, comm), MPI_SUCCESS);
    }
    CHECK_ERROR(MPI_Send(&value, 1, MPI_INT, victim, 0, comm), FAILED, "rank 5 of MPI_COMM_WORLD has died");
    CHECK_CLASS(MPI_Send(data, LONG, MPI_CHAR, victim, 0, comm), FAILED);
    CHECK_CLASS(MPI_Recv(&value, 1, MPI_INT, victim, 0, comm, MPI_STATUS_IGNORE), FAILED);
    CHECK_CLASS(MPI_Probe(victim, 0, comm, MPI_STATUS_IGNORE), FAILED);
    CHECK_CLASS(MPI_Iprobe(victim, 0, comm, &flag, MPI_STATUS_IGNORE), FAILED);
    /* Starting never reports a death. */
    CHECK_CLASS(MPI_Isend(&value, 1, MPI_INT, victim, 0, comm, &requests[0]), MPI_SUCCESS);
    CHECK_CLASS(MPI_Wait(&requests[0], MPI_STATUS_IGNORE), FAILED);
}

#ifdef MPICH
static int may_finish;

static int poll_until_told(void *request, MPI_Status *status)
{
    (void)status;
    return may_finish ? MPI_Grequest_complete(*(MPI_Request *)request) : MPI_SUCCESS;
}

static int query(void *request, MPI_Status *status)
{
    return (void)request, (void)status, MPI_SUCCESS;
}

static int release(void *request)
{
    return (void)request, MPI_SUCCESS;
}

static int cancel(void *request, int is_complete)
{
    return (void)request, (void)is_complete, MPI_SUCCESS;
}

/* A request that is polled keeps the library busy, which must not hide the death. */
static void look_while_busy(MPI_Request interrupted)
{
    static MPI_Request request;
    int flag, index;
    MPIX_Grequest_start(query, release, cancel, poll_until_told, NULL, &request, &request);
    CHECK_CLASS(MPI_Probe(victim, 0, comm, MPI_STATUS_IGNORE), FAILED);
    CHECK_CLASS(MPI_Iprobe(victim, 0, comm, &flag, MPI_STATUS_IGNORE), FAILED);
    CHECK_CLASS(MPI_Test(&interrupted, &flag, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_CLASS(MPI_Request_get_status(interrupted, &flag, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_CLASS(MPI_Testany(1, &interrupted, &index, &flag, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_CLASS(MPI_Testall(1, &interrupted, &flag, MPI_STATUSES_IGNORE), MPI_ERR_IN_STATUS);
    may_finish = 1;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}
#endif

static void wildcards(void)
{
    MPI_Request request;
    MPI_Group acknowledged;
    int value = 0, flag, index, count;
    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, &request);
    lose(comm, victim);
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_CLASS(MPI_Test(&request, &flag, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_CLASS(MPI_Waitany(1, &request, &index, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED_PENDING);
    CHECK_CLASS(MPI_Recv(&flag, 1, MPI_INT, MPI_ANY_SOURCE, 1, comm, MPI_STATUS_IGNORE), FAILED);
    CHECK_CLASS(MPI_Probe(MPI_ANY_SOURCE, 1, comm, MPI_STATUS_IGNORE), FAILED);
#ifdef MPICH
    look_while_busy(request);
#endif

    /* One rank that has not acknowledged makes the agreement fail at all. */
    if (rank > 0)
        MPIX_Comm_failure_ack(comm);
    flag = rank ? 3 : 6;
    CHECK_CLASS(MPIX_Comm_agree(comm, &flag), FAILED);
    CHECK_EQUAL(flag, 2);
    CHECK(MPIX_Comm_ack_failed(comm, 0, &count) == MPI_SUCCESS && count == (rank > 0));
    CHECK(MPIX_Comm_ack_failed(comm, 9, &count) == MPI_SUCCESS && count == 1);
    MPIX_Comm_failure_get_acked(comm, &acknowledged);
    CHECK(MPI_Group_size(acknowledged, &count) == MPI_SUCCESS && count == 1);
    MPI_Group_free(&acknowledged);
    CHECK_CLASS(MPIX_Comm_agree(comm, &flag), MPI_SUCCESS);

    MPI_Send(&rank, 1, MPI_INT, (rank + 1) % victim, 0, comm);
    CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_EQUAL(value, (rank + victim - 1) % victim);
}

static void collectives(void)
{
    MPI_Comm made, ring;
    MPI_Group all, living;
    MPI_Request requests[2];
    MPI_Win win;
    MPI_File file;
    int size = victim + 1, periodic = 1, pair[2];
    MPI_Cart_create(comm, 1, &size, &periodic, 0, &ring);
    MPI_Allreduce_init(&rank, pair, 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &requests[0]);
    if (rank != victim)
        MPI_Ibarrier(comm, &requests[1]);
    lose(comm, victim);
    CHECK_CLASS(MPI_Wait(&requests[1], MPI_STATUS_IGNORE), FAILED);
    CHECK_CLASS(MPI_Start(&requests[0]), MPI_SUCCESS);
    CHECK_CLASS(MPI_Wait(&requests[0], MPI_STATUS_IGNORE), FAILED);
    MPI_Request_free(&requests[0]);
    CHECK_CLASS(MPI_Bcast(pair, 1, MPI_INT, 0, comm), FAILED);
    CHECK_CLASS(MPI_Neighbor_allgather(&rank, 1, MPI_INT, pair, 1, MPI_INT, ring), FAILED);
    CHECK_CLASS(MPI_Comm_dup(comm, &made), FAILED);
    CHECK_CLASS(MPI_Comm_split(comm, 0, 0, &made), FAILED);
    CHECK_CLASS(MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &win), FAILED);
    CHECK_CLASS(MPI_File_open(comm, "never", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file), FAILED);
    CHECK_CLASS(MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, comm, &made, MPI_ERRCODES_IGNORE), FAILED);
    CHECK_CLASS(MPI_Comm_disconnect(&ring), MPI_SUCCESS);

    /* This needs only the members of the group. */
    MPI_Comm_group(comm, &all);
    MPI_Group_excl(all, 1, &victim, &living);
    CHECK_CLASS(MPI_Comm_create_group(comm, all, 0, &made), FAILED);
    CHECK_CLASS(MPI_Comm_create_group(comm, living, 0, &made), MPI_SUCCESS);
    CHECK_CLASS(MPI_Barrier(made), MPI_SUCCESS);
    MPI_Comm_free(&made);
    MPI_Group_free(&living);
    MPI_Group_free(&all);
}

static void windows_and_files(void)
{
    MPI_Win win;
    MPI_File file;
    int *base, value = -1;
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, comm, &base, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_File_open(comm, "ulfm.data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    if (rank == victim) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Put(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
        MPI_Win_flush(0, win);
    }
    MPIX_Comm_agree(comm, &value);
    if (rank == victim)
        usleep(20000), raise(SIGKILL);
    /* A lock may be taken lazily. */
    int code = MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    code = code ? code : MPI_Get(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    CHECK_CLASS(code ? code : MPI_Win_unlock(0, win), FAILED);
    CHECK_CLASS(MPI_Win_free(&win), FAILED);
    CHECK(win == MPI_WIN_NULL);

    CHECK_CLASS(MPI_File_write_at_all(file, 4 * rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE), FAILED);
    CHECK_CLASS(MPI_File_write_at(file, 4 * rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_CLASS(MPI_File_read_at(file, 4 * rank, &value, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK_EQUAL(value, rank);
    CHECK_CLASS(MPI_File_close(&file), FAILED);
    CHECK(file == MPI_FILE_NULL);
}

int main(void)
{
    void (*parts[])(void) = {messages, wildcards, collectives, windows_and_files};
    start(MPI_THREAD_SINGLE);
    comm = MPI_COMM_WORLD;
    rank = rank_in(comm);
    for (int i = 0; i < 4; i++) {
        victim = size_of(comm) - 1;
        parts[i]();
        shrink(&comm);
        CHECK_EQUAL(size_of(comm), victim);
    }
    CHECK_EQUAL(count_failed(MPI_COMM_WORLD), 4);
    MPI_Comm_free(&comm);
    CHECK_CLASS(MPI_Finalize(), MPI_SUCCESS);
    return 0;
}
