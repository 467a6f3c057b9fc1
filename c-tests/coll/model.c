/* Seeded calls of every collective against a naive model: on 1 to N ranks and on intercommunicators, blocking,
 * nonblocking and persistent, in place, with zero counts, and with datatypes that are scattered on some ranks only.
 * The runs force each algorithm in turn. Reductions must have the bits of the one combining tree, so other
 * libraries do not pass. */
// run: 17 SKEIN_COLL_SHARED_AFTER=2
// run: 17 SKEIN_COLL_SELECTION=off
// run: 17 SKEIN_COLL_FORCE=bcast=direct,gather=tree,scatter=tree,allgather=bruck,allgatherv=bruck,alltoall=bruck,alltoallv=direct,reduce=halving,allreduce=doubling,reduce_scatter=halving
// run: 17 SKEIN_COLL_FORCE=bcast=scatter_allgather,scatter=signalled,allgather=direct,allgatherv=direct,alltoall=direct,allreduce=halving,reduce_scatter=direct
// run: 17 SKEIN_COLL_SHARED_AFTER=0 SKEIN_COLL_FORCE=bcast=shared,allgather=shared,alltoall=shared,reduce=shared,allreduce=shared,gather=shared,reduce_scatter=shared,scan=shared,exscan=shared
// run: 2 SKEIN_COLL_SHARED_AFTER=1 40
// run: 5 SKEIN_PRETEND_NODES=2 SKEIN_COLL_SHARED_AFTER=2 2
// run: 7 SKEIN_PRETEND_NODES=3 SKEIN_PRETEND_LAYOUT=cyclic SKEIN_COLL_FORCE=gather=two_level,scatter=two_level,allgather=two_level,alltoall=two_level,reduce=two_level,allreduce=two_level,alltoallv=sparse 2
// run: 17 SKEIN_COLL_SHARED_AFTER=2 SKEIN_COLL_FLAT_RANKS=1 SKEIN_COLL_FAN_IN=2 SKEIN_COLL_CROWDED=off
// run: 13 SKEIN_COLL_SHARED_AFTER=0 SKEIN_COLL_FLAT_RANKS=1 SKEIN_COLL_FAN_IN=3 SKEIN_COLL_FORCE=bcast=shared,gather=shared,scatter=shared,scatterv=shared,allgather=shared,allgatherv=shared,reduce=shared,allreduce=shared,reduce_scatter=shared,scan=shared,exscan=shared
// run: 11 SKEIN_COLL_SHARED_AFTER=0 SKEIN_PRETEND_NODES=3 SKEIN_COLL_FAN_IN=2 SKEIN_COLL_FORCE=gather=two_level,scatter=two_level 2
// run: 9 SKEIN_COLL_SHARED_AFTER=0 SKEIN_PRETEND_NODES=2 SKEIN_PRETEND_LAYOUT=cyclic SKEIN_COLL_FAN_IN=2 SKEIN_COLL_FORCE=gather=two_level,scatter=two_level 2
// run: 7 SKEIN_PRETEND_NODES=3 SKEIN_COLL_FORCE=gatherv=two_level,scatterv=two_level,allgatherv=two_level,reduce_scatter=two_level,scan=two_level,exscan=two_level,alltoallv=checked 2
// run: 7 SKEIN_PRETEND_NODES=3 SKEIN_COLL_FORCE=bcast=striped,reduce=striped,allreduce=striped,reduce_scatter=striped 2
// slow: 16 SKEIN_PRETEND_NODES=2
// slow: 17 SKEIN_COLL_SHARED_AFTER=1 20
// slow: 14 SKEIN_PRETEND_NODES=5
#include <stdint.h>

#include "check.h"

enum { MOST_RANKS = 17, LONGEST = 9000, ROOM = 2 * MOST_RANKS * (LONGEST + 2) };
enum collective {
    BCAST, GATHER, GATHERV, SCATTER, SCATTERV, ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, ALLTOALLW,
    REDUCE, ALLREDUCE, REDUCE_SCATTER, REDUCE_SCATTER_BLOCK, SCAN, EXSCAN, COLLECTIVES
};
enum form { BLOCKING, NONBLOCKING, PERSISTENT };

