/* Far more ranks than cores get through rounds of collectives within the time limit, with the right sums. */
// run: 64
// slow: 256
#include "check.h"

int main(void)
{
    int rank, size, sum;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int round = 0; round < 200; round++) {
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Allreduce(&(int){rank + round}, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK_EQUAL(sum, size * (size - 1) / 2 + size * round);
    }
    return MPI_Finalize();
}
