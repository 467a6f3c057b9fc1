/* Requests of one-sided operations mix with others, and complete one by one. No receive sees a window's messages, and a
 * loop of one-sided calls lets other transfers go on. */
// run: 3
// run: 3 SKEIN_CMA=off
// run: 3 SKEIN_RMA_PATH=messages
// run: 3 SKEIN_PRETEND_NODES=2
// run: 3 SKEIN_PRETEND_NODES=2 SKEIN_RMA_NIC=on
#include "windows.h"

enum { PUT, GET, ACCUMULATE, GET_ACCUMULATE, CALLS, LONG_MESSAGE = 1 << 20 };

/* Carries the test's own messages. */
static MPI_Comm others;

static void start_all(struct window *w, int target, const int *operand, int *got, MPI_Request *requests)
{
    MPI_Aint at = target == MPI_PROC_NULL ? 0 : w->start[target], step = sizeof(int);
    MPI_Rput(operand, 1, MPI_INT, target, at + PUT * step, 1, MPI_INT, w->win, &requests[PUT]);
    MPI_Rget(&got[0], 1, MPI_INT, target, at + GET * step, 1, MPI_INT, w->win, &requests[GET]);
    MPI_Raccumulate(operand, 1, MPI_INT, target, at + ACCUMULATE * step, 1, MPI_INT, MPI_SUM, w->win,
                    &requests[ACCUMULATE]);
    MPI_Rget_accumulate(operand, 1, MPI_INT, &got[1], 1, MPI_INT, target, at + GET_ACCUMULATE * step, 1, MPI_INT,
                        MPI_SUM, w->win, &requests[GET_ACCUMULATE]);
}

static void mixed(enum kind kind)
{
    struct window w = open_window(kind, CALLS * sizeof(int));
    int *memory = w.memory, next = (rank + 1) % size, five = 5, got[2], message, flag, index;
    MPI_Request requests[CALLS + 2];
    memory[GET] = 20 + rank;
    MPI_Win_lock_all(0, w.win);
    for (int i = 0; i < 2; i++) {
        start_all(&w, i ? rank : MPI_PROC_NULL, &five, got, requests);
        MPI_Testall(CALLS, requests, &flag, MPI_STATUSES_IGNORE);
        CHECK(flag);
    }
    MPI_Barrier(MPI_COMM_WORLD);

    start_all(&w, next, &five, got, requests);
    MPI_Irecv(&message, 1, MPI_INT, (rank + size - 1) % size, 1, others, &requests[CALLS]);
    MPI_Issend(&five, 1, MPI_INT, next, 1, others, &requests[CALLS + 1]);
    for (int done = 0; done < CALLS + 2; done++) {
        MPI_Waitany(CALLS + 2, requests, &index, MPI_STATUS_IGNORE);
        CHECK(index != MPI_UNDEFINED);
        CHECK(index != GET || got[0] == 20 + next);
        CHECK(index != GET_ACCUMULATE || got[1] == 5);
    }
    MPI_Win_unlock_all(w.win);

    /* As in MPICH, any access epoch takes these calls. */
    MPI_Win_fence(0, w.win);
    start_all(&w, next, &five, got, requests);
    MPI_Waitall(CALLS, requests, MPI_STATUSES_IGNORE);
    CHECK_EQUAL(got[1], 10);
    MPI_Win_fence(0, w.win);
    CHECK(memory[PUT] == 5 && memory[ACCUMULATE] == 15 && memory[GET_ACCUMULATE] == 15);
    close_window(&w);
}

/* A get that has nothing to wait for does not take on the wait of an earlier one. */
static void independent(void)
{
    struct window w = open_window(DYNAMIC, sizeof(int));
    int next = (rank + 1) % size, got;
    MPI_Request earlier, empty, null;
    MPI_Win_lock_all(0, w.win);
    MPI_Rget(&got, 1, MPI_INT, next, w.start[next], 1, MPI_INT, w.win, &earlier);
    MPI_Rget(NULL, 0, MPI_INT, next, w.start[next], 0, MPI_INT, w.win, &empty);
    MPI_Rget(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, 0, MPI_INT, w.win, &null);
    /* In Skein all operations that are over at once share one request. */
    CHECK(empty == null);
    MPI_Waitall(3, (MPI_Request[]){earlier, empty, null}, MPI_STATUSES_IGNORE);
    MPI_Win_unlock_all(w.win);
    close_window(&w);
}

/* Rank 1 sets the flag that rank 0 polls only after rank 0 has taken a long message. */
static void polling_makes_progress(void)
{
    static char message[LONG_MESSAGE];
    struct window w = open_window(ALLOCATED, sizeof(int));
    MPI_Request request;
    MPI_Win_lock_all(0, w.win);
    if (rank == 0) {
        MPI_Irecv(message, LONG_MESSAGE, MPI_CHAR, 1, 2, others, &request);
        for (int flag = 0; !flag; MPI_Win_flush(0, w.win))
            MPI_Fetch_and_op(NULL, &flag, MPI_INT, 0, 0, MPI_NO_OP, w.win);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (rank == 1) {
        MPI_Ssend(message, LONG_MESSAGE, MPI_CHAR, 0, 2, others);
        MPI_Accumulate(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_REPLACE, w.win);
    }
    MPI_Win_unlock_all(w.win);
    close_window(&w);
}

int main(void)
{
    MPI_Request trap;
    MPI_Status status;
    int bait[64], flag;
    begin();
    MPI_Comm_dup(MPI_COMM_WORLD, &others);
    MPI_Irecv(bait, 64, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &trap);
    for (enum kind kind = 0; kind < KINDS; kind++)
        mixed(kind);
    independent();
    polling_makes_progress();
    MPI_Cancel(&trap);
    MPI_Wait(&trap, &status);
    MPI_Test_cancelled(&status, &flag);
    CHECK(flag);
    MPI_Comm_free(&others);
    return MPI_Finalize();
}