static const double UNTOUCHED = -7;

/* The communicator. Processes are known by their ranks in MPI_COMM_WORLD, and a group is a range of those. */
static MPI_Comm comm;
static int me, first, size, first_partner, partners, is_inter;

/* The call. */
static uint64_t seed;
static enum collective collective;
static enum form form;
static int count, root, in_place, by_user_op;
static MPI_Datatype types[3]; /* by stride */
static MPI_Op user_op;

/* One buffer of the call. Where blocks have displacements, they lie in reverse order with gaps between them. */
struct side {
    double data[ROOM];
    int stride, used, counts[MOST_RANKS], starts[MOST_RANKS], byte_starts[MOST_RANKS];
    MPI_Datatype type, types[MOST_RANKS];
};
static struct side out, in;
static double expected[ROOM], before[ROOM];

static uint64_t draw(uint64_t key, uint64_t limit)
{
    uint64_t mixed = (seed * 1000003 + key) * 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    return (mixed ^ mixed >> 27) % limit;
}

/* Sums of these round differently in different orders. */
static double datum(int from, int to, int index)
{
    return (double)draw(100 + (index * MOST_RANKS + to) * MOST_RANKS + from, 1u << 30) / (3 + from);
}

/* The user's operation is neither commutative nor associative. */
static double operate(double left, double right)
{
    return by_user_op ? left / 2 - right / 4 : left + right;
}

static void user_function(void *left, void *right, int *length, MPI_Datatype *type)
{
    int stride = *type == types[1] ? 1 : 2;
    for (int at = 0; at < *length * stride; at += stride)
        ((double *)right)[at] = operate(((double *)left)[at], ((double *)right)[at]);
}

static double reduced(int start, int ranks, int index)
{
    double level[MOST_RANKS] = {0};
    for (int rank = 0; rank < ranks; rank++)
        level[rank] = datum(start + rank, 0, index);
    for (int width = 1; width < ranks; width *= 2)
        for (int rank = 0; rank + width < ranks; rank += 2 * width)
            level[rank] = operate(level[rank], level[rank + width]);
    return level[0];
}

static int is_varied(void)
{
    return collective == GATHERV || collective == SCATTERV || collective == ALLGATHERV || collective == ALLTOALLV ||
           collective == ALLTOALLW;
}

/* The elements that go from one process to another. */
static int block(int from, int to)
{
    int key = collective == SCATTERV ? to : collective < ALLTOALL ? from : in_place ? from * to + from + to : from * 31 + to;
    return !is_varied() ? count : draw(key + 1000, 4) ? (int)draw(key + 2000, count + 1) : 0;
}

static void lay_out(struct side *side, int blocks)
{
    int end = 0;
    for (int turn = 0; turn < blocks; turn++) {
        int index = is_varied() ? blocks - 1 - turn : turn;
        side->starts[index] = end;
        side->byte_starts[index] = end * side->stride * sizeof(double);
        side->types[index] = side->type;
        end += side->counts[index] + is_varied();
    }
    side->used = (end + 1) * side->stride;
    for (int at = 0; at < side->used; at++)
        side->data[at] = UNTOUCHED;
}

static void put(double *data, const struct side *side, int index, int from, int to)
{
    for (int k = 0; k < side->counts[index]; k++)
        data[(side->starts[index] + k) * side->stride] = datum(from, to, k);
}

