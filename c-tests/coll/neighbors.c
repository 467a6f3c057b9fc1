/* Neighborhood collectives on grids, where a neighbor may be missing, the rank itself or there twice, and on a graph
 * with repeated edges. */
// run: 1
// run: 2
// run: 6
#include "check.h"

enum { DEGREE = 4, UNTOUCHED = -1 };

static int rank, size;

static void expect(int *in, const int *sources, const int *blocks)
{
    for (int k = 0; k < DEGREE; k++) {
        CHECK_EQUAL(in[k], sources[k] == MPI_PROC_NULL ? UNTOUCHED : 10 * sources[k] + (blocks ? blocks[k] : 0));
        in[k] = UNTOUCHED;
    }
}

/* Block k must come from sources[k], where it was block blocks[k]. */
static void check_all_forms(MPI_Comm comm, const int *sources, const int *blocks)
{
    int out[DEGREE], in[DEGREE], ones[DEGREE], places[DEGREE];
    MPI_Aint bytes[DEGREE];
    MPI_Datatype types[DEGREE];
    MPI_Request request;
    for (int k = 0; k < DEGREE; k++) {
        out[k] = 10 * rank + k, in[k] = UNTOUCHED;
        ones[k] = 1, places[k] = k, bytes[k] = k * sizeof(int), types[k] = MPI_INT;
    }
    MPI_Neighbor_allgather(out, 1, MPI_INT, in, 1, MPI_INT, comm);
    expect(in, sources, NULL);
    MPI_Ineighbor_allgatherv(out, 1, MPI_INT, in, ones, places, MPI_INT, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect(in, sources, NULL);
    MPI_Neighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, comm);
    expect(in, sources, blocks);
    MPI_Neighbor_alltoallv(out, ones, places, MPI_INT, in, ones, places, MPI_INT, comm);
    expect(in, sources, blocks);
    MPI_Neighbor_alltoallw_init(out, ones, bytes, types, in, ones, bytes, types, comm, MPI_INFO_NULL, &request);
    for (int run = 0; run < 3; run++) {
        MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        expect(in, sources, blocks);
    }
    MPI_Request_free(&request);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv)
{
    MPI_Comm comm;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    for (int wraps = 0; wraps < 4; wraps++) {
        int dims[2] = {0, 0}, periods[2] = {wraps & 1, wraps >> 1}, sources[DEGREE];
        MPI_Dims_create(size, 2, dims);
        MPI_Cart_create(MPI_COMM_WORLD, 2, dims, periods, 0, &comm);
        MPI_Cart_shift(comm, 0, 1, &sources[0], &sources[1]);
        MPI_Cart_shift(comm, 1, 1, &sources[2], &sources[3]);
        check_all_forms(comm, sources, (int[]){1, 0, 3, 2});
    }

    int above = (rank + 1) % size, below = (rank + size - 1) % size, weights[DEGREE] = {0};
    int sources[DEGREE] = {below, rank, below, below}, destinations[DEGREE] = {above, rank, above, above};
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, DEGREE, sources, weights, DEGREE, destinations, weights,
                                   MPI_INFO_NULL, 0, &comm);
    check_all_forms(comm, sources, (int[]){0, 1, 2, 3});
    return MPI_Finalize();
}
