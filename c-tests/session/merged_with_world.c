/* Collectives work on a communicator that is merged from one of a session and one of the world model. */
// run: 2 SKEIN_CROWDED=on
#include "check.h"

enum { CALLS = 600 };

int main(int argc, char **argv)
{
    MPI_Session session;
    MPI_Group all, mine, other;
    MPI_Comm inter, merged;
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    if (rank == 0)
        MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    else
        MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Group_incl(all, 1, &rank, &mine);
    MPI_Group_excl(all, 1, &rank, &other);
    MPI_Intercomm_create_from_groups(mine, 0, other, 0, "merged", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &inter);
    MPI_Intercomm_merge(inter, rank, &merged);
    for (int call = 0; call < CALLS; call++) {
        int sum;
        MPI_Allreduce(&call, &sum, 1, MPI_INT, MPI_SUM, merged);
        CHECK_EQUAL(sum, 2 * call);
    }
    MPI_Comm_free(&merged), MPI_Comm_free(&inter);
    MPI_Group_free(&all), MPI_Group_free(&mine), MPI_Group_free(&other);
    MPI_Session_finalize(&session);
    return MPI_Finalize();
}
