/* Rounds of the sparse exchange NBX follow each other with one tag, and no probe finds a message of the next round.
 * The standard would allow that, and MPICH does it now and then. Only such messages are withheld, and not for good.
 * An argument says whether the messages or the barriers are on a communicator in another lane. */
// run: 2
// run: 2 SKEIN_COLL_SHARED_AFTER=0
// run: 3
// run: 5 SKEIN_COLL_SHARED_AFTER=0
// run: 5 SKEIN_COLL_SHARED_MEMORY=0
// run: 4 SKEIN_PRETEND_NODES=2
// run: 2 messages
// run: 3 barriers
// run: 5 SKEIN_COLL_SHARED_MEMORY=0 messages
#include "check.h"

#define WORLD MPI_COMM_WORLD

enum { ROUNDS = 100, MOST_RANKS = 8, TAG = 1 };

static int rank, size;
static MPI_Comm comm, barriers;

/* Gives the value of a message if one can be probed, and otherwise -1. */
static int take(int is_matched)
{
    int found, value = -1;
    MPI_Status status;
    MPI_Message message;
    if (is_matched)
        MPI_Improbe(MPI_ANY_SOURCE, TAG, comm, &found, &message, &status);
    else
        MPI_Iprobe(MPI_ANY_SOURCE, TAG, comm, &found, &status);
    if (found && is_matched)
        MPI_Mrecv(&value, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    else if (found)
        MPI_Recv(&value, 1, MPI_INT, status.MPI_SOURCE, TAG, comm, MPI_STATUS_IGNORE);
    return value;
}

static void exchange(int round)
{
    MPI_Request sends[MOST_RANKS], barrier;
    int have_arrived = 0, is_over = 0, received = 0;
    for (int k = 1; k < size; k++)
        MPI_Issend(&round, 1, MPI_INT, (rank + k) % size, TAG, comm, &sends[k - 1]);
    while (!is_over) {
        int value = take(round % 2);
        if (value >= 0) {
            CHECK_EQUAL(value, round);
            received++;
        }
        if (have_arrived) {
            MPI_Test(&barrier, &is_over, MPI_STATUS_IGNORE);
        } else {
            MPI_Testall(size - 1, sends, &have_arrived, MPI_STATUSES_IGNORE);
            if (have_arrived)
                MPI_Ibarrier(barriers, &barrier);
        }
    }
    CHECK_EQUAL(received, size - 1);
}

/* A short message of the next phase, with the same tag. */
static void pass_on(int round)
{
    int next = ROUNDS + round, value;
    MPI_Sendrecv(&next, 1, MPI_INT, (rank + 1) % size, TAG, &value, 1, MPI_INT, (rank + size - 1) % size, TAG,
                 comm, MPI_STATUS_IGNORE);
    CHECK_EQUAL(value, next);
}

/* Rank 1 sends before, during and after a barrier that rank 0 does not test. */
static void check_only_later_messages_wait(void)
{
    MPI_Request barrier;
    int values[] = {0, 1, 2};
    if (rank == 1)
        MPI_Send(&values[0], 1, MPI_INT, 0, TAG, comm);
    MPI_Ibarrier(barriers, &barrier);
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 1, TAG + 1, comm, MPI_STATUS_IGNORE);
        CHECK_EQUAL(take(0), 0);
        CHECK_EQUAL(take(0), 1);
        CHECK_EQUAL(take(0), -1);
        while (take(0) != 2)
            continue;
    }
    if (rank == 1)
        MPI_Send(&values[1], 1, MPI_INT, 0, TAG, comm);
    MPI_Wait(&barrier, MPI_STATUS_IGNORE);
    if (rank == 1) {
        MPI_Send(&values[2], 1, MPI_INT, 0, TAG, comm);
        MPI_Send(NULL, 0, MPI_INT, 0, TAG + 1, comm);
    }
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(NULL, NULL, argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    comm = barriers = WORLD;
    if (argc > 1)
        MPI_Comm_dup(WORLD, strcmp(argv[1], "messages") == 0 ? &comm : &barriers);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Barrier(WORLD);
    for (int round = 0; round < ROUNDS; round++) {
        exchange(round);
        if (round % 3 == 0)
            pass_on(round);
    }
    check_only_later_messages_wait();
    return MPI_Finalize();
}
