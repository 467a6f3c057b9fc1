/* As on MPICH, an accumulate takes MPI_BYTE for an unsigned integer. A reduction does not. */
// run: 1
// run: 1 SKEIN_RMA_PATH=messages
#include "check.h"

int main(void)
{
    unsigned char *memory, addend = 200, before;
    MPI_Win window;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Win_allocate(1, 1, MPI_INFO_NULL, MPI_COMM_SELF, &memory, &window);
    *memory = 100;
    MPI_Win_fence(0, window);
    MPI_Get_accumulate(&addend, 0, MPI_BYTE, &before, 0, MPI_BYTE, 0, 0, 0, MPI_BYTE, MPI_SUM, window);
    MPI_Fetch_and_op(&addend, &before, MPI_BYTE, 0, 0, MPI_SUM, window);
    MPI_Win_fence(0, window);
    CHECK_EQUAL(before, 100);
    CHECK_EQUAL(*memory, 300 % 256);
#ifndef OPEN_MPI /* which accepts it: see abi/lenient.c */
    CHECK_CLASS(MPI_Allreduce(&addend, &before, 1, MPI_BYTE, MPI_SUM, MPI_COMM_SELF), MPI_ERR_OP);
#endif
    MPI_Win_free(&window);
    return MPI_Finalize();
}
