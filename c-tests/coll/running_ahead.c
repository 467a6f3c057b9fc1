/* Ranks that run ahead of a slow one overwrite nothing that it has yet to read, whatever the mix of lengths. */
// run: 3 SKEIN_CROWDED=on
// run: 3 SKEIN_CROWDED=off
// run: 7 SKEIN_COLL_FLAT_RANKS=1 SKEIN_COLL_FAN_IN=2 SKEIN_COLL_CROWDED=off
// run: 4 SKEIN_COLL_FLAT_RANKS=1 SKEIN_COLL_CROWDED=on
// run: 5 SKEIN_PRETEND_NODES=2
#include <unistd.h>

#include "check.h"

enum { CALLS = 3000, LONGEST = 600, NAP_EVERY = 700 };

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int call = 0; call < CALLS; call++) {
        /* Stretches of short calls, of short and long ones, and of long ones. */
        int stretch = call / 500 % 3, count = stretch == 0 || (stretch == 1 && call % 37) ? 1 : LONGEST >> call % 3;
        int given[LONGEST], got[LONGEST];
        if (rank == size - 1 && call % NAP_EVERY == 50)
            usleep(20000);
        for (int k = 0; k < count; k++)
            given[k] = got[k] = rank == 0 ? call + k : 0;
        if (call % 3 == 0)
            MPI_Bcast(got, count, MPI_INT, 0, MPI_COMM_WORLD);
        else if (call % 3 == 1)
            MPI_Scan(given, got, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        else
            MPI_Reduce(given, got, count, MPI_INT, MPI_SUM, size - 1, MPI_COMM_WORLD);
        for (int k = 0; k < count && (call % 3 < 2 || rank == size - 1); k++)
            CHECK(got[k] == call + k);
    }
    return MPI_Finalize();
}
