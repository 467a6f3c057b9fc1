/* Grids and graphs answer with what they were made from, also after duplication. */
// run: 7
// run: 7 SKEIN_COLL_FORCE=alltoallv=checked
#include "check.h"

#define CHECK_INTS(actual, ...) CHECK(!memcmp(actual, (int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__})))

static int rank, size;

static MPI_Comm duplicate(MPI_Comm comm, int expected_kind)
{
    int kind;
    MPI_Comm copy;
    MPI_Comm_dup(comm, &copy), MPI_Comm_free(&comm);
    MPI_Topo_test(copy, &kind);
    CHECK_EQUAL(kind, expected_kind);
    return copy;
}

static void grid(void)
{
    int dims[2] = {0, 0}, periods[2] = {1, 0}, coords[2], source, dest, number;
    MPI_Comm comm, row, point;
    MPI_Dims_create(6, 2, dims);
    MPI_Cart_map(MPI_COMM_WORLD, 2, dims, periods, &number);
    CHECK_EQUAL(number, rank < 6 ? rank : MPI_UNDEFINED);
    MPI_Cart_create(MPI_COMM_WORLD, 2, dims, periods, 1, &comm);
    CHECK_EQUAL(comm == MPI_COMM_NULL, rank == 6);
    if (rank == 6)
        return;
    comm = duplicate(comm, MPI_CART);
    MPI_Cart_get(comm, 2, dims, periods, coords);
    CHECK_INTS(dims, 3, 2), CHECK_INTS(periods, 1, 0), CHECK_INTS(coords, rank / 2, rank % 2);
    MPI_Cart_rank(comm, (int[]){-4, 1}, &number);
    CHECK_EQUAL(number, 5);
    MPI_Cart_shift(comm, 0, -2147483647 - 1, &source, &dest);
    CHECK(source == (rank + 4) % 6 && dest == (rank + 2) % 6);
    MPI_Cart_shift(comm, 1, 1, &source, &dest);
    CHECK(source == (rank % 2 ? rank - 1 : MPI_PROC_NULL) && dest == (rank % 2 ? MPI_PROC_NULL : rank + 1));

    MPI_Cart_sub(comm, (int[]){1, 0}, &row);
    MPI_Cart_get(row, 1, dims, periods, coords);
    CHECK(dims[0] == 3 && periods[0] && coords[0] == rank / 2);
    MPI_Allreduce(&rank, &number, 1, MPI_INT, MPI_SUM, row);
    CHECK_EQUAL(number, rank % 2 ? 9 : 6);
    MPI_Cart_sub(comm, (int[]){0, 0}, &point);
    MPI_Comm_size(point, &number), MPI_Cartdim_get(point, dims);
    CHECK(number == 1 && dims[0] == 0);
}

static void graph(void)
{
    int index[3] = {2, 2, 3}, edges[3] = {1, 2, 0}, nodes, count;
    MPI_Comm comm;
    MPI_Graph_create(MPI_COMM_WORLD, 3, index, edges, 0, &comm);
    CHECK_EQUAL(comm == MPI_COMM_NULL, rank >= 3);
    if (rank >= 3)
        return;
    comm = duplicate(comm, MPI_GRAPH);
    MPI_Graphdims_get(comm, &nodes, &count);
    CHECK(nodes == 3 && count == 3);
    memset(index, 0, sizeof index), memset(edges, 0, sizeof edges);
    MPI_Graph_get(comm, 3, 3, index, edges);
    CHECK_INTS(index, 2, 2, 3), CHECK_INTS(edges, 1, 2, 0);
    MPI_Graph_neighbors_count(comm, 1, &count), MPI_Graph_neighbors(comm, 2, 3, edges);
    CHECK(count == 0 && edges[0] == 0);
}

/* Each rank has one edge, to the next, whose weight is its own rank. */
static void expect_ring(MPI_Comm comm, int expect_weights)
{
    int previous = (rank + size - 1) % size, found[4] = {-1, -1, -1, -1};
    comm = duplicate(comm, MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors_count(comm, &found[0], &found[1], &found[2]);
    CHECK_INTS(found, 1, 1, expect_weights);
    MPI_Dist_graph_neighbors(comm, 1, &found[0], &found[2], 1, &found[1], &found[3]);
    CHECK_INTS(found, previous, (rank + 1) % size);
    if (expect_weights)
        CHECK_INTS(found + 2, previous, rank);
    MPI_Comm_free(&comm);
}

static void distributed_graph(void)
{
    int sources[size], degrees[size], next[size], previous = (rank + size - 1) % size;
    MPI_Comm comm;
    for (int i = 0; i < size; i++)
        sources[i] = i, degrees[i] = 1, next[i] = (i + 1) % size;
    MPI_Dist_graph_create(MPI_COMM_WORLD, rank == 2 ? size : 0, sources, degrees, next,
                          rank == 2 ? sources : MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, 1, &comm);
    expect_ring(comm, 1);
    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &previous, degrees, &rank, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &comm);
    expect_ring(comm, 0);
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &previous, &previous, 1, &next[rank], &rank, MPI_INFO_NULL, 0,
                                   &comm);
    expect_ring(comm, 1);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size);
    grid();
    graph();
    distributed_graph();
    return MPI_Finalize();
}
