/* With the built-in rules, many ranks run short collectives in shared memory, on one node and within each of several,
 * and long ones by messages. A Gatherv may have blocks of both kinds. It reads Skein's own counters.
 * The argument is the algorithm of the barrier. With a second, the ranks take turns on the sockets.
 * The jobs of 10 ranks have the settings with which the Makefile runs MPICH's suite on trees. */
// run: 35 SKEIN_COLL_SHARED_AFTER=0 SKEIN_COLL_CROWDED=off shared
// run: 35 SKEIN_COLL_SHARED_AFTER=0 SKEIN_COLL_CROWDED=on sense
// run: 11 SKEIN_COLL_SHARED_AFTER=0 SKEIN_PRETEND_NODES=2 two_level
// run: 10 SKEIN_COLL_SHARED_AFTER=0 SKEIN_COLL_CROWDED=off SKEIN_COLL_FLAT_RANKS=1 SKEIN_COLL_FAN_IN=2 HWLOC_SYNTHETIC='pack:2 l3:2 core:4 pu:1' shared
// run: 10 SKEIN_COLL_SHARED_AFTER=0 SKEIN_COLL_CROWDED=off SKEIN_COLL_FLAT_RANKS=1 SKEIN_COLL_FAN_IN=2 HWLOC_SYNTHETIC='pack:2 l3:2 core:4 pu:1' SKEIN_PRETEND_NODES=3 two_level
// run: 16 SKEIN_COLL_SHARED_AFTER=0 SKEIN_COLL_CROWDED=off SKEIN_COLL_FLAT_RANKS=1 SKEIN_COLL_FAN_IN=2 HWLOC_SYNTHETIC='pack:2 l3:2 core:4 pu:1' shared dealt
// slow: 128 SKEIN_COLL_SHARED_AFTER=0 SKEIN_COLL_CROWDED=off HWLOC_SYNTHETIC='pack:2 numa:4 l3:2 core:8 pu:1' shared
// slow: 128 SKEIN_COLL_SHARED_AFTER=0 SKEIN_COLL_CROWDED=off HWLOC_SYNTHETIC='pack:2 numa:4 l3:2 core:8 pu:1' shared dealt
// slow: 200 SKEIN_COLL_SHARED_AFTER=0 SKEIN_COLL_CROWDED=on shared
#include "uses.h"

enum { MOST_RANKS = 200, LONG_BLOCK = 20000, LONG_VECTOR = 50000 };

static MPI_Comm comm;
static int rank, size, spans_nodes, counts[MOST_RANKS], starts[MOST_RANKS];
static int out[LONG_VECTOR], in[MOST_RANKS / 8 * LONG_BLOCK];

/* Makes a call, and checks whether it has used shared memory. */
#define CHECK_SHARED(is_expected, name, call)                      \
    do {                                                           \
        unsigned long long before = uses(name, "shared");          \
        call;                                                      \
        CHECK_EQUAL(uses(name, "shared") - before, (is_expected)); \
    } while (0)

