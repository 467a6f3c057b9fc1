/* Sessions come before, beside and after the world model, and deliver what they sent before the process ends. */
// run: 1
// run: 3
// run: 3 SKEIN_CMA=off
#include "check.h"

enum { COUNT = 100000 };

static int data[COUNT];

static MPI_Comm open_session(MPI_Session *session)
{
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
    MPI_Group_from_session_pset(*session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "lifetime", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Group_free(&group);
    return comm;
}

/* Rank 0 only sends, through the session's buffer and a communicator that descends from the session. */
static void use_and_close(MPI_Session session, MPI_Comm comm, int mark)
{
    int rank, size;
    MPI_Comm child;
    MPI_Comm_split(comm, 0, 0, &child);
    MPI_Comm_rank(child, &rank), MPI_Comm_size(child, &size);
    CHECK_CLASS(MPI_Bsend(&mark, 1, MPI_INT, rank, 0, child), MPI_ERR_BUFFER);
    MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
    data[COUNT - 1] = rank ? -1 : mark;
    for (int other = 1; rank == 0 && other < size; other++)
        CHECK_CLASS(MPI_Bsend(data, COUNT, MPI_INT, other, 0, child), MPI_SUCCESS);
    if (rank)
        MPI_Recv(data, COUNT, MPI_INT, 0, 0, child, MPI_STATUS_IGNORE);
    CHECK_EQUAL(data[COUNT - 1], mark);
    MPI_Comm_free(&child), MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    CHECK(session == MPI_SESSION_NULL);
}

/* The process exits right after freeing the requests of a long and a short send. */
static void send_and_leave(void)
{
    int rank, size;
    MPI_Session session;
    MPI_Request request;
    MPI_Comm comm = open_session(&session);
    MPI_Comm_rank(comm, &rank), MPI_Comm_size(comm, &size);
    data[0] = rank ? -1 : 42;
    for (int count = COUNT; count > 0; count /= 100) {
        for (int other = 1; rank == 0 && other < size; other++)
            MPI_Isend(data, count, MPI_INT, other, 0, comm, &request), MPI_Request_free(&request);
        if (rank) {
            data[0] = -1;
            CHECK_CLASS(MPI_Recv(data, count, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE), MPI_SUCCESS);
        }
        CHECK_EQUAL(data[0], 42);
    }
    MPI_Comm_free(&comm), MPI_Session_finalize(&session);
}

int main(void)
{
    int flag;
    MPI_Session first, second;
    for (int round = 0; round < 3; round++) {
        MPI_Comm comm = open_session(&first);
        use_and_close(first, comm, round);
    }
    MPI_Initialized(&flag);
    CHECK(!flag);

    MPI_Comm before = open_session(&first);
    MPI_Init(NULL, NULL);
    MPI_Comm during = open_session(&second);
    use_and_close(first, before, 10);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    use_and_close(second, during, 11);
    send_and_leave();
    return 0;
}
