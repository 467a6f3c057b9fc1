/* For tuning.sh: fails unless a run of small reductions is right and uses the algorithm in the argument. */
#include "uses.h"

int main(int argc, char **argv)
{
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int call = 0, sum; call < 100; call++) {
        MPI_Allreduce(&call, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        CHECK_EQUAL(sum, call * size);
    }
    CHECK(uses("allreduce", argv[1]) > 50);
    return MPI_Finalize();
}
