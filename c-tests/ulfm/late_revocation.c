/* A revocation that is meant for processes which have finalised and ended does not hold MPI_Finalize up. Some of them are
 * on other nodes, and have never been connected to. */
// run: 4 SKEIN_FAULT_TOLERANCE=on SKEIN_PRETEND_NODES=4 SKEIN_NETWORK_TIMEOUT=0
// limit: 60
#include "mortal.h"

enum { CHILDREN = 4 };

int main(int argc, char **argv)
{
    MPI_Comm parents, children;
    int pids[CHILDREN], own = getpid();
    (void)argc;
    start(MPI_THREAD_SINGLE);
    MPI_Comm_get_parent(&parents);
    if (parents != MPI_COMM_NULL) {
        CHECK_CLASS(MPI_Gather(&own, 1, MPI_INT, NULL, 0, MPI_INT, 0, parents), MPI_SUCCESS);
        return MPI_Finalize();
    }
    CHECK_CLASS(MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, CHILDREN, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children,
                               MPI_ERRCODES_IGNORE), MPI_SUCCESS);
    int rank = rank_in(MPI_COMM_WORLD);
    CHECK_CLASS(MPI_Gather(NULL, 0, MPI_INT, pids, 1, MPI_INT, rank ? MPI_PROC_NULL : MPI_ROOT, children), MPI_SUCCESS);
    for (int child = 0; rank == 0 && child < CHILDREN; child++)
        while (kill(pids[child], 0) == 0)
            usleep(1000);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == size_of(MPI_COMM_WORLD) - 1)
        CHECK_CLASS(MPIX_Comm_revoke(children), MPI_SUCCESS);
    return MPI_Finalize();
}
