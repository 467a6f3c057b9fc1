/* A first lock sees what its target wrote between allocating the window and its next MPI call, as programs built on
 * MPICH expect. With no head start, the lock does not wait for a target that makes no call. */
// run: 2 SKEIN_RMA_HEAD_START=1h
// run: 2 SKEIN_RMA_HEAD_START=1h SKEIN_RMA_PATH=messages
// run: 2 SKEIN_RMA_HEAD_START=0 absent
// run: 2 SKEIN_PRETEND_NODES=2 SKEIN_RMA_HEAD_START=1h
// run: 2 SKEIN_PRETEND_NODES=2 SKEIN_RMA_HEAD_START=0 absent
#include "check.h"

#include "../pt2pt/away.h"

int main(int argc, char **argv)
{
    int rank, *base, got = -1, is_absent = argc > 1;
    MPI_Win win;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pid_t other = prepare_absence(rank);
    MPI_Win_allocate(sizeof *base, sizeof *base, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    if (rank == 1) {
        if (is_absent)
            stay_away();
        usleep(50000);
        *base = 7;
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
        MPI_Get(&got, 1, MPI_INT, 1, 0, 1, MPI_INT, win);
        MPI_Win_unlock(1, win);
        CHECK_EQUAL(got, is_absent ? 0 : 7);
        call_back(other);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    }
    MPI_Win_free(&win);
    return MPI_Finalize();
}
