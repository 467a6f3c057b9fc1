/* Ranks use each other's memory, also parts of it that are made after the start. */
// run: 3 SKEIN_MEMORY_BY_SOCKET=on
#include "check.h"

int main(void)
{
    enum { BYTES = 20 << 20 };
    int rank, size, unit;
    char *mine, *next;
    MPI_Aint bytes;
    MPI_Win window;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK_EQUAL(size, 3);
    MPI_Win_allocate_shared(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &mine, &window);
    mine[BYTES - 1] = (char)rank;
    MPI_Win_fence(0, window);
    MPI_Win_shared_query(window, (rank + 1) % size, &bytes, &unit, &next);
    CHECK_EQUAL(next[BYTES - 1], (rank + 1) % size);
    MPI_Win_free(&window);
    MPI_Finalize();
    return 0;
}