/* A persistent request runs twice, the second time on the buffer as it was before the first. */
static void run_twice(MPI_Request *request)
{
    memcpy(before, in.data, in.used * sizeof(double));
    for (int run = 0; run < 2; run++) {
        memcpy(in.data, before, in.used * sizeof(double));
        MPI_Start(request);
        MPI_Wait(request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(request);
}

#define CALL(Name, name, ...)                                              \
    do {                                                                   \
        MPI_Request request;                                               \
        if (form == BLOCKING) {                                            \
            MPI_##Name(__VA_ARGS__, comm);                                 \
        } else if (form == NONBLOCKING) {                                  \
            MPI_I##name(__VA_ARGS__, comm, &request);                      \
            MPI_Wait(&request, MPI_STATUS_IGNORE);                         \
        } else {                                                           \
            MPI_##Name##_init(__VA_ARGS__, comm, MPI_INFO_NULL, &request); \
            run_twice(&request);                                           \
        }                                                                  \
    } while (0)

static int is_partner(int process)
{
    return process >= first_partner && process < first_partner + partners;
}

static int root_argument(void)
{
    return is_partner(root) ? root - first_partner : root == me ? MPI_ROOT : MPI_PROC_NULL;
}

static void expect_no_change(void)
{
    memcpy(expected, in.data, in.used * sizeof(double));
}

static void move(void)
{
    int gathers = collective == GATHER || collective == GATHERV, scatters = collective == SCATTER || collective == SCATTERV;
    int one_source = scatters || collective == BCAST, one_block = !scatters && collective < ALLTOALL;
    int sources = one_source ? 1 : partners, blocks = one_block ? 1 : partners;
    int stays = in_place && collective != BCAST && (me == root || !(gathers || scatters));

    for (int index = 0; index < blocks; index++)
        out.counts[index] = block(me, first_partner + index);
    for (int index = 0; index < sources; index++)
        in.counts[index] = block(one_source ? root : first_partner + index, me);
    lay_out(&out, blocks);
    lay_out(&in, sources);
    for (int index = 0; index < blocks; index++) {
        int to = one_block ? 0 : first_partner + index;
        if (collective == BCAST ? me == root : stays && !scatters)
            put(in.data, &in, one_block && !one_source ? me - first : index, me, to);
        else
            put(out.data, &out, index, me, to);
    }
    expect_no_change();
    if (one_source ? is_partner(root) && !stays : !gathers || me == root)
        for (int index = 0; index < sources; index++)
            put(expected, &in, index, one_source ? root : first_partner + index, one_block ? 0 : me);

    void *send = stays && !scatters ? MPI_IN_PLACE : out.data, *receive = stays && scatters ? MPI_IN_PLACE : in.data;
    int at = root_argument();
    switch (collective) {
    case BCAST: CALL(Bcast, bcast, receive, count, in.type, at); break;
    case GATHER: CALL(Gather, gather, send, count, out.type, receive, count, in.type, at); break;
    case GATHERV: CALL(Gatherv, gatherv, send, out.counts[0], out.type, receive, in.counts, in.starts, in.type, at); break;
    case SCATTER: CALL(Scatter, scatter, send, count, out.type, receive, count, in.type, at); break;
    case SCATTERV: CALL(Scatterv, scatterv, send, out.counts, out.starts, out.type, receive, in.counts[0], in.type, at); break;
    case ALLGATHER: CALL(Allgather, allgather, send, count, out.type, receive, count, in.type); break;
    case ALLGATHERV: CALL(Allgatherv, allgatherv, send, out.counts[0], out.type, receive, in.counts, in.starts, in.type); break;
    case ALLTOALL: CALL(Alltoall, alltoall, send, count, out.type, receive, count, in.type); break;
    case ALLTOALLV:
        CALL(Alltoallv, alltoallv, send, out.counts, out.starts, out.type, receive, in.counts, in.starts, in.type);
        break;
    default:
        CALL(Alltoallw, alltoallw, send, out.counts, out.byte_starts, out.types, receive, in.counts, in.byte_starts, in.types);
    }
}

static void reduce(void)
{
    int scatters = collective == REDUCE_SCATTER || collective == REDUCE_SCATTER_BLOCK;
    int stays = in_place && (me == root || collective != REDUCE);
    /* Both groups of an intercommunicator must be able to share the vector evenly. */
    int multiple = !scatters ? 1 : is_inter ? size * partners : size;
    int length = (count + multiple - 1) / multiple * multiple, shares[MOST_RANKS], skipped = 0, mine = length;
    for (int rank = 0, left = length; scatters && rank < size; left -= shares[rank++]) {
        int uneven = rank == size - 1 ? left : (int)draw(3000 + rank, left / 2 + 1);
        shares[rank] = collective == REDUCE_SCATTER ? uneven : length / size;
        if (rank == me - first)
            skipped = length - left, mine = shares[rank];
    }

    out.counts[0] = in.counts[0] = length;
    lay_out(&out, 1);
    lay_out(&in, 1);
    put(stays ? in.data : out.data, &in, 0, me, 0);
    expect_no_change();
    int ranks = collective == SCAN ? me + 1 : collective == EXSCAN ? me : partners;
    for (int k = 0; k < mine && ranks > 0 && (collective != REDUCE || me == root); k++)
        expected[k * in.stride] = reduced(first_partner, ranks, skipped + k);

    void *send = stays ? MPI_IN_PLACE : out.data;
    MPI_Op op = by_user_op ? user_op : MPI_SUM;
    switch (collective) {
    case REDUCE: CALL(Reduce, reduce, send, in.data, length, in.type, op, root_argument()); break;
    case ALLREDUCE: CALL(Allreduce, allreduce, send, in.data, length, in.type, op); break;
    case REDUCE_SCATTER: CALL(Reduce_scatter, reduce_scatter, send, in.data, shares, in.type, op); break;
    case REDUCE_SCATTER_BLOCK: CALL(Reduce_scatter_block, reduce_scatter_block, send, in.data, mine, in.type, op); break;
    case SCAN: CALL(Scan, scan, send, in.data, length, in.type, op); break;
    default: CALL(Exscan, exscan, send, in.data, length, in.type, op);
    }
}

static void check_one_call(int processes)
{
    /* Around what fits beside a stamp, in a small cell and in a large one. */
    static const int counts[] = {0, 1, 2, 5, 7, 8, 33, 256, 257, 1100, LONGEST};
    count = counts[draw(1, sizeof counts / sizeof *counts)];
    form = draw(2, 2) ? BLOCKING : draw(3, 2) ? NONBLOCKING : PERSISTENT;
    root = draw(4, processes);
    in_place = !is_inter && draw(5, 2);
    by_user_op = !draw(6, 3);
    out.stride = 1 + draw(collective < REDUCE ? 10 + me : 7, 2);
    in.stride = 1 + draw(collective < REDUCE ? 40 + me : 7, 2);
    out.type = types[out.stride];
    in.type = types[in.stride];

    collective < REDUCE ? move() : reduce();
    for (int at = 0; at < in.used; at++)
        if (in.data[at] != expected[at])
            FAIL("collective %d, form %d, %d+%d ranks, count %d, root %d, in place %d: element %d is %a, not %a",
                 collective, form, size, is_inter ? partners : 0, count, root, in_place, at, in.data[at], expected[at]);
}

/* Tests the first `processes` ranks, as two groups if the first has fewer. */
static void check_communicator(int processes, int first_group, int rounds)
{
    MPI_Comm group;
    is_inter = first_group < processes;
    first = me < first_group ? 0 : first_group;
    first_partner = is_inter ? first_group - first : 0;
    MPI_Comm_split(MPI_COMM_WORLD, me < processes ? first : MPI_UNDEFINED, me, &group);
    if (group == MPI_COMM_NULL)
        return;
    MPI_Comm_size(comm = group, &size);
    partners = is_inter ? processes - size : size;
    if (is_inter) {
        MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, first_partner, 0, &comm);
        MPI_Comm_free(&group);
    }
    seed = (processes * 100 + first_group) * 100000;
    for (int round = 0; round < rounds; round++)
        for (collective = 0; collective < (is_inter ? SCAN : COLLECTIVES); collective++, seed++)
            check_one_call(processes);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    int world, rounds = argc > 1 ? atoi(argv[1]) : 3;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &world);
    CHECK(world <= MOST_RANKS);
    types[1] = MPI_DOUBLE;
    MPI_Type_create_resized(MPI_DOUBLE, 0, 2 * sizeof(double), &types[2]);
    MPI_Type_commit(&types[2]);
    MPI_Op_create(user_function, 0, &user_op);

    for (int processes = 1; processes <= world; processes++) {
        check_communicator(processes, processes, processes <= 5 ? 4 * rounds : rounds);
        if (processes % 3 == 2)
            check_communicator(processes, processes / 2, rounds);
    }
    MPI_Op_free(&user_op);
    MPI_Type_free(&types[2]);
    return MPI_Finalize();
}
