/* What is particular to windows that span nodes. Ranks 0 and 1 are on one node, and 2 and 3 on another. */
// run: 4 SKEIN_PRETEND_NODES=2
// run: 4 SKEIN_PRETEND_NODES=2 SKEIN_RMA_NIC=on
// run: 4 SKEIN_PRETEND_NODES=2 SKEIN_RMA_COUNTED_FENCE=0 SKEIN_CMA=off
#include "windows.h"

enum { LONG = 1 << 18, FENCES = 60 };

static int data[LONG], off_node, beside;

static void shared_memory(void)
{
    MPI_Win win;
    MPI_Aint bytes;
    void *base;
    int unit;
    CHECK_ERROR(MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_RMA_SHARED,
                "ranks 0 and 2 of comm are on different nodes");
    struct window w = open_window(ALLOCATED, 8);
    MPI_Win_shared_query(w.win, beside, &bytes, &unit, &base);
    CHECK(bytes == 8 && base);
    MPI_Win_shared_query(w.win, off_node, &bytes, &unit, &base);
    CHECK(bytes == 0 && unit == 1 && !base);
    MPI_Win_shared_query(w.win, MPI_PROC_NULL, &bytes, &unit, &base);
    CHECK_EQUAL(bytes, 8);
    close_window(&w);
}

/* Only the target knows what it has attached, so the error comes with the call that completes the operation. */
static void unattached_memory(void)
{
    struct window w = open_window(DYNAMIC, 2 * sizeof(int));
    MPI_Aint start = w.start[off_node];
    MPI_Win win = w.win;
    int got[2] = {-1, -1};
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    for (int count = 3; count <= LONG; count += LONG - 3) {
        data[0] = 7;
        MPI_Put(data, count, MPI_INT, off_node, start, count, MPI_INT, win);
        CHECK_ERROR(MPI_Win_flush(off_node, win), MPI_ERR_RMA_RANGE, "has not attached");
        MPI_Get(got, 1, MPI_INT, off_node, start, 1, MPI_INT, win);
        MPI_Get(data, count, MPI_INT, off_node, start, count, MPI_INT, win);
        MPI_Get(got + 1, 1, MPI_INT, off_node, start + sizeof(int), 1, MPI_INT, win);
        CHECK_CLASS(MPI_Win_flush_all(win), MPI_ERR_RMA_RANGE);
        CHECK(data[0] == 7 && got[0] == 0 && got[1] == 0);
    }
    CHECK_CLASS(MPI_Win_unlock_all(win), MPI_SUCCESS);
    MPI_Win_fence(0, win);
    MPI_Accumulate(data, 1, MPI_INT, off_node, start + 2 * sizeof(int), 1, MPI_INT, MPI_SUM, win);
    CHECK_CLASS(MPI_Win_fence(0, win), MPI_ERR_RMA_RANGE);
    close_window(&w);
}

/* In each epoch one rank writes a target, and in the next both an on-node and an off-node one read it. */
static void fences_order_epochs(enum kind kind)
{
    struct window w = open_window(kind, sizeof data);
    MPI_Win_fence(0, w.win);
    for (int round = 1; round <= FENCES; round++) {
        int target = round % size, count = round % 5 ? 1 : LONG, got = 0;
        if (rank == (target + 2) % size) {
            data[count - 1] = round;
            MPI_Put(data, count, MPI_INT, target, w.start[target], count, MPI_INT, w.win);
        }
        MPI_Win_fence(0, w.win);
        MPI_Get(&got, 1, MPI_INT, target, w.start[target] + (count - 1) * sizeof(int), 1, MPI_INT, w.win);
        MPI_Win_fence(0, w.win);
        CHECK_EQUAL(got, round);
    }
    close_window(&w);
}

/* Ranks 0 and 2 hold their nodes' locks through MPI_Win_lock_all. An exclusive lock queues behind each, and then each
 * asks for the other's. In order of arrival alone, none of the four would go on. */
static void late_locks_do_not_deadlock(void)
{
    struct window w = open_window(ALLOCATED, sizeof(int));
    int got = -1;
    if (rank % 2 == 0)
        MPI_Win_lock_all(0, w.win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank % 2 == 0) {
        usleep(100000);
        MPI_Get(&got, 1, MPI_INT, off_node, 0, 1, MPI_INT, w.win);
        MPI_Win_flush(off_node, w.win);
        MPI_Sendrecv(NULL, 0, MPI_INT, off_node, 0, NULL, 0, MPI_INT, off_node, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Win_unlock_all(w.win);
        CHECK_EQUAL(got, 0);
    } else {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, beside, 0, w.win);
        MPI_Put(&rank, 1, MPI_INT, beside, 0, 1, MPI_INT, w.win);
        MPI_Win_unlock(beside, w.win);
    }
    close_window(&w);
}

/* Rank 0 makes no MPI call while its lock passes from an on-node holder to an off-node one, and an epoch that it has posted runs. */
static void target_computes(void)
{
    struct window w = open_window(CREATED, sizeof(int));
    MPI_Group world, other;
    int one = 1, got;
    MPI_Win_get_group(w.win, &world);
    MPI_Group_incl(world, 1, &off_node, &other);
    if (rank == 0) {
        await_mark("unlocked", 0);
        MPI_Win_post(other, 0, w.win);
        await_mark("completed", 0);
        MPI_Win_wait(w.win);
        CHECK_EQUAL(*(int *)w.memory, 2);
    } else if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
        mark("locked", 0);
        usleep(50000);
        MPI_Put(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, w.win);
        MPI_Win_unlock(0, w.win);
    } else if (rank == 2) {
        await_mark("locked", 0);
        MPI_Win_lock_all(0, w.win);
        MPI_Get(&got, 1, MPI_INT, 0, 0, 1, MPI_INT, w.win);
        MPI_Win_unlock_all(w.win);
        CHECK_EQUAL(got, 1);
        mark("unlocked", 0);
        MPI_Win_start(other, 0, w.win);
        MPI_Fetch_and_op(&one, &got, MPI_INT, 0, 0, MPI_SUM, w.win);
        MPI_Win_complete(w.win);
        CHECK_EQUAL(got, 1);
        mark("completed", 0);
    }
    MPI_Group_free(&other);
    MPI_Group_free(&world);
    close_window(&w);
}

int main(void)
{
    begin();
    off_node = rank ^ 2, beside = rank ^ 1;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    shared_memory();
    unattached_memory();
    fences_order_epochs(ALLOCATED);
    fences_order_epochs(CREATED);
    late_locks_do_not_deadlock();
    target_computes();
    /* Programs end with windows that they have not freed, and so with a helper thread. */
    open_window(ALLOCATED, 8);
    return MPI_Finalize();
}
