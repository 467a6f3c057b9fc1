/* Collectives work on communicators whose members come partly from a session and partly from the world model, although
 * only MPI_Init finds out whether ranks share their CPUs, which changes the algorithms of more than 32. */
// run: 2 SKEIN_CROWDED=on
// run: 34
#include "check.h"

enum { CALLS_OF_ALL_RANKS = 1200 };

static int rank, size;

static void check_and_free(MPI_Comm *comm)
{
    for (int call = 0; call < CALLS_OF_ALL_RANKS / size; call++) {
        int sum;
        MPI_Allreduce(&call, &sum, 1, MPI_INT, MPI_SUM, *comm);
        CHECK_EQUAL(sum, size * call);
        MPI_Barrier(*comm);
    }
    MPI_Comm_free(comm);
}

int main(int argc, char **argv)
{
    MPI_Session session;
    MPI_Group all, mine, other;
    MPI_Comm base, side, inter, merged, comm;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    int is_upper = rank >= size / 2, half[][3] = {{is_upper * size / 2, (is_upper + 1) * size / 2 - 1, 1}};
    if (is_upper)
        MPI_Comm_group(MPI_COMM_WORLD, &all);
    else
        MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_range_incl(all, 1, half, &mine);
    MPI_Group_range_excl(all, 1, half, &other);

    MPI_Intercomm_create_from_groups(mine, 0, other, 0, "merged", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &inter);
    MPI_Intercomm_merge(inter, is_upper, &merged);
    check_and_free(&merged);
    MPI_Comm_free(&inter);

    MPI_Comm_create_from_group(all, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &base);
    MPI_Comm_create_group(base, all, 0, &comm);
    check_and_free(&comm);

    if (is_upper)
        MPI_Comm_create_group(MPI_COMM_WORLD, mine, 0, &side);
    else
        MPI_Comm_create_group(base, mine, 0, &side);
    MPI_Intercomm_create(side, 0, base, is_upper ? 0 : size / 2, 0, &inter);
    MPI_Intercomm_merge(inter, is_upper, &merged);
    MPI_Comm_dup(merged, &comm);
    check_and_free(&comm), check_and_free(&merged), check_and_free(&base);

    MPI_Comm_free(&inter), MPI_Comm_free(&side);
    MPI_Group_free(&all), MPI_Group_free(&mine), MPI_Group_free(&other);
    MPI_Session_finalize(&session);
    return MPI_Finalize();
}