static void check_short(int root)
{
    int total = size * (size - 1) / 2, got = root;
    for (int k = 0; k < size; k++)
        out[k] = rank + k, counts[k] = 1, starts[k] = size - 1 - k;
    CHECK_SHARED(1, "bcast", MPI_Bcast(rank == root ? &got : in, 1, MPI_INT, root, comm));
    CHECK(rank == root || in[0] == root);
    CHECK_SHARED(1, "reduce", MPI_Reduce(&rank, &got, 1, MPI_INT, MPI_SUM, root, comm));
    CHECK(rank != root || got == total);
    CHECK_SHARED(1, "allreduce", MPI_Allreduce(&rank, &got, 1, MPI_INT, MPI_SUM, comm));
    CHECK_EQUAL(got, total);
    double fraction = 1.0 / (3 + rank), sum, same;
    MPI_Request request;
    CHECK_SHARED(1, "allreduce", MPI_Allreduce(&fraction, &sum, 1, MPI_DOUBLE, MPI_SUM, comm));
    CHECK_SHARED(0, "allreduce", MPI_Iallreduce(&fraction, &same, 1, MPI_DOUBLE, MPI_SUM, comm, &request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sum == same);
    CHECK_SHARED(1, "reduce_scatter", MPI_Reduce_scatter_block(out, &got, 1, MPI_INT, MPI_SUM, comm));
    CHECK_EQUAL(got, total + size * rank);
    CHECK_SHARED(1, "scatter", MPI_Scatter(out, 1, MPI_INT, &got, 1, MPI_INT, root, comm));
    CHECK_EQUAL(got, root + rank);
    CHECK_SHARED(1, "gather", MPI_Gather(&got, 1, MPI_INT, in, 1, MPI_INT, root, comm));
    for (int k = 0; k < size && rank == root; k++)
        CHECK_EQUAL(in[k], root + k);
    CHECK_SHARED(1, "allgather", MPI_Allgather(&rank, 1, MPI_INT, in, 1, MPI_INT, comm));
    for (int k = 0; k < size; k++)
        CHECK_EQUAL(in[k], k);
    CHECK_SHARED(1, "allgatherv", MPI_Allgatherv(&rank, 1, MPI_INT, in, counts, starts, MPI_INT, comm));
    for (int k = 0; k < size; k++)
        CHECK_EQUAL(in[starts[k]], k);
    CHECK_SHARED(1, "scatterv", MPI_Scatterv(out, counts, starts, MPI_INT, &got, 1, MPI_INT, root, comm));
    CHECK_EQUAL(got, root + starts[rank]);
    CHECK_SHARED(1, "scan", MPI_Scan(&rank, &got, 1, MPI_INT, MPI_SUM, comm));
    CHECK_EQUAL(got, rank * (rank + 1) / 2);
    CHECK_SHARED(1, "exscan", MPI_Exscan(&rank, &got, 1, MPI_INT, MPI_SUM, comm));
    CHECK(rank == 0 || got == rank * (rank - 1) / 2);
}

static void check_long(int root)
{
    for (int k = 0; k < LONG_VECTOR; k++)
        out[k] = in[k] = rank + k;
    CHECK_SHARED(!spans_nodes, "bcast", MPI_Bcast(in, LONG_VECTOR, MPI_INT, root, comm));
    for (int k = 0; k < LONG_VECTOR; k++)
        CHECK_EQUAL(in[k], root + k);
    CHECK_SHARED(0, "allreduce", MPI_Allreduce(out, in, LONG_VECTOR, MPI_INT, MPI_MAX, comm));
    CHECK_EQUAL(in[LONG_VECTOR - 1], size - 1 + LONG_VECTOR - 1);

    for (int k = 0, end = 0; k < size; end += counts[k++])
        counts[k] = k % 10 == 3 ? LONG_BLOCK : k % 3, starts[k] = end;
    CHECK_SHARED(1, "gatherv", MPI_Gatherv(out, counts[rank], MPI_INT, in, counts, starts, MPI_INT, root, comm));
    for (int from = 0; from < size && rank == root; from++)
        for (int k = 0; k < counts[from]; k++)
            CHECK_EQUAL(in[starts[from] + k], from + k);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    comm = MPI_COMM_WORLD;
    if (argc > 2)
        MPI_Comm_split(MPI_COMM_WORLD, 0, rank % (size / 2), &comm);
    MPI_Comm_rank(comm, &rank);
    CHECK(size <= MOST_RANKS);
    spans_nodes = strcmp(argv[1], "two_level") == 0;

    unsigned long long before = uses("barrier", argv[1]);
    MPI_Barrier(comm);
    CHECK_EQUAL(uses("barrier", argv[1]) - before, 1);
    int roots[] = {0, 8, size - 1};
    for (int k = 0; k < 3; k++) {
        check_short(roots[k]);
        check_long(roots[k]);
    }
    if (argc > 2)
        MPI_Comm_free(&comm);
    return MPI_Finalize();
}
