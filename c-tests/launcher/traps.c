/* Starting and ending MPI leaves the program's floating-point traps as they were. */
// run: 2 SKEIN_PRETEND_NODES=2
#define _GNU_SOURCE
#include "check.h"
#include <fenv.h>

int main(void)
{
    /* Some processors have no traps. */
    feenableexcept(FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW);
    int traps = fegetexcept();
    MPI_Init(NULL, NULL);
    CHECK_EQUAL(fegetexcept(), traps);
    MPI_Finalize();
    CHECK_EQUAL(fegetexcept(), traps);
    return 0;
}
