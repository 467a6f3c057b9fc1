/* Any one rank finishes a nonblocking or persistent collective while all others stay outside MPI, also those that only
 * pass data on. */
// run: 5
// run: 4 SKEIN_PRETEND_NODES=2
// slow: 3 SKEIN_CMA=off SKEIN_CROWDED=off
// slow: 7 SKEIN_PRETEND_NODES=3 SKEIN_PRETEND_LAYOUT=cyclic
// slow: 4 SKEIN_CHECK=on SKEIN_PROFILE=on
#include "away.h"

enum { LONG = 20000 };
enum collective {
    BARRIER, BCAST, GATHER, GATHERV, SCATTER, SCATTERV, ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, REDUCE, ALLREDUCE,
    REDUCE_SCATTER, SCAN, EXSCAN, NEIGHBOR_ALLGATHER, NEIGHBOR_ALLTOALL, INTER_ALLREDUCE, DUP, COLLECTIVES
};

static int out[MOST_RANKS * LONG], in[MOST_RANKS * LONG], expected[MOST_RANKS * LONG];
static int length, root, counts[MOST_RANKS], starts[MOST_RANKS];
static enum collective which;
static enum { BLOCKING, NONBLOCKING, PERSISTENT } form;
static MPI_Comm ring, inter, copy;

#define CALL(name, nonblocking, ...)                                                       \
    (form == BLOCKING      ? MPI_##name(__VA_ARGS__)                                       \
     : form == NONBLOCKING ? MPI_##nonblocking(__VA_ARGS__, request)                       \
                           : (MPI_##name##_init(__VA_ARGS__, MPI_INFO_NULL, request), MPI_Start(request)))
#define OUT out, length, MPI_INT
#define IN in, length, MPI_INT
#define OUT_V out, counts, starts, MPI_INT
#define IN_V in, counts, starts, MPI_INT
#define SUM out, in, length, MPI_INT, MPI_SUM

static int call(MPI_Request *request)
{
    switch (which) {
    case BARRIER: return CALL(Barrier, Ibarrier, WORLD);
    case BCAST: return CALL(Bcast, Ibcast, rank == root ? out : in, length, MPI_INT, root, WORLD);
    case GATHER: return CALL(Gather, Igather, OUT, IN, root, WORLD);
    case GATHERV: return CALL(Gatherv, Igatherv, OUT, IN_V, root, WORLD);
    case SCATTER: return CALL(Scatter, Iscatter, OUT, IN, root, WORLD);
    case SCATTERV: return CALL(Scatterv, Iscatterv, OUT_V, IN, root, WORLD);
    case ALLGATHER: return CALL(Allgather, Iallgather, OUT, IN, WORLD);
    case ALLGATHERV: return CALL(Allgatherv, Iallgatherv, OUT, IN_V, WORLD);
    case ALLTOALL: return CALL(Alltoall, Ialltoall, OUT, IN, WORLD);
    case ALLTOALLV: return CALL(Alltoallv, Ialltoallv, OUT_V, IN_V, WORLD);
    case REDUCE: return CALL(Reduce, Ireduce, SUM, root, WORLD);
    case ALLREDUCE: return CALL(Allreduce, Iallreduce, SUM, WORLD);
    case REDUCE_SCATTER: return CALL(Reduce_scatter_block, Ireduce_scatter_block, SUM, WORLD);
    case SCAN: return CALL(Scan, Iscan, SUM, WORLD);
    case EXSCAN: return CALL(Exscan, Iexscan, SUM, WORLD);
    case NEIGHBOR_ALLGATHER: return CALL(Neighbor_allgather, Ineighbor_allgather, OUT, IN, ring);
    case NEIGHBOR_ALLTOALL: return CALL(Neighbor_alltoall, Ineighbor_alltoall, OUT, IN, ring);
    case INTER_ALLREDUCE: return CALL(Allreduce, Iallreduce, SUM, inter);
    default: return form == BLOCKING ? MPI_Comm_dup(WORLD, &copy) : MPI_Comm_idup(WORLD, &copy, request);
    }
}

static void start(MPI_Request *request) { call(request); }

/* The blocking form says what is right. */
static void compare_forms(int *turn)
{
    size_t bytes = size * length * sizeof *in;
    root = *turn % size;
    for (form = BLOCKING; form <= PERSISTENT; form++) {
        memset(in, 0, bytes);
        if (form == BLOCKING)
            call(NULL), memcpy(expected, in, bytes);
        else
            ++*turn, finish_alone(*turn * 2 / 3 % size, *turn % 5 < 2, *turn % 7 == 0, start);
        CHECK(memcmp(in, expected, bytes) == 0 || (which == EXSCAN && rank == 0));
        if (which == DUP)
            MPI_Barrier(copy), MPI_Comm_free(&copy);
    }
}

int main(void)
{
    int is_periodic = 1, turn = 0;
    MPI_Comm half;
    begin_at(MPI_THREAD_SINGLE);
    MPI_Cart_create(WORLD, 1, &size, &is_periodic, 0, &ring);
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, !(rank % 2), 0, &inter);
    for (int i = 0; i < size * LONG; i++)
        out[i] = i * 31 + rank;
    for (length = 1; length <= LONG; length *= LONG) {
        for (int other = 0; other < size; other++)
            counts[other] = length, starts[other] = other * length;
        for (which = 0; which < COLLECTIVES; which++)
            compare_forms(&turn);
    }
    MPI_Comm_free(&ring), MPI_Comm_free(&half), MPI_Comm_free(&inter);
    return MPI_Finalize();
}
