/* Each mistake gives its error class and a message that names it, and writes nothing. MPICH checks no ranges. */
// run: 2
// run: 2 SKEIN_RMA_PATH=messages
#include <limits.h>

#include "windows.h"

enum { INTS = 8, BYTES = INTS * sizeof(int) };

static int data[2 * INTS] = {1, 2, 3, 4, 5, 6, 7, 8, 9}, result[2 * INTS];

static void user_function(void *in, void *inout, int *len, MPI_Datatype *type)
{
    (void)in, (void)inout, (void)len, (void)type;
}

static void ranges(struct window *w, int target)
{
    MPI_Win win = w->win;
    MPI_Aint start = w->start[target], last = start + BYTES - sizeof(int);
    const char *text = w->kind >= DYNAMIC ? "has not attached" : "has 32 bytes on rank";
    MPI_Datatype backwards;
    MPI_Request request;
    MPI_Type_vector(2, 1, -1, MPI_INT, &backwards);
    MPI_Type_commit(&backwards);
    CHECK_ERROR(MPI_Put(data, INTS + 1, MPI_INT, target, start, INTS + 1, MPI_INT, win), MPI_ERR_RMA_RANGE, text);
    CHECK_CLASS(MPI_Put(data, 1, MPI_INT, target, last + 1, 1, MPI_INT, win), MPI_ERR_RMA_RANGE);
    CHECK_CLASS(MPI_Put(data, 2, MPI_INT, target, start, 1, backwards, win), MPI_ERR_RMA_RANGE);
    CHECK_CLASS(MPI_Put(data, 1, MPI_INT, target, LONG_MAX, 1, MPI_INT, win), MPI_ERR_RMA_RANGE);
    CHECK_CLASS(MPI_Rget(result, 2, MPI_INT, target, last, 2, MPI_INT, win, &request), MPI_ERR_RMA_RANGE);
    CHECK_CLASS(MPI_Accumulate(data, 2, MPI_INT, target, last, 2, MPI_INT, MPI_SUM, win), MPI_ERR_RMA_RANGE);
    CHECK_CLASS(MPI_Fetch_and_op(data, result, MPI_LONG, target, last, MPI_SUM, win), MPI_ERR_RMA_RANGE);
    CHECK_CLASS(MPI_Compare_and_swap(data, result, result, MPI_LONG, target, last, win), MPI_ERR_RMA_RANGE);
    CHECK_ERROR(MPI_Put(data, 1, MPI_INT, target, -4, 1, MPI_INT, win), MPI_ERR_DISP, "target_disp is -4");
    CHECK_CLASS(MPI_Put(data, 0, MPI_INT, target, last + 400, 0, MPI_INT, win), MPI_SUCCESS);
    CHECK_CLASS(MPI_Get(result, 1, MPI_INT, target, last, 1, MPI_INT, win), MPI_SUCCESS);
    MPI_Type_free(&backwards);
}

