/* MPI_Finalize returns although a message lies in a lane whose receiver failed to make the communicator. */
// run: 2
#include "mortal.h"

int main(void)
{
    static char message[1024];
    MPI_Comm parent, copies[3];
    int rank;
    start(MPI_THREAD_MULTIPLE);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &parent);
    /* After two duplicates, a third needs no other rank. */
    MPI_Comm_dup(parent, &copies[0]);
    MPI_Comm_dup(parent, &copies[1]);
    if (rank == 0) {
        CHECK_CLASS(MPI_Comm_dup(parent, &copies[2]), MPI_SUCCESS);
        CHECK_CLASS(MPI_Send(message, sizeof message, MPI_BYTE, 1, 0, copies[2]), MPI_SUCCESS);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) {
        MPIX_Comm_revoke(parent);
        CHECK_CLASS(MPI_Comm_dup(parent, &copies[2]), MPIX_ERR_REVOKED);
    }
    return MPI_Finalize();
}
