/* Two mistakes with a buffer on a GPU: `changed` writes to one that is being sent, and `deadlock` sends head to head. */
#include "../rma/windows.h"
#include "driver.h"

int main(int argc, char **argv)
{
    enum { BYTES = 1 << 20 };
    static char zeros[BYTES];
    MPI_Request request;
    CHECK(argc == 2);
    begin();
    start_driver(rank);
    struct block b = block_of(IN_DEVICE, zeros, BYTES);
    MPI_Isend(b.start, BYTES, MPI_CHAR, !rank, 0, MPI_COMM_WORLD, &request);
    if (!strcmp(argv[1], "changed")) {
        copy_memory(b.start + BYTES - 1, "!", 1);
        MPI_Recv(zeros, BYTES, MPI_CHAR, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
