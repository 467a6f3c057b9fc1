/* Revoking, agreeing and shrinking when nobody dies, with fault tolerance and without. */
// run: 4
// run: 3 SKEIN_FAULT_TOLERANCE=on
// run: 4 SKEIN_FAULT_TOLERANCE=on SKEIN_PRETEND_NODES=2
// run: 1 SKEIN_FAULT_TOLERANCE=on
#include "mortal.h"

enum { LONG = 1 << 20 };

static int rank, size;

static void attribute(void)
{
    int *is_on, is_set;
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, &is_on, &is_set);
    CHECK(is_set);
    CHECK_EQUAL(*is_on, getenv("SKEIN_FAULT_TOLERANCE") != NULL);
}

static void bad_arguments(void)
{
    int flag = 0;
    CHECK_CLASS(MPIX_Comm_revoke(MPI_COMM_NULL), MPI_ERR_COMM);
    CHECK_CLASS(MPIX_Comm_agree(MPI_COMM_WORLD, NULL), MPI_ERR_ARG);
    CHECK_CLASS(MPIX_Comm_iagree(MPI_COMM_WORLD, &flag, NULL), MPI_ERR_ARG);
    CHECK_CLASS(MPIX_Comm_shrink(MPI_COMM_WORLD, NULL), MPI_ERR_ARG);
    CHECK_CLASS(MPIX_Comm_ack_failed(MPI_COMM_WORLD, -1, &flag), MPI_ERR_ARG);
    CHECK_CLASS(MPIX_Comm_ack_failed(MPI_COMM_WORLD, 5, &flag), MPI_SUCCESS);
    CHECK_EQUAL(flag, 0);
    CHECK_EQUAL(count_failed(MPI_COMM_WORLD), 0);
}

static void overlapping_agreements(MPI_Comm comm)
{
    int flags[3];
    MPI_Request requests[3];
    MPI_Status statuses[3];
    for (int i = 0; i < 3; i++) {
        flags[i] = ~(1 << (rank + i));
        CHECK_CLASS(MPIX_Comm_iagree(comm, &flags[i], &requests[i]), MPI_SUCCESS);
    }
    CHECK_CLASS(MPI_Waitall(3, requests, statuses), MPI_SUCCESS);
    for (int i = 0; i < 3; i++)
        CHECK_EQUAL(flags[i], ~(((1 << size) - 1) << i));
}

/* The last rank revokes while the others wait for it in three ways. */
static void revocation(void)
{
    MPI_Comm comm, other, shrunk;
    MPI_Request requests[3];
    char *data = calloc(LONG, 1);
    int flag, value = 0, sum;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_dup(comm, &other);
    CHECK(MPIX_Comm_is_revoked(comm, &flag) == MPI_SUCCESS && !flag);
    if (rank < size - 1) {
        MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 1, comm, &requests[0]);
        MPI_Issend(data, LONG, MPI_CHAR, size - 1, 2, comm, &requests[1]);
        MPI_Ibarrier(comm, &requests[2]);
    }
    MPI_Barrier(other);
    if (rank == size - 1)
        CHECK_CLASS(MPIX_Comm_revoke(comm), MPI_SUCCESS);
    for (int i = 0; i < 3 && rank < size - 1; i++)
        CHECK_CLASS(MPI_Wait(&requests[i], MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);

    CHECK(MPIX_Comm_is_revoked(comm, &flag) == MPI_SUCCESS && flag);
    CHECK_CLASS(MPI_Send(&value, 1, MPI_INT, 0, 0, comm), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Recv(&value, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Probe(MPI_ANY_SOURCE, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Iprobe(0, 0, comm, &flag, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Barrier(comm), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Comm_dup(comm, &shrunk), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPI_Send(&value, 1, MPI_INT, size, 0, comm), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Barrier(other), MPI_SUCCESS);
    overlapping_agreements(comm);

    CHECK_CLASS(MPIX_Comm_ishrink(comm, &shrunk, &requests[0]), MPI_SUCCESS);
    CHECK_CLASS(MPI_Wait(&requests[0], MPI_STATUS_IGNORE), MPI_SUCCESS);
    CHECK(rank_in(shrunk) == rank && size_of(shrunk) == size);
    CHECK_CLASS(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, shrunk), MPI_SUCCESS);
    CHECK_EQUAL(sum, size * (size - 1) / 2);
    MPI_Comm_free(&shrunk);
    MPI_Comm_free(&other);
    MPI_Comm_free(&comm);
    free(data);
}

/* Rank 0 waits for a client that never comes. */
static void endless_wait(void)
{
    MPI_Comm comm, client;
    MPI_Request request, persistent;
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Recv_init(NULL, 0, MPI_INT, rank, 0, comm, &persistent);
    MPI_Isend(NULL, 0, MPI_INT, rank, 0, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1)
        usleep(50000), MPIX_Comm_revoke(comm);
    CHECK_CLASS(MPI_Comm_accept(port, MPI_INFO_NULL, 0, comm, &client), MPIX_ERR_REVOKED);
    MPI_Start(&persistent);
    CHECK_CLASS(MPI_Wait(&persistent, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    MPI_Request_free(&persistent);
    MPI_Comm_free(&comm);
}

/* Each side of an intercommunicator gets the other's flags. */
static void two_sides(void)
{
    MPI_Comm side, bridge;
    int flag = rank ? 6 : 3, remote_size;
    MPI_Comm_split(MPI_COMM_WORLD, rank > 0, 0, &side);
    MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, rank == 0, 0, &bridge);
    MPI_Comm_set_errhandler(bridge, MPI_ERRORS_RETURN);
    if (rank == 0)
        MPIX_Comm_revoke(bridge);
    CHECK_CLASS(MPI_Barrier(bridge), MPIX_ERR_REVOKED);
    CHECK_CLASS(MPIX_Comm_agree(bridge, &flag), MPI_SUCCESS);
    CHECK_EQUAL(flag, rank ? 3 : 6);
    shrink(&bridge);
    MPI_Comm_remote_size(bridge, &remote_size);
    CHECK_EQUAL(remote_size + size_of(bridge), size);
    CHECK_CLASS(MPI_Barrier(bridge), MPI_SUCCESS);
    MPI_Comm_free(&bridge);
    MPI_Comm_free(&side);
}

int main(void)
{
    start(MPI_THREAD_SINGLE);
    rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    attribute();
    bad_arguments();
    overlapping_agreements(MPI_COMM_WORLD);
    /* The later rounds get the contexts of the earlier. */
    for (int round = 0; round < 3; round++)
        revocation();
    if (size > 1)
        two_sides(), endless_wait();
    MPI_Barrier(MPI_COMM_WORLD);
    MPIX_Comm_revoke(MPI_COMM_SELF);
    CHECK_CLASS(MPI_Finalize(), MPI_SUCCESS);
    return 0;
}
