/* Under a memory limit of 256 MiB, a window that would pass it is refused on every rank, and a smaller one works. */
#include "check.h"

int main(void)
{
    char *base;
    MPI_Win win;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Win_allocate_shared(200 << 20, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_ERR_NO_MEM);
    CHECK_CLASS(MPI_Win_allocate_shared(16 << 20, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win), MPI_SUCCESS);
    memset(base, 1, 16 << 20);
    MPI_Win_free(&win);
    return MPI_Finalize();
}
