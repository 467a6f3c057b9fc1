/* Rank 0 or 1 sends to the next node from memory of the library's, which is then freed and allocated again.
 * The argument is `own`, `locked`, or `neighbor` for rank 0's part of a shared window. Run alone it matters only
 * on a provider that caches registrations, as under `make test-verbs`. */
// run: 4 SKEIN_PRETEND_NODES=2 own
// run: 4 SKEIN_PRETEND_NODES=2 neighbor
#include "check.h"

#include <sys/mman.h>

/* A block of this size gives its pages back when it is freed. */
enum { BLOCK = 5 << 20, MESSAGE = 100000, ROUNDS = 3, RECEIVER = 2 };

int main(int argc, char **argv)
{
    static char received[MESSAGE];
    int rank, unit;
    MPI_Comm node;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    int sender = !strcmp(argv[1], "neighbor");
    for (int round = 1; round <= ROUNDS; round++) {
        char *block;
        MPI_Win window;
        if (sender == 1) {
            MPI_Win_allocate_shared(rank == 0 ? BLOCK : 0, 1, MPI_INFO_NULL, node, &block, &window);
            MPI_Win_shared_query(window, 0, &(MPI_Aint){0}, &unit, &block);
        } else {
            MPI_Alloc_mem(BLOCK, MPI_INFO_NULL, &block);
        }
        if (!strcmp(argv[1], "locked"))
            CHECK_EQUAL(mlock(block, 1), 0);
        if (rank == sender) {
            memset(block, round, MESSAGE);
            MPI_Send(block, MESSAGE, MPI_BYTE, RECEIVER, 0, MPI_COMM_WORLD);
        } else if (rank == RECEIVER) {
            MPI_Recv(received, MESSAGE, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK_EQUAL(received[0], round);
        }
        if (sender == 1)
            MPI_Win_free(&window);
        else
            MPI_Free_mem(block);
    }
    MPI_Comm_free(&node);
    return MPI_Finalize();
}
