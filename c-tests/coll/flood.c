/* Ranks that flood a slow root with reductions and gathers cannot fill its memory. MPICH's root does grow. */
// run: 3
// run: 3 SKEIN_COLL_SELECTION=off
// run: 3 SKEIN_COLL_FLAT_RANKS=1
// run: 3 SKEIN_PRETEND_NODES=2 FI_PROVIDER=tcp
#include <malloc.h>
#include <unistd.h>

#include "check.h"

/* Unchecked, the calls would queue 40 MiB at the root. */
enum { CALLS = 20000, COUNT = 128, RANKS = 3, MOST_GROWTH = 4 << 20 };

static size_t heap(void)
{
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

/* The root keeps its queues drained, and takes nothing from them. */
static void dawdle(void)
{
    for (int pause = 0, found; pause < 300; pause++) {
        for (int poll = 0; poll < 200; poll++)
            MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        usleep(1000);
    }
}

int main(int argc, char **argv)
{
    int rank;
    long mine[COUNT] = {0}, all[RANKS * COUNT];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    /* libfabric's rxm allocates 17 MiB of buffers when it first sends. */
    MPI_Allreduce(MPI_IN_PLACE, mine, COUNT, MPI_LONG, MPI_MIN, MPI_COMM_WORLD);
    size_t start = heap();
    for (int gathers = 0; gathers < 2; gathers++)
        for (long call = 0; call < CALLS; call++) {
            if (rank == 0 && call == 100) {
                dawdle();
                CHECK(heap() < start + MOST_GROWTH);
            }
            mine[COUNT - 1] = call;
            if (gathers)
                MPI_Gather(mine, COUNT, MPI_LONG, all, COUNT, MPI_LONG, 0, MPI_COMM_WORLD);
            else
                MPI_Reduce(mine, all, COUNT, MPI_LONG, MPI_MIN, 0, MPI_COMM_WORLD);
            if (rank == 0)
                CHECK_EQUAL(all[gathers ? RANKS * COUNT - 1 : COUNT - 1], call);
        }
    return MPI_Finalize();
}
