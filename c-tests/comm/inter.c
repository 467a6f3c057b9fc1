/* Intercommunicators between the even and the odd ranks: made in every way, divided and merged. */
// run: 2
// run: 5
#include "check.h"

static int rank, size;

/* The remote group's rank i is the world's first + i * step. Frees the communicator. */
static void expect_remote(MPI_Comm comm, int count, int first, int step)
{
    int remote, is_inter, ranks[size];
    MPI_Comm_test_inter(comm, &is_inter), MPI_Comm_remote_size(comm, &remote);
    CHECK(is_inter);
    CHECK_EQUAL(remote, count);
    MPI_Allgather(&rank, 1, MPI_INT, ranks, 1, MPI_INT, comm);
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(ranks[i], first + i * step);
    MPI_Comm_free(&comm);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size);
    int odd = rank % 2, others = (size + odd) / 2, result, stray = -1;
    MPI_Comm half, inter, made;
    MPI_Request request;
    MPI_Comm_split(MPI_COMM_WORLD, odd, 0, &half);

    /* The leaders' exchange is invisible to a wildcard receive, and only they need the peer communicator. */
    MPI_Irecv(&stray, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
    MPI_Intercomm_create(half, 0, rank < 2 ? MPI_COMM_WORLD : MPI_COMM_NULL, !odd, 5, &inter);
    MPI_Send(&rank, 1, MPI_INT, rank, 5, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(stray, rank);

    MPI_Comm_idup(inter, &made, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_compare(inter, made, &result);
    CHECK_EQUAL(result, MPI_CONGRUENT);
    expect_remote(made, others, !odd, 2);
    for (int i = 0; i < 3; i++) {
        MPI_Comm_dup(inter, &made);
        expect_remote(made, others, !odd, 2);
    }
    MPI_Comm_split(inter, 0, -rank, &made);
    expect_remote(made, others, !odd + 2 * (others - 1), -2);
    MPI_Comm_split(inter, rank / 2, 0, &made);
    (rank ^ 1) < size ? expect_remote(made, 1, rank ^ 1, 0) : CHECK(made == MPI_COMM_NULL);

    MPI_Group local, remote, leader;
    MPI_Comm_group(inter, &local), MPI_Comm_remote_group(inter, &remote);
    MPI_Group_incl(local, 1, (int[]){0}, &leader);
    MPI_Comm_create(inter, leader, &made);
    rank < 2 ? expect_remote(made, 1, !odd, 0) : CHECK(made == MPI_COMM_NULL);
    MPI_Comm_create(inter, odd ? MPI_GROUP_EMPTY : local, &made);
    CHECK(made == MPI_COMM_NULL);
    MPI_Intercomm_create_from_groups(local, size - others - 1, remote, others - 1, "halves", MPI_INFO_NULL,
                                     MPI_ERRORS_ARE_FATAL, &made);
    expect_remote(made, others, !odd, 2);

    MPI_Intercomm_merge(inter, !odd, &made);
    MPI_Comm_rank(made, &result);
    CHECK_EQUAL(result, rank / 2 + (odd ? 0 : others));
    MPI_Comm_free(&made);

    /* If both groups give the same flag, they still agree on an order. */
    MPI_Intercomm_merge(inter, 1, &made);
    MPI_Comm_rank(made, &result);
    MPI_Allreduce(MPI_IN_PLACE, &result, 1, MPI_INT, MPI_SUM, made);
    CHECK_EQUAL(result, size * (size - 1) / 2);
    return MPI_Finalize();
}
