/* Buffered sends: they are local, the right buffer limits them, and they can be flushed and cancelled. */
// run: 2
// run: 2 SKEIN_PRETEND_NODES=2
// run: 2 SKEIN_CMA=off
#include "check.h"

/* Long enough to wait for its receive. */
enum { COUNT = 100000, ROOM = COUNT * sizeof(int) + MPI_BSEND_OVERHEAD };

static int data[COUNT];
static char room[2 * ROOM];
static MPI_Comm comm;

static int send(int tag, MPI_Comm on)
{
    data[COUNT - 1] = tag;
    int code = MPI_Bsend(data, COUNT, MPI_INT, 1, tag, on);
    data[COUNT - 1] = -1;
    return code;
}

static void receive(int tag, MPI_Comm on)
{
    MPI_Recv(data, COUNT, MPI_INT, 0, tag, on, MPI_STATUS_IGNORE);
    CHECK_EQUAL(data[COUNT - 1], tag);
}

static void expect_cancelled(MPI_Request *request)
{
    int flag;
    MPI_Status status;
    MPI_Cancel(request), MPI_Wait(request, &status), MPI_Test_cancelled(&status, &flag);
    CHECK(flag);
}

static void sender(void)
{
    void *address;
    int size, flag;
    MPI_Request request;
    CHECK_ERROR(send(0, comm), MPI_ERR_BUFFER, "no buffer");
    CHECK_CLASS(MPI_Bsend(data, 1, MPI_INT, MPI_PROC_NULL, 0, comm), MPI_SUCCESS);
    CHECK_ERROR(MPI_Buffer_attach(room, -1), MPI_ERR_ARG, "size is -1");
    CHECK_ERROR(MPI_Buffer_attach(NULL, 8), MPI_ERR_BUFFER, "null");
    MPI_Buffer_attach(room, sizeof room);
    CHECK_ERROR(MPI_Buffer_attach(room, 1), MPI_ERR_BUFFER, "already");

    /* Cancelling gives the room back. */
    MPI_Ibsend(data, COUNT, MPI_INT, 1, 9, comm, &request);
    expect_cancelled(&request);
    MPI_Bsend_init(data, COUNT, MPI_INT, 1, 9, comm, &request);
    for (int round = 0; round < 3; round++)
        MPI_Start(&request), expect_cancelled(&request);
    MPI_Request_free(&request);

    CHECK(!send(1, MPI_COMM_WORLD) && !send(2, comm));
    CHECK_ERROR(send(3, comm), MPI_ERR_BUFFER, "earlier messages hold 800000");
    MPI_Comm_attach_buffer(comm, MPI_BUFFER_AUTOMATIC, 0);
    CHECK(!send(3, comm) && !send(4, comm));
    CHECK_CLASS(send(5, MPI_COMM_WORLD), MPI_ERR_BUFFER);

    /* A message that is received out of order frees its room. */
    MPI_Barrier(comm), MPI_Barrier(comm);
    CHECK(!send(5, MPI_COMM_WORLD));

    /* A flush covers only the messages before it. */
    MPI_Comm_iflush_buffer(comm, &request);
    CHECK(!send(6, comm));
    MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    CHECK(!flag);
    MPI_Barrier(comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Barrier(comm);

    MPI_Comm_detach_buffer(comm, &address, &size);
    CHECK(address == MPI_BUFFER_AUTOMATIC);
    MPI_Buffer_detach(&address, &size);
    CHECK(address == room && size == sizeof room);

    /* MPI_Finalize delivers the rest. */
    MPI_Buffer_attach_c(room, ROOM);
    CHECK(!send(7, comm));
}

static void receiver(void)
{
    int found;
    MPI_Barrier(comm), receive(2, comm), MPI_Barrier(comm);
    MPI_Barrier(comm), receive(4, comm), receive(3, comm), MPI_Barrier(comm);
    receive(6, comm), receive(5, MPI_COMM_WORLD), receive(1, MPI_COMM_WORLD), receive(7, comm);
    MPI_Iprobe(0, MPI_ANY_TAG, comm, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
}

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    rank ? receiver() : sender();
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
