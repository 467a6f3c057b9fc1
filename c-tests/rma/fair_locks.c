/* Exclusive locks exclude, and neither type of lock starves: rank 0 gets its locks while all others keep taking the
 * opposite type until it has. */
// run: 4
// run: 3 SKEIN_RMA_PATH=messages
// run: 4 SKEIN_PRETEND_NODES=2
#include <sched.h>

#include "windows.h"

enum { HOME = 1, TURNS = 50, FIRST = 0, SECOND = sizeof(int), STOP = 2 * sizeof(int) };

/* A writer raises two counters one after the other, so nobody may see them differ. Says whether to stop. */
static int visit(MPI_Win win, int lock_type, int *writes)
{
    int seen[3];
    MPI_Win_lock(lock_type, HOME, 0, win);
    MPI_Get(seen, 2, MPI_INT, HOME, FIRST, 2, MPI_INT, win);
    MPI_Fetch_and_op(NULL, &seen[2], MPI_INT, HOME, STOP, MPI_NO_OP, win);
    MPI_Win_flush(HOME, win);
    CHECK_EQUAL(seen[0], seen[1]);
    int raised = seen[0] + 1;
    if (lock_type == MPI_LOCK_EXCLUSIVE) {
        MPI_Put(&raised, 1, MPI_INT, HOME, FIRST, 1, MPI_INT, win);
        MPI_Win_flush(HOME, win);
    }
    /* Holding the lock across a yield makes the others' shared locks overlap without a break. */
    sched_yield();
    if (lock_type == MPI_LOCK_EXCLUSIVE) {
        MPI_Put(&raised, 1, MPI_INT, HOME, SECOND, 1, MPI_INT, win);
        ++*writes;
    }
    MPI_Win_unlock(HOME, win);
    return seen[2];
}

static void contend(int lone_type, int crowd_type)
{
    struct window w = open_window(ALLOCATED, 3 * sizeof(int));
    int writes = 0;
    visit(w.win, crowd_type, &writes);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        for (int turn = 0; turn < TURNS; turn++)
            visit(w.win, lone_type, &writes);
        MPI_Win_lock_all(0, w.win);
        MPI_Accumulate(&(int){1}, 1, MPI_INT, HOME, STOP, 1, MPI_INT, MPI_REPLACE, w.win);
        MPI_Win_unlock_all(w.win);
    } else {
        while (!visit(w.win, crowd_type, &writes))
            continue;
    }
    MPI_Allreduce(MPI_IN_PLACE, &writes, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == HOME)
        CHECK_EQUAL(*(int *)w.memory, writes);
    close_window(&w);
}

int main(void)
{
    begin();
    contend(MPI_LOCK_EXCLUSIVE, MPI_LOCK_SHARED);
    contend(MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE);
    return MPI_Finalize();
}
