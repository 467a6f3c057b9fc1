/* A round of one collective, blocking or not, with a layout of its own on each side of each rank. */
#include "model.h"

enum collective { BCAST, GATHER, SCATTER, ALLGATHER, ALLTOALL, REDUCE, ALLREDUCE, SCAN, REDUCE_SCATTER, COLLECTIVES };
enum { LONGEST_PART = 40000 };

/* Calls one of the two forms, and waits. */
#define RUN(blocking, nonblocking, ...)  \
    (is_blocking ? blocking(__VA_ARGS__) \
                 : (nonblocking(__VA_ARGS__, &request), nap(), MPI_Wait(&request, MPI_STATUS_IGNORE)))

/* The key of what `from` gives as its part `part`. */
static unsigned part_key(unsigned key, int from, int part)
{
    return key + from * MOST_RANKS + part;
}

static unsigned combine(MPI_Op op, unsigned a, unsigned b)
{
    return op == MPI_SUM ? a + b : op == MPI_BXOR ? a ^ b : op == MPI_PROD ? a * b : a | b;
}

static void take_reduced(struct buffer *b, MPI_Op op, unsigned key, int ranks, int part)
{
    for (int i = 0; i < b->layout.length; i++) {
        unsigned total = value(part_key(key, 0, part), i);
        for (int from = 1; from < ranks; from++)
            total = combine(op, total, value(part_key(key, from, part), i));
        take(b, 0, i, total);
    }
}

static void run_collective(MPI_Comm comm)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_BXOR, MPI_PROD, MPI_BOR};
    MPI_Request request;
    int me, ranks;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &ranks);
    enum collective which = draw(&common, COLLECTIVES);
    int length = draw_length(LONGEST_PART), root = draw(&common, ranks), is_blocking = draw(&common, 3);
    unsigned key = draw(&common, -1u);
    MPI_Op op = ops[draw(&common, 4)];
    int gives_each = which == SCATTER || which == ALLTOALL || which == REDUCE_SCATTER;
    int gets_each = which == GATHER || which == ALLGATHER || which == ALLTOALL;
    struct buffer in = make_buffer(which >= REDUCE ? plain(length) : draw_layout(&own, length), gives_each ? ranks : 1);
    struct buffer out = make_buffer(which >= REDUCE ? plain(length) : draw_layout(&own, length), gets_each ? ranks : 1);
    for (int part = 0; part < in.parts; part++)
        fill(&in, part, part_key(key, me, part));

#define BOTH lend(&in), in.as.count, in.as.type, lend(&out), out.as.count, out.as.type
#define REDUCED lend(&in), lend(&out), length, ELEMENT, op
    switch (which) {
    case BCAST:
        if (me == root)
            fill(&out, 0, key);
        RUN(MPI_Bcast, MPI_Ibcast, lend(&out), out.as.count, out.as.type, root, comm);
        take_part(&out, 0, length, key);
        break;
    case GATHER:
        RUN(MPI_Gather, MPI_Igather, BOTH, root, comm);
        break;
    case SCATTER:
        RUN(MPI_Scatter, MPI_Iscatter, BOTH, root, comm);
        take_part(&out, 0, length, part_key(key, root, me));
        break;
    case ALLGATHER:
        RUN(MPI_Allgather, MPI_Iallgather, BOTH, comm);
        break;
    case ALLTOALL:
        RUN(MPI_Alltoall, MPI_Ialltoall, BOTH, comm);
        break;
    case REDUCE:
        RUN(MPI_Reduce, MPI_Ireduce, REDUCED, root, comm);
        break;
    case ALLREDUCE:
        RUN(MPI_Allreduce, MPI_Iallreduce, REDUCED, comm);
        break;
    case SCAN:
        RUN(MPI_Scan, MPI_Iscan, REDUCED, comm);
        break;
    default:
        RUN(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, REDUCED, comm);
    }

    for (int from = 0; gets_each && (which != GATHER || me == root) && from < ranks; from++)
        take_part(&out, from, length, part_key(key, from, gives_each ? me : 0));
    if (which > REDUCE || (which == REDUCE && me == root))
        take_reduced(&out, op, key, which == SCAN ? me + 1 : ranks, gives_each ? me : 0);
    for (int part = 0; part < in.parts; part++)
        take_part(&in, part, length, part_key(key, me, part));
    free_buffer(&in);
    free_buffer(&out);
}
