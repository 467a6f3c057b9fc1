/* Within a node cancelling needs no help from the receiver, and a message is either cancelled or received, never both.
 * MPICH hangs here, as it cannot cancel sends. */
// run: 2
// run: 2 SKEIN_QUEUE_SLOTS=2
// run: 2 SKEIN_PRETEND_NODES=2
#include "check.h"

#include "away.h"

enum { LONG_WORDS = 100000, RACES = 2000 };
static int data[LONG_WORDS];

static int cancel(MPI_Request *request)
{
    MPI_Status status;
    int cancelled;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

static void cancel_unmatched(int dest)
{
    MPI_Request requests[20];
    for (int index = 0; index < 20; index++)
        MPI_Issend(data, index % 2 ? 1 : LONG_WORDS, MPI_INT, dest, 1, MPI_COMM_WORLD, &requests[index]);
    for (int index = 0; index < 20; index++)
        CHECK(cancel(&requests[index]));
    MPI_Irecv(data, 1, MPI_INT, dest, 1, MPI_COMM_WORLD, requests);
    CHECK(cancel(requests));
    MPI_Isendrecv_replace(data, LONG_WORDS, MPI_INT, dest, 1, dest, 4, MPI_COMM_WORLD, requests);
    CHECK(cancel(requests));
    MPI_Ssend_init(data, 1, MPI_INT, dest, 1, MPI_COMM_WORLD, requests);
    for (int again = 0; again < 2; again++) {
        MPI_Start(requests);
        CHECK(cancel(requests));
    }
    MPI_Request_free(requests);
}

/* The receiver has a receive posted, so the match and the cancel race. */
static void race(int rank)
{
    MPI_Request request;
    int cancelled, value = -1;
    if (rank == 0) {
        MPI_Issend(&rank, 1, MPI_INT, 1, 2, MPI_COMM_WORLD, &request);
        for (volatile int delay = rand() % 3000; delay; delay--) {}
        cancelled = cancel(&request);
        MPI_Ssend(&cancelled, 1, MPI_INT, 1, 3, MPI_COMM_WORLD);
    } else {
        MPI_Irecv(&value, 1, MPI_INT, 0, 2, MPI_COMM_WORLD, &request);
        MPI_Recv(&cancelled, 1, MPI_INT, 0, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(cancel(&request), cancelled);
        CHECK_EQUAL(value, -cancelled);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(void)
{
    int rank, found;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pid_t other = prepare_absence(rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        cancel_unmatched(0), cancel_unmatched(1);
        call_back(other);
    } else if (!getenv("SKEIN_PRETEND_NODES")) {
        stay_away();
    }
    if (getenv("SKEIN_PRETEND_NODES"))
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Iprobe(0, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
    for (int round = 0; round < RACES; round++)
        race(rank);
    return MPI_Finalize();
}
