/* All ranks meet, and rank 0 prints how many they are and the file that MPI came from. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>

#include "check.h"

int main(void)
{
    int one = 1, ranks, rank;
    Dl_info origin;
    char file[PATH_MAX];
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&one, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(dladdr(dlsym(RTLD_DEFAULT, "PMPI_Init"), &origin));
    if (rank == 0)
        printf("%d ranks on %s\n", ranks, realpath(origin.dli_fname, file));
    return MPI_Finalize();
}
