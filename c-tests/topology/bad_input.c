/* Mistakes with topologies get the right class and name the argument. */
// run: 2
#include "check.h"

int main(void)
{
    int number, other, zeros[3] = {0}, one = 1, two = 2, negative = -1, huge[3] = {1 << 30, 1 << 30, 16};
    MPI_Comm world = MPI_COMM_WORLD, comm;
    MPI_Info none = MPI_INFO_NULL;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);

    CHECK_ERROR(MPI_Dims_create(7, 1, &two), MPI_ERR_DIMS, "nnodes is 7");
    CHECK_ERROR(MPI_Dims_create(4, -1, zeros), MPI_ERR_DIMS, "ndims is -1");
    CHECK_ERROR(MPI_Dims_create(4, 2, NULL), MPI_ERR_ARG, "dims");
    CHECK_ERROR(MPI_Cart_create(world, 1, &negative, zeros, 0, &comm), MPI_ERR_DIMS, "dims[0] is -1");
    CHECK_ERROR(MPI_Cart_create(world, 3, huge, zeros, 0, &comm), MPI_ERR_ARG, "more than the 2 ranks");
    CHECK_ERROR(MPI_Cartdim_get(world, &number), MPI_ERR_TOPOLOGY, "MPI_COMM_WORLD has no Cartesian");

    MPI_Cart_create(world, 1, &two, zeros, 0, &comm);
    CHECK_ERROR(MPI_Cart_rank(comm, &two, &number), MPI_ERR_ARG, "coords[0] is 2");
    CHECK_ERROR(MPI_Cart_coords(comm, 2, 1, &number), MPI_ERR_RANK, "rank is 2");
    CHECK_ERROR(MPI_Cart_coords(comm, 0, 0, &number), MPI_ERR_ARG, "coords");
    CHECK_ERROR(MPI_Cart_shift(comm, 1, 1, &number, &other), MPI_ERR_ARG, "direction is 1");
    CHECK_CLASS(MPI_Graph_neighbors_count(comm, 0, &number), MPI_ERR_TOPOLOGY);
    CHECK_CLASS(MPI_Dist_graph_neighbors_count(comm, &number, &other, zeros), MPI_ERR_TOPOLOGY);

    CHECK_ERROR(MPI_Graph_create(world, 3, zeros, zeros, 0, &comm), MPI_ERR_ARG, "nnodes is 3");
    CHECK_ERROR(MPI_Graph_create(world, 2, ((int[]){2, 1}), zeros, 0, &comm), MPI_ERR_ARG, "indx[1] is 1");
    CHECK_ERROR(MPI_Graph_create(world, 1, &one, &one, 0, &comm), MPI_ERR_RANK, "edges[0] is 1");
    CHECK_ERROR(MPI_Dist_graph_create(world, 1, zeros, &one, &two, &one, none, 0, &comm), MPI_ERR_RANK,
                "destinations[0] is 2");
    CHECK_ERROR(MPI_Dist_graph_create(world, 1, zeros, &one, &one, &negative, none, 0, &comm), MPI_ERR_ARG,
                "weights[0] is -1");
    CHECK_ERROR(MPI_Dist_graph_create(world, 1, zeros, &one, &one, MPI_WEIGHTS_EMPTY, none, 0, &comm), MPI_ERR_ARG,
                "MPI_WEIGHTS_EMPTY");
    CHECK_ERROR(MPI_Dist_graph_create_adjacent(world, 1, &one, &one, 1, &one, MPI_UNWEIGHTED, none, 0, &comm),
                MPI_ERR_ARG, "destweights is MPI_UNWEIGHTED");
    return MPI_Finalize();
}
