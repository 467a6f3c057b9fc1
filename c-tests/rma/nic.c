/* Contiguous puts and gets between nodes go by the NIC, and every kind of epoch still orders them. Each rank is a node.
 * With the argument `unused` they must all go by messages. It reads variables that MPICH lacks. */
// run: 3 SKEIN_PRETEND_NODES=3 SKEIN_RMA_NIC=on
// run: 3 SKEIN_PRETEND_NODES=3 SKEIN_NETWORK_PROVIDER=sockets SKEIN_RMA_NIC=on
// run: 3 SKEIN_PRETEND_NODES=3 FI_PROVIDER=tcp unused
#include "../network/variables.h"
#include "windows.h"

enum { LONG = 40000, FLOOD = 1000, ROUNDS = 6 };

static const int counts[] = {1, 1024, 1025, LONG};
static int out[LONG], in[LONG], next, previous, is_used;
static struct counter nic;

/* The NIC has moved that many integers since the last call, if it is used. */
static void expect(long count)
{
    static unsigned long long before;
    unsigned long long now = counted(nic);
    CHECK_EQUAL(now - before, is_used ? count * sizeof(int) : 0);
    before = now;
}

static int *filled(int count, int value)
{
    for (int i = 0; i < count; i++)
        out[i] = value + i;
    return out;
}

static void verify(const int *data, int count, int value)
{
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(data[i], value + i);
}

static void put(struct window *w, int target, int count, int value)
{
    MPI_Put(filled(count, value), count, MPI_INT, target, w->start[target], count, MPI_INT, w->win);
}

static void get(struct window *w, int target, int count)
{
    MPI_Get(in, count, MPI_INT, target, w->start[target], count, MPI_INT, w->win);
}

/* The first operation on a target fetches its key. */
static void flushes(struct window *w)
{
    MPI_Win_lock_all(0, w->win);
    get(w, next, 1);
    MPI_Win_flush(next, w->win);
    get(w, previous, 1);
    MPI_Win_flush(previous, w->win);
    MPI_Barrier(MPI_COMM_WORLD);
    expect(0);
    for (int i = 0; i < 4; i++) {
        put(w, next, counts[i], i);
        MPI_Win_flush_local(next, w->win);
        memset(out, 0, sizeof out);
        MPI_Win_flush(next, w->win);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Win_sync(w->win);
        verify(w->memory, counts[i], i);
        get(w, previous, counts[i]);
        MPI_Win_flush_local_all(w->win);
        verify(in, counts[i], i);
        MPI_Barrier(MPI_COMM_WORLD);
        expect(2 * counts[i]);
    }
    MPI_Win_unlock_all(w->win);
}

