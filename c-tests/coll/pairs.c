/* Reductions of pairs, whose packed sizes are no power of two, are never cut inside an element. */
// run: 2 SKEIN_COLL_SHARED_AFTER=0 SKEIN_COLL_FORCE=reduce=shared,allreduce=shared
// run: 5 SKEIN_COLL_SHARED_AFTER=0 SKEIN_COLL_FORCE=reduce=shared,allreduce=shared
// run: 5 SKEIN_COLL_FORCE=reduce=halving,allreduce=halving
// run: 7 SKEIN_COLL_SHARED_AFTER=0 SKEIN_COLL_FLAT_RANKS=1 SKEIN_COLL_FAN_IN=2 SKEIN_COLL_CROWDED=off SKEIN_COLL_FORCE=reduce=shared,allreduce=shared
// run: 5 SKEIN_COLL_SHARED_AFTER=0 SKEIN_PRETEND_NODES=2
#include "check.h"

enum { LONGEST = 12345 };

#define CHECK_PAIRS(value_type, datatype)                                             \
    do {                                                                              \
        static struct {                                                               \
            value_type value;                                                         \
            int index;                                                                \
        } mine[LONGEST], best[LONGEST], least[LONGEST];                               \
        for (int k = 0; k < count; k++)                                               \
            mine[k].value = (k + rank) % size, mine[k].index = rank;                  \
        MPI_Allreduce(mine, best, count, datatype, MPI_MAXLOC, MPI_COMM_WORLD);       \
        MPI_Reduce(mine, least, count, datatype, MPI_MINLOC, 1, MPI_COMM_WORLD);      \
        for (int k = 0; k < count; k++) {                                             \
            CHECK(best[k].value == size - 1 && (k + best[k].index) % size == size - 1); \
            CHECK(rank != 1 || (least[k].value == 0 && (k + least[k].index) % size == 0)); \
        }                                                                             \
    } while (0)

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int count = LONGEST; count > 0; count /= 3) {
        CHECK_PAIRS(double, MPI_DOUBLE_INT);
        CHECK_PAIRS(short, MPI_SHORT_INT);
        CHECK_PAIRS(long double, MPI_LONG_DOUBLE_INT);
    }
    return MPI_Finalize();
}
