/* A rank that succeeds has the right result, although another had a wrong count and the data went through a third.
 * With an argument, the counts lead to different algorithms; unlike_counts.sh sees the deadlock report.
 * MPICH returns wrong results here. */
// run: 4 SKEIN_COLL_SHARED_MEMORY=0
// run: 7 SKEIN_COLL_SELECTION=off
// run: 6 SKEIN_COLL_FORCE=allreduce=halving,allgather=bruck,allgatherv=bruck
// run: 5 SKEIN_PRETEND_NODES=2
// run: 7 SKEIN_COLL_SHARED_AFTER=0 SKEIN_COLL_FLAT_RANKS=1 SKEIN_COLL_FAN_IN=2 SKEIN_COLL_CROWDED=off
// run: 8 SKEIN_COLL_SHARED_AFTER=0 SKEIN_PRETEND_NODES=2 SKEIN_COLL_FAN_IN=2
// run: 7 SKEIN_COLL_SHARED_AFTER=0 SKEIN_PRETEND_NODES=3 SKEIN_PRETEND_LAYOUT=cyclic
// run: 7 SKEIN_PRETEND_NODES=2 SKEIN_COLL_FORCE=allreduce=striped,reduce=striped,scan=two_level,allgatherv=two_level
#include "check.h"

#define WORLD MPI_COMM_WORLD

enum { COUNT = 40, MOST_RANKS = 8, LONGEST = 4096 };

static int rank, size, out[LONGEST], in[LONGEST];

static void expect(int code, int count, int value)
{
    for (int k = 0; code == MPI_SUCCESS && k < count; k++)
        CHECK_EQUAL(in[k], value);
    memset(in, 0, sizeof in);
}

static void check_wrong_count(int culprit, int wrong)
{
    int count = rank == culprit ? wrong : COUNT, counts[MOST_RANKS], starts[MOST_RANKS];
    expect(MPI_Allreduce(out, in, count, MPI_INT, MPI_SUM, WORLD), count, size);
    expect(MPI_Reduce(out, in, count, MPI_INT, MPI_SUM, 0, WORLD), rank == 0 ? count : 0, size);
    expect(MPI_Scan(out, in, count, MPI_INT, MPI_SUM, WORLD), count, rank + 1);
    expect(MPI_Allgather(out, count, MPI_INT, in, count, MPI_INT, WORLD), count * size, 1);
    /* The culprit is wrong about the block of its neighbor. */
    for (int k = 0; k < size; k++) {
        counts[k] = k == (rank + 1) % size ? count : COUNT;
        starts[k] = k * (COUNT + 1);
    }
    int code = MPI_Allgatherv(out, COUNT, MPI_INT, in, counts, starts, MPI_INT, WORLD);
    for (int k = 0; rank != culprit && code == MPI_SUCCESS && k < size * COUNT; k++)
        CHECK_EQUAL(in[starts[k / COUNT] + k % COUNT], 1);
    memset(in, 0, sizeof in);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int k = 0; k < LONGEST; k++)
        out[k] = 1;
    /* Rank 0 swaps whole vectors, which are as long as the halves that rank 1 swaps. */
    if (argc > 1)
        FAIL("MPI_Allreduce returned %d", MPI_Allreduce(out, in, LONGEST >> !rank, MPI_INT, MPI_SUM, WORLD));
    for (int culprit = 0; culprit < size; culprit++) {
        check_wrong_count(culprit, COUNT - 1);
        check_wrong_count(culprit, COUNT + 1);
    }
    return MPI_Finalize();
}
