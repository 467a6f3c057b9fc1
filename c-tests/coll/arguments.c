/* A bad argument gives its error class and is named, and one that is not significant is not looked at.
 * The messages are Skein's own. */
// run: 3
#include "check.h"

#define WORLD MPI_COMM_WORLD

enum { RANKS = 3 };

static int rank, a[2 * RANKS], b[2 * RANKS], ones[RANKS] = {1, 1, 1}, places[RANKS] = {0, 1, 2};

static void check_refused(void)
{
    int negative[RANKS] = {1, -4, 1};
    MPI_Datatype types[RANKS] = {MPI_INT, MPI_INT, MPI_DATATYPE_NULL}, loose;
    MPI_Request request;
    MPI_Type_contiguous(2, MPI_INT, &loose);

    CHECK_ERROR(MPI_Bcast(a, 1, MPI_INT, RANKS, WORLD), MPI_ERR_ROOT, "root is 3");
    CHECK_ERROR(MPI_Reduce(a, b, 1, MPI_INT, MPI_SUM, MPI_ROOT, WORLD), MPI_ERR_ROOT, "root is");
    CHECK_ERROR(MPI_Ibcast(a, -2, MPI_INT, 0, WORLD, &request), MPI_ERR_COUNT, "count is -2");
    CHECK_ERROR(MPI_Allgather_c(a, 1, MPI_INT, b, -1, MPI_INT, WORLD), MPI_ERR_COUNT, "recvcount is -1");
    CHECK_CLASS(MPI_Allgather_c(a, 1, MPI_INT, b, (MPI_Count)1 << 61, MPI_INT, WORLD), MPI_ERR_COUNT);
    CHECK_ERROR(MPI_Allgatherv(a, 1, MPI_INT, b, negative, places, MPI_INT, WORLD), MPI_ERR_COUNT, "recvcounts[1] is -4");
    CHECK_ERROR(MPI_Reduce_scatter(a, b, negative, MPI_INT, MPI_SUM, WORLD), MPI_ERR_COUNT, "recvcounts[1] is -4");
    CHECK_ERROR(MPI_Allgatherv(a, 1, MPI_INT, b, ones, NULL, MPI_INT, WORLD), MPI_ERR_ARG, "displs");
    CHECK_ERROR(MPI_Alltoallw(a, ones, places, types, b, ones, places, types, WORLD), MPI_ERR_TYPE, "sendtypes[2]");
    CHECK_ERROR(MPI_Bcast(a, 1, loose, 0, WORLD), MPI_ERR_TYPE, "committed");

    CHECK_ERROR(MPI_Allreduce(a, b, 1, MPI_FLOAT, MPI_BAND, WORLD), MPI_ERR_OP, "MPI_BAND");
    CHECK_ERROR(MPI_Iscan(a, b, 1, MPI_INT, MPI_MAXLOC, WORLD, &request), MPI_ERR_OP, "MPI_MAXLOC");
    CHECK_ERROR(MPI_Reduce_init(a, b, 1, MPI_INT, MPI_REPLACE, 0, WORLD, MPI_INFO_NULL, &request), MPI_ERR_OP, "MPI_REPLACE");
    CHECK_CLASS(MPI_Allreduce(a, b, 1, MPI_INT, MPI_OP_NULL, WORLD), MPI_ERR_OP);

#ifndef OPEN_MPI /* which accepts these: see abi/lenient.c */
    CHECK_ERROR(MPI_Allreduce(a, a, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    CHECK_ERROR(MPI_Allgather(a + rank, 1, MPI_INT, a, 1, MPI_INT, WORLD), MPI_ERR_BUFFER, "MPI_IN_PLACE");
#endif
    CHECK_ERROR(MPI_Alltoallv(a, ones, places, MPI_INT, a, ones, places, MPI_INT, WORLD), MPI_ERR_BUFFER, "MPI_IN_PLACE");
    CHECK_ERROR(MPI_Allreduce(a, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "recvbuf");
    CHECK_ERROR(MPI_Alltoall(NULL, 1, MPI_INT, b, 1, MPI_INT, WORLD), MPI_ERR_BUFFER, "sendbuf");
    if (rank != 0)
        CHECK_ERROR(MPI_Reduce(MPI_IN_PLACE, b, 1, MPI_INT, MPI_SUM, 0, WORLD), MPI_ERR_BUFFER, "sendbuf");

    CHECK_ERROR(MPI_Neighbor_alltoall(a, 1, MPI_INT, b, 1, MPI_INT, WORLD), MPI_ERR_TOPOLOGY, "no topology");
    MPI_Comm ring;
    MPI_Cart_create(WORLD, 1, (int[]){RANKS}, (int[]){1}, 0, &ring);
    CHECK_ERROR(MPI_Neighbor_alltoall(a, 1, MPI_INT, a, 1, MPI_INT, ring), MPI_ERR_BUFFER, "both use");
    MPI_Comm_free(&ring);
    MPI_Type_free(&loose);
}

static void check_ignored(void)
{
    int upper[RANKS] = {3, 4, 5};
    a[0] = rank + 1;
    if (rank == 0) {
        CHECK_CLASS(MPI_Gatherv(MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, a, ones, places, MPI_INT, 0, WORLD), MPI_SUCCESS);
        CHECK(a[0] == 1 && a[1] == 2 && a[2] == 3);
    } else {
        CHECK_CLASS(MPI_Gatherv(a, 1, MPI_INT, NULL, NULL, NULL, MPI_DATATYPE_NULL, 0, WORLD), MPI_SUCCESS);
    }
    CHECK_CLASS(MPI_Exscan(a, rank == 0 ? NULL : b, 1, MPI_INT, MPI_SUM, WORLD), MPI_SUCCESS);
    CHECK(rank == 0 || b[0] == rank * (rank + 1) / 2);
    CHECK_CLASS(MPI_Allreduce(NULL, NULL, 0, MPI_INT, MPI_SUM, WORLD), MPI_SUCCESS);

    /* One array may serve both sides if the displacements keep them apart. */
    a[0] = a[1] = a[2] = rank;
    CHECK_CLASS(MPI_Alltoallv(a, ones, places, MPI_INT, a, ones, upper, MPI_INT, WORLD), MPI_SUCCESS);
    CHECK(a[3] == 0 && a[4] == 1 && a[5] == 2);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    check_refused();
    check_ignored();
    return MPI_Finalize();
}
