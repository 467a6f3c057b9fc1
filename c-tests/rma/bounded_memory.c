/* Puts and gets between nodes take little memory beside the window's. About 100 MiB of puts wait for a lock that rank 3
 * holds, and then one put and one get move 48 MiB each. */
// run: 4 SKEIN_PRETEND_NODES=2
// run: 4 SKEIN_PRETEND_NODES=2 SKEIN_RMA_NIC=on
// run: 4 SKEIN_PRETEND_NODES=2 SKEIN_RMA_COUNTED_FENCE=0 SKEIN_CMA=off
// native: valgrind's own memory would count
#include "windows.h"

enum { FLOOD = 6000, FLOOD_BYTES = 16 << 10, HUGE = 48 << 20 };

int main(void)
{
    begin();
    struct window w = open_window(CREATED, rank == 0 || rank == 2 ? HUGE : 1);
    long before = proc_number("/proc/self/status", "VmHWM:");
    char *mine = w.memory;
    if (rank == 3)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, w.win);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 3) {
        usleep(200000);
        MPI_Win_unlock(2, w.win);
    } else if (rank == 0) {
        MPI_Win_lock_all(0, w.win);
        for (int i = 0; i < FLOOD; i++)
            MPI_Put(mine, FLOOD_BYTES, MPI_BYTE, 2, i % 1000 * FLOOD_BYTES, FLOOD_BYTES, MPI_BYTE, w.win);
        MPI_Win_flush(2, w.win);
        mine[HUGE - 1] = 5;
        MPI_Put(mine, HUGE, MPI_BYTE, 2, 0, HUGE, MPI_BYTE, w.win);
        MPI_Win_flush_local(2, w.win);
        mine[HUGE - 1] = 6;
        MPI_Win_flush(2, w.win);
        MPI_Get(mine, HUGE, MPI_BYTE, 2, 0, HUGE, MPI_BYTE, w.win);
        MPI_Win_unlock_all(w.win);
        CHECK_EQUAL(mine[HUGE - 1], 5);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(proc_number("/proc/self/status", "VmHWM:") - before < HUGE / 2 / 1024);
    close_window(&w);
    return MPI_Finalize();
}