static void requests(struct window *w)
{
    MPI_Request request;
    MPI_Win_lock_all(MPI_MODE_NOCHECK, w->win);
    for (int i = 0; i < 4; i++) {
        MPI_Rput(filled(counts[i], -i), counts[i], MPI_INT, next, 0, counts[i], MPI_INT, w->win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        memset(out, 0, sizeof out);
        MPI_Win_flush(next, w->win);
        MPI_Rget(in, counts[i], MPI_INT, next, 0, counts[i], MPI_INT, w->win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        verify(in, counts[i], -i);
        expect(2 * counts[i]);
    }
    MPI_Win_unlock_all(w->win);
}

/* The bounds on what is under way hold it up, and lose nothing. */
static void flood(struct window *w)
{
    MPI_Win_fence(0, w->win);
    filled(FLOOD, 7);
    for (int i = 0; i < FLOOD; i++)
        MPI_Put(out + i, 1, MPI_INT, next, i * sizeof(int), 1, MPI_INT, w->win);
    MPI_Win_fence(0, w->win);
    for (int i = 0; i < FLOOD; i++)
        MPI_Get(in + i, 1, MPI_INT, previous, i * sizeof(int), 1, MPI_INT, w->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    verify(in, FLOOD, 7);
    expect(2 * FLOOD);
}

/* One rank writes by a message, and in the next epoch another reads by the NIC. Then the other way round. */
static void fences(struct window *w)
{
    MPI_Win_fence(0, w->win);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Accumulate(filled(LONG, round), LONG, MPI_INT, next, 0, LONG, MPI_INT, MPI_REPLACE, w->win);
        MPI_Win_fence(0, w->win);
        get(w, previous, LONG);
        MPI_Win_fence(0, w->win);
        verify(in, LONG, round);
        put(w, next, 1, -round);
        MPI_Win_fence(0, w->win);
        MPI_Fetch_and_op(NULL, in, MPI_INT, previous, 0, MPI_NO_OP, w->win);
        MPI_Win_fence(round == ROUNDS - 1 ? MPI_MODE_NOSUCCEED : 0, w->win);
        verify(in, 1, -round);
        expect(LONG + 1);
    }
}

/* A short put travels with the message that completes its epoch, and a long one gets there before that. */
static void exposures(struct window *w)
{
    MPI_Group world, origin, target;
    MPI_Win_get_group(w->win, &world);
    MPI_Group_incl(world, 1, &previous, &origin);
    MPI_Group_incl(world, 1, &next, &target);
    for (int round = 0; round < ROUNDS; round++) {
        int count = round % 2 ? LONG : 1;
        MPI_Win_post(origin, 0, w->win);
        MPI_Win_start(target, 0, w->win);
        /* Only rank 0 writes, so that its target has nothing else to wait for. */
        put(w, next, rank == 0 ? count : 0, round);
        MPI_Win_complete(w->win);
        MPI_Win_wait(w->win);
        verify(w->memory, rank == 1 ? count : 0, round);
        expect(rank == 0 && count == LONG ? LONG : 0);
    }
    MPI_Group_free(&target);
    MPI_Group_free(&origin);
    MPI_Group_free(&world);
}

/* All ranks add to a counter on rank 0 by a get and a put, so an unlock that overtook the put would lose some. */
static void exclusive_locks(struct window *w)
{
    *(int *)w->memory = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
        get(w, 0, 1);
        MPI_Win_flush(0, w->win);
        put(w, 0, 1, *in + 1);
        MPI_Win_unlock(0, w->win);
        expect(rank == 0 ? 0 : 2);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(rank != 0 || *(int *)w->memory == ROUNDS * size);
}

/* Rank 0's puts stay within the lock that MPI_Win_lock_all takes late, between two exclusive ones of their target. */
static void late_locks(struct window *w)
{
    const int *memory = w->memory;
    if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, w->win);
        put(w, 1, LONG, 1);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Win_lock_all(0, w->win);
        put(w, 1, LONG, 2);
        MPI_Win_flush(1, w->win);
        MPI_Ssend(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
        put(w, 1, LONG, 3);
        MPI_Win_unlock_all(w->win);
    } else if (rank == 1) {
        usleep(50000);
        verify(memory, LONG, 1);
        MPI_Win_unlock(1, w->win);
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, w->win);
        verify(memory, LONG, 3);
        MPI_Win_unlock(1, w->win);
    }
    expect(rank == 0 ? LONG : 0);
}

/* Scattered data and dynamic windows are left to messages. */
static void others(struct window *w)
{
    MPI_Datatype sparse;
    MPI_Type_vector(2, 1, 2, MPI_INT, &sparse);
    MPI_Type_commit(&sparse);
    MPI_Win_fence(0, w->win);
    MPI_Put(filled(2, 5), 2, MPI_INT, next, 0, 1, sparse, w->win);
    MPI_Win_fence(0, w->win);
    MPI_Get(in, 1, sparse, next, 2 * sizeof(int), 2, MPI_INT, w->win);
    MPI_Win_fence(0, w->win);
    CHECK_EQUAL(*in, 6);
    MPI_Type_free(&sparse);
    struct window dynamic = open_window(DYNAMIC, sizeof(int));
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win_fence(0, dynamic.win);
        put(&dynamic, next, 1, round);
        MPI_Win_fence(0, dynamic.win);
        verify(dynamic.memory, 1, round);
    }
    close_window(&dynamic);
    expect(0);
}

int main(int argc, char **argv)
{
    void (*const parts[])(struct window *) = {flushes,   requests,        flood,      fences,
                                              exposures, exclusive_locks, late_locks, others};
    MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
    begin();
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    is_used = strcmp(argv[argc - 1], "unused");
    nic = count("nic_bytes", MPI_T_PVAR_CLASS_AGGREGATE);
    for (enum kind kind = CREATED; kind <= ALLOCATED; kind += ALLOCATED - CREATED) {
        struct window w = open_window(kind, sizeof out);
        for (size_t part = 0; part < sizeof parts / sizeof *parts; part++) {
            parts[part](&w);
            MPI_Barrier(MPI_COMM_WORLD);
        }
        close_window(&w);
    }
    MPI_Finalize();
    return MPI_T_finalize();
}
