/* Across nodes, a short collective brings each leader a few messages and the other ranks none, however many those are.
 * A long broadcast enters each node once, and a long allreduce at most twice. Each message is found by one step of a
 * search of Skein's queues, and long ones are read over the network, so its counters tell both. */
// run: 12 SKEIN_PRETEND_NODES=3 SKEIN_COLL_SHARED_AFTER=0 FI_PROVIDER=tcp
// run: 24 SKEIN_PRETEND_NODES=3 SKEIN_COLL_SHARED_AFTER=0 FI_PROVIDER=tcp
// run: 48 SKEIN_PRETEND_NODES=3 SKEIN_COLL_SHARED_AFTER=0 FI_PROVIDER=tcp
#include "check.h"

#define WORLD MPI_COMM_WORLD

enum { NODES = 3, MOST_RANKS = 48, BLOCK = 500, LONG_VECTOR = 1 << 18 };

static MPI_T_pvar_session session;
static MPI_T_pvar_handle posted, unexpected, read_bytes;
static MPI_Comm node;
static int rank, size, node_rank, ones[MOST_RANKS], blocks[MOST_RANKS], starts[MOST_RANKS];
static double out[LONG_VECTOR], in[LONG_VECTOR];

static MPI_T_pvar_handle start(const char *name, int class)
{
    MPI_T_pvar_handle handle;
    int index, count;
    CHECK(MPI_T_pvar_get_index(name, class, &index) == MPI_SUCCESS);
    MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
    MPI_T_pvar_start(session, handle);
    return handle;
}

static long long value(MPI_T_pvar_handle handle)
{
    unsigned long long result;
    CHECK(MPI_T_pvar_read(session, handle, &result) == MPI_SUCCESS);
    return result;
}

/* In some calls a leader gets lengths and then data from each other node. */
#define CHECK_MESSAGES(call)                                                                   \
    do {                                                                                       \
        long long messages = -value(posted) - value(unexpected), all;                          \
        call;                                                                                  \
        messages += value(posted) + value(unexpected);                                         \
        if (messages > (node_rank == 0 ? 2 * (NODES - 1) : 0))                                 \
            FAIL("rank %d of %d got %lld messages in %s", rank, size, messages, #call);        \
        MPI_Allreduce(&messages, &all, 1, MPI_LONG_LONG, MPI_SUM, WORLD);                      \
        CHECK(all >= NODES - 1);                                                               \
    } while (0)

static void check_short(int root)
{
    CHECK_MESSAGES(MPI_Barrier(WORLD));
    CHECK_MESSAGES(MPI_Bcast(in, 1, MPI_DOUBLE, root, WORLD));
    CHECK_MESSAGES(MPI_Reduce(out, in, 1, MPI_DOUBLE, MPI_SUM, root, WORLD));
    CHECK_MESSAGES(MPI_Allreduce(out, in, 1, MPI_DOUBLE, MPI_SUM, WORLD));
    CHECK_MESSAGES(MPI_Reduce_scatter(out, in, ones, MPI_DOUBLE, MPI_SUM, WORLD));
    CHECK_MESSAGES(MPI_Scan(out, in, 1, MPI_DOUBLE, MPI_SUM, WORLD));
    CHECK_MESSAGES(MPI_Exscan(out, in, 1, MPI_DOUBLE, MPI_SUM, WORLD));
    CHECK_MESSAGES(MPI_Gather(out, 1, MPI_DOUBLE, in, 1, MPI_DOUBLE, root, WORLD));
    CHECK_MESSAGES(MPI_Gatherv(out, BLOCK, MPI_DOUBLE, in, blocks, starts, MPI_DOUBLE, root, WORLD));
    CHECK_MESSAGES(MPI_Scatter(out, 1, MPI_DOUBLE, in, 1, MPI_DOUBLE, root, WORLD));
    CHECK_MESSAGES(MPI_Scatterv(out, ones, starts, MPI_DOUBLE, in, 1, MPI_DOUBLE, root, WORLD));
    CHECK_MESSAGES(MPI_Allgather(out, 1, MPI_DOUBLE, in, 1, MPI_DOUBLE, WORLD));
    CHECK_MESSAGES(MPI_Allgatherv(out, 1, MPI_DOUBLE, in, ones, starts, MPI_DOUBLE, WORLD));
}

/* How many vectors the ranks of this node have read since they had read `before` bytes. */
static double inflow(long long before)
{
    long long bytes = value(read_bytes) - before;
    MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_LONG_LONG, MPI_SUM, node);
    return (double)bytes / sizeof in;
}

static void check_long(void)
{
    long long before = value(read_bytes);
    MPI_Bcast(in, LONG_VECTOR, MPI_DOUBLE, 1, WORLD);
    CHECK(inflow(before) == (rank >= size / NODES));
    MPI_Barrier(WORLD);
    before = value(read_bytes);
    MPI_Allreduce(out, in, LONG_VECTOR, MPI_DOUBLE, MPI_SUM, WORLD);
    double vectors = inflow(before);
    if (vectors < 1 || vectors > 2)
        FAIL("an allreduce on %d ranks brought %g vectors into a node", size, vectors);
}

int main(void)
{
    int provided;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(size <= MOST_RANKS && size % NODES == 0);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &node_rank);
    for (int k = 0; k < size; k++)
        ones[k] = 1, blocks[k] = BLOCK, starts[k] = k * BLOCK;
    MPI_Barrier(WORLD);
    MPI_Barrier(WORLD);

    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_pvar_session_create(&session);
    posted = start("posted_search_steps", MPI_T_PVAR_CLASS_COUNTER);
    unexpected = start("unexpected_search_steps", MPI_T_PVAR_CLASS_COUNTER);
    read_bytes = start("rdma_bytes", MPI_T_PVAR_CLASS_AGGREGATE);
    check_short(0);
    check_short(size - 2);
    check_long();
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    MPI_Comm_free(&node);
    return MPI_Finalize();
}
