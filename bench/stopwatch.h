/* Times a batch on all ranks, which must share one clock. */
#include "check.h"
#include "distance.h"

static double started, elapsed;

static void start(void)
{
    MPI_Barrier(WORLD);
    started = now();
}

/* From the earliest start to the latest finish, so that running ahead gains nothing. */
static double stop(void)
{
    double span[2] = {-started, now()};
    MPI_Allreduce(MPI_IN_PLACE, span, 2, MPI_DOUBLE, MPI_MAX, WORLD);
    return elapsed = span[0] + span[1];
}
