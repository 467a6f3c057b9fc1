/* Ranks that disagree about a count get an error, nobody waits for ever, and the communicator still works.
 * MPICH detects only some of these. */
// run: 5 SKEIN_COLL_SHARED_AFTER=0 shared
// run: 5 SKEIN_COLL_SHARED_AFTER=3 shared
// run: 2 SKEIN_COLL_SHARED_AFTER=0 shared
// run: 5 SKEIN_COLL_SHARED_MEMORY=0
// run: 6 SKEIN_COLL_FORCE=bcast=scatter_allgather SKEIN_COLL_SELECTION=off
// run: 5 SKEIN_PRETEND_NODES=4
// run: 7 SKEIN_COLL_SHARED_AFTER=0 SKEIN_COLL_FLAT_RANKS=1 SKEIN_COLL_FAN_IN=2 SKEIN_COLL_CROWDED=off shared
// run: 7 SKEIN_COLL_SHARED_AFTER=0 SKEIN_PRETEND_NODES=2 SKEIN_COLL_FAN_IN=2
// run: 5 SKEIN_PRETEND_NODES=2 SKEIN_PRETEND_LAYOUT=cyclic SKEIN_COLL_FORCE=alltoallv=checked,gatherv=two_level,scatterv=two_level,allgatherv=two_level,bcast=striped,reduce=tree
#include "check.h"

#define WORLD MPI_COMM_WORLD

enum { MOST_RANKS = 8, LONGEST = 100000, GUARD = -1 };

/* They reach every way of running a collective. */
static const int counts[] = {0, 1, 10, 11, 300, 5000, LONGEST};
enum { COUNTS = sizeof counts / sizeof *counts };

static int rank, size, out[MOST_RANKS * LONGEST], in[MOST_RANKS * LONGEST + 1];

static void check_still_works(void)
{
    int sum;
    CHECK_CLASS(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD), MPI_SUCCESS);
    CHECK_EQUAL(sum, size * (size - 1) / 2);
}

static int broadcast(int count, int blocking)
{
    MPI_Request request;
    if (blocking)
        return MPI_Bcast(in, count, MPI_INT, 0, WORLD);
    CHECK_CLASS(MPI_Ibcast(in, count, MPI_INT, 0, WORLD, &request), MPI_SUCCESS);
    return MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* The rank with the wrong count is inside the tree, and those below it still get all the data. */
static void check_broadcast(int right, int wrong, int blocking)
{
    int count = rank == size / 2 ? wrong : right, common = count < right ? count : right;
    for (int k = 0; k <= count; k++)
        in[k] = rank == 0 && k < count ? k : GUARD;
    int code = broadcast(count, blocking);
    if (count == right)
        CHECK_CLASS(code, MPI_SUCCESS);
    else
        CHECK_ERROR(code, count < right ? MPI_ERR_TRUNCATE : MPI_ERR_NOT_SAME, "the root has");
    for (int k = 0; k <= count; k++)
        CHECK_EQUAL(in[k], k < common ? k : GUARD);
}

/* In shared memory every rank sees every length. */
static void check_everybody_told(int right, int wrong)
{
    int count = rank == 1 ? wrong : right;
    int class = count < right || count < wrong ? MPI_ERR_TRUNCATE : MPI_ERR_NOT_SAME;
    CHECK_ERROR(MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, WORLD), class, "bytes");
    CHECK_CLASS(MPI_Allgather(out, count, MPI_INT, in, count, MPI_INT, WORLD), class);
    CHECK_CLASS(MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, WORLD), class);
    CHECK(MPI_Alltoall(out, count, MPI_INT, in, right, MPI_INT, WORLD) != MPI_SUCCESS);
    int code = MPI_Reduce(out, in, count, MPI_INT, MPI_SUM, 0, WORLD);
    if (rank == 0)
        CHECK_CLASS(code, class);
}

/* Operands of the right length are not taken from another collective. */
static void check_other_collective(void)
{
    if (rank == 0) {
        CHECK_ERROR(MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_NOT_SAME, "another collective, reduce");
        CHECK_ERROR(MPI_Bcast(in, 1, MPI_INT, 1, WORLD), MPI_ERR_NOT_SAME, "another collective, reduce");
    } else {
        for (int call = 0; call < 2; call++)
            MPI_Reduce(out, NULL, 1, MPI_INT, MPI_SUM, 0, WORLD);
    }
}

static void check_truncation(void)
{
    int count = rank == 1 ? 3 : 2, code;
    in[2 * size] = GUARD;
    code = MPI_Gather(out, count, MPI_INT, in, 2, MPI_INT, 0, WORLD);
    CHECK_CLASS(code, rank == 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_EQUAL(in[2 * size], GUARD);
    code = MPI_Scatter(out, 3, MPI_INT, in, 5 - count, MPI_INT, 0, WORLD);
    CHECK_CLASS(code, rank == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    code = MPI_Reduce(out, in, count, MPI_INT, MPI_SUM, 0, WORLD);
    if (rank == 0)
        CHECK_CLASS(code, MPI_ERR_TRUNCATE);
}

/* Rank 1 alone has the count `odd` for its own block, and all else is `usual`. Less than expected is no error. */
static void check_zero_at_one_end(int usual, int odd)
{
    int counts[MOST_RANKS], odd_counts[MOST_RANKS], starts[MOST_RANKS], bytes[MOST_RANKS], mine = rank == 1 ? odd : usual;
    MPI_Datatype types[MOST_RANKS];
    for (int k = 0; k < MOST_RANKS; k++) {
        counts[k] = usual;
        odd_counts[k] = k == 0 ? mine : usual;
        starts[k] = k * LONGEST;
        bytes[k] = starts[k] * sizeof(int);
        types[k] = MPI_INT;
    }
    int at_root = rank == 0 && odd > usual ? MPI_ERR_TRUNCATE : MPI_SUCCESS;
    CHECK_CLASS(MPI_Gatherv(out, mine, MPI_INT, in, counts, starts, MPI_INT, 0, WORLD), at_root);
    CHECK_CLASS(MPI_Scatterv(out, counts, starts, MPI_INT, in, mine, MPI_INT, 0, WORLD),
                mine < usual ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    CHECK_CLASS(MPI_Alltoallv(out, odd_counts, starts, MPI_INT, in, counts, starts, MPI_INT, WORLD), at_root);
    CHECK_CLASS(MPI_Alltoallw(out, odd_counts, bytes, types, in, counts, bytes, types, WORLD), at_root);
    int code = MPI_Allgatherv(out, mine, MPI_INT, in, counts, starts, MPI_INT, WORLD);
    if (rank == 1 || odd < usual)
        CHECK_CLASS(code, odd > usual ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int right = 0; right < COUNTS; right++)
        for (int wrong = 0; wrong < COUNTS; wrong++) {
            check_broadcast(counts[right], counts[wrong], 1);
            check_broadcast(counts[right], counts[wrong], 0);
            if (argc > 1 && right != wrong)
                check_everybody_told(counts[right], counts[wrong]);
            /* This claims larger cells as the test goes on. */
            MPI_Allgather(out, counts[right], MPI_INT, in, counts[right], MPI_INT, WORLD);
            check_still_works();
        }
    if (argc > 1)
        check_other_collective();
    check_truncation();
    check_zero_at_one_end(0, LONGEST);
    check_zero_at_one_end(LONGEST, 0);
    check_zero_at_one_end(0, 1);
    check_zero_at_one_end(1, 0);
    check_still_works();
    return MPI_Finalize();
}
