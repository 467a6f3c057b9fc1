/* Each rank fills 64 MiB of a shared window. */
#include "check.h"

enum { BYTES = 64 << 20 };

int main(void)
{
    char *memory;
    MPI_Win window;
    MPI_Init(NULL, NULL);
    MPI_Win_allocate_shared(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    memset(memory, 1, BYTES);
    MPI_Win_free(&window);
    return MPI_Finalize();
}
