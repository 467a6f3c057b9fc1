/* A program that has only a session survives a death, which other threads of its ranks are waiting through. */
// run: 3 SKEIN_FAULT_TOLERANCE=on
// slow: 4 SKEIN_FAULT_TOLERANCE=on SKEIN_PRETEND_NODES=2
#include "mortal.h"
#include <pthread.h>

static MPI_Comm comm;

static void *receive_from_the_dead(void *unused)
{
    CHECK_CLASS(MPI_Recv(NULL, 0, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    return unused;
}

static void *receive_from_the_living(void *unused)
{
    CHECK_CLASS(MPI_Recv(NULL, 0, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    return unused;
}

/* The launcher would go on without a rank that fails a check. */
static void abort_on_failure(int status, void *unused)
{
    (void)unused;
    if (status != 0)
        MPI_Abort(comm, status);
}

int main(void)
{
    MPI_Session session;
    MPI_Group all;
    MPI_Comm other;
    pthread_t threads[2];
    int count = 1;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    CHECK_CLASS(MPI_Comm_create_from_group(all, "first", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm), MPI_SUCCESS);
    on_exit(abort_on_failure, NULL);
    int size = size_of(comm);
    pthread_create(&threads[0], NULL, receive_from_the_dead, NULL);
    pthread_create(&threads[1], NULL, receive_from_the_living, NULL);
    lose(comm, 0);
    pthread_join(threads[0], NULL);
    CHECK_CLASS(MPI_Comm_create_from_group(all, "second", MPI_INFO_NULL, MPI_ERRORS_RETURN, &other), MPIX_ERR_PROC_FAILED);
    MPIX_Comm_agree(comm, &count);
    if (rank_in(comm) == 1)
        MPIX_Comm_revoke(comm);
    pthread_join(threads[1], NULL);
    shrink(&comm);
    CHECK_CLASS(MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    CHECK_EQUAL(count, size - 1);
    MPI_Group_free(&all);
    MPI_Comm_free(&comm);
    CHECK_CLASS(MPI_Session_finalize(&session), MPI_SUCCESS);
    return 0;
}
