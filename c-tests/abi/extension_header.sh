#!/usr/bin/env bash
# mpi-ext.h needs no other header before it, suits C and C++, and agrees with the library about GPUs.
set -euo pipefail

cat >program.c <<'END'
#include <mpi-ext.h>
#if defined(OPEN_MPI) != defined(OMPI_HAVE_MPI_EXT)
#error "only Open MPI's interface names its extensions"
#endif
int main(int argc, char **argv)
{
    int agrees = 1;
    MPI_Init(&argc, &argv);
#ifdef MPIX_CUDA_AWARE_SUPPORT
    agrees = MPIX_Query_cuda_support() <= MPIX_CUDA_AWARE_SUPPORT;
#endif
    MPI_Finalize();
    return !agrees;
}
END
cp program.c program.cpp
for suffix in '' _abi _openmpi; do
    [[ -x $MPICC$suffix ]] || continue
    "$SKEIN_PREFIX/bin/mpicxx$suffix" -Wall -Wextra -Werror -fsyntax-only program.cpp
    "$MPICC$suffix" -std=c89 -Wall -Wextra -Werror program.c -o program
    "$MPIEXEC" -n 1 ./program
done
