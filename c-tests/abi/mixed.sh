#!/usr/bin/env bash
# Ranks of the three flavors share a job.
# flavors: standard openmpi
set -euo pipefail

read -ra flags <<<"$TEST_CFLAGS"
for wrapper in mpicc mpicc_abi mpicc_openmpi; do
    "$SKEIN_PREFIX/bin/$wrapper" "${flags[@]}" "$(dirname "$0")/mixed.c" -o "$wrapper"
done
for path in auto messages; do
    SKEIN_RMA_PATH=$path "$MPIEXEC" -n 1 ./mpicc : -n 1 ./mpicc_abi : -n 1 ./mpicc_openmpi >output
    grep '^0 MPICH Version: .* Skein MPI' output
    grep '^1 Skein MPI' output
    grep '^2 Open MPI v.* Skein MPI' output
done