static void arguments(MPI_Win win, int target, MPI_Aint start)
{
    MPI_Op op;
    MPI_Op_create(user_function, 1, &op);
    CHECK_ERROR(MPI_Put(data, 1, MPI_INT, 2, start, 1, MPI_INT, win), MPI_ERR_RANK, "target_rank is 2");
    CHECK_CLASS(MPI_Put(NULL, 1, MPI_INT, target, start, 1, MPI_INT, win), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Put(data, 1, MPI_INT, target, start, -1, MPI_INT, win), MPI_ERR_COUNT);
    CHECK_CLASS(MPI_Put(data, 2, MPI_INT, target, start, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Get(result, 1, MPI_INT, target, start, 2, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Accumulate(data, 1, MPI_INT, target, start, 1, MPI_INT, op, win), MPI_ERR_OP);
    CHECK_CLASS(MPI_Accumulate(data, 1, MPI_INT, target, start, 1, MPI_INT, MPI_NO_OP, win), MPI_ERR_OP);
    CHECK_CLASS(MPI_Accumulate(data, 1, MPI_FLOAT, target, start, 1, MPI_FLOAT, MPI_BOR, win), MPI_ERR_OP);
    CHECK_ERROR(MPI_Accumulate(data, 1, MPI_FLOAT, target, start, 1, MPI_INT, MPI_SUM, win), MPI_ERR_TYPE, "MPI_FLOAT");
    CHECK_CLASS(MPI_Fetch_and_op(data, NULL, MPI_INT, target, start, MPI_SUM, win), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Compare_and_swap(data, result, result, MPI_FLOAT, target, start, win), MPI_ERR_TYPE);
    MPI_Op_free(&op);
}

static void epochs(MPI_Win win, int target, MPI_Aint start)
{
    MPI_Group world;
    MPI_Win_get_group(win, &world);
    CHECK_ERROR(MPI_Put(data, 1, MPI_INT, target, start, 1, MPI_INT, win), MPI_ERR_RMA_SYNC, "no access epoch");
    CHECK_CLASS(MPI_Win_flush(target, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_flush_all(win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_unlock_all(win), MPI_ERR_RMA_SYNC);
    CHECK_ERROR(MPI_Win_wait(win), MPI_ERR_RMA_SYNC, "MPI_Win_post");
    CHECK_ERROR(MPI_Win_lock(77, target, 0, win), MPI_ERR_LOCKTYPE, "lock_type is 77");
    CHECK_ERROR(MPI_Win_fence(1 << 28, win), MPI_ERR_ASSERT, "assert is");

    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
    CHECK_ERROR(MPI_Put(data, 1, MPI_INT, target, start, 1, MPI_INT, win), MPI_ERR_RMA_SYNC, "MPI_Win_lock on rank");
    CHECK_CLASS(MPI_Win_unlock(target, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_lock_all(0, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_fence(0, win), MPI_ERR_RMA_SYNC);
    MPI_Win_unlock(rank, win);

    MPI_Win_lock_all(0, win);
    CHECK_ERROR(MPI_Win_lock(MPI_LOCK_SHARED, target, 0, win), MPI_ERR_RMA_SYNC, "MPI_Win_lock_all");
    CHECK_CLASS(MPI_Win_unlock(target, win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_free(&win), MPI_ERR_RMA_SYNC);
    MPI_Win_unlock_all(win);

    MPI_Win_fence(0, win);
    MPI_Get(result, 1, MPI_INT, target, start, 1, MPI_INT, win);
    CHECK_ERROR(MPI_Win_start(world, 0, win), MPI_ERR_RMA_SYNC, "MPI_Win_fence");
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    CHECK_CLASS(MPI_Put(data, 1, MPI_INT, target, start, 1, MPI_INT, win), MPI_ERR_RMA_SYNC);

    MPI_Win_post(MPI_GROUP_EMPTY, 0, win);
    MPI_Win_start(MPI_GROUP_EMPTY, 0, win);
    CHECK_ERROR(MPI_Win_post(world, 0, win), MPI_ERR_RMA_SYNC, "MPI_Win_post");
    CHECK_ERROR(MPI_Put(data, 1, MPI_INT, target, start, 1, MPI_INT, win), MPI_ERR_RMA_SYNC, "MPI_Win_start");
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    MPI_Group_free(&world);
}

static void making(void)
{
    MPI_Win win;
    MPI_Group world;
    MPI_Aint bytes;
    void *base;
    int unit;
    CHECK_ERROR(MPI_Win_create(data, -1, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_SIZE, "size is -1");
    CHECK_ERROR(MPI_Win_allocate(8, 0, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_DISP, "disp_unit is 0");
    CHECK_CLASS(MPI_Win_create(NULL, 8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Win_fence(0, MPI_WIN_NULL), MPI_ERR_WIN);
    CHECK_CLASS(MPI_Free_mem(data), MPI_ERR_BASE);

    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Win_create(data, sizeof data, 1, MPI_INFO_NULL, MPI_COMM_SELF, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_set_name(win, "halo");
    CHECK_ERROR(MPI_Win_post(world, 0, win), MPI_ERR_GROUP, "not a member of halo");
    CHECK_CLASS(MPI_Win_attach(win, result, 4), MPI_ERR_RMA_FLAVOR);
    MPI_Win_free(&win);
    MPI_Group_free(&world);

    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Win_shared_query(win, 0, &bytes, &unit, &base), MPI_ERR_RMA_FLAVOR);
    CHECK_CLASS(MPI_Win_detach(win, data), MPI_ERR_BASE);
    MPI_Win_free(&win);
}

int main(void)
{
    begin();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    making();
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct window w = open_window(kind, BYTES);
        MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
        epochs(w.win, 1 - rank, w.start[1 - rank]);
        MPI_Win_fence(0, w.win);
        for (int target = 0; target < size; target++) {
            ranges(&w, target);
            arguments(w.win, target, w.start[target]);
        }
        MPI_Win_fence(0, w.win);
        for (int i = 0; i < INTS; i++)
            CHECK_EQUAL(((int *)w.memory)[i], 0);
        close_window(&w);
    }
    return MPI_Finalize();
}
