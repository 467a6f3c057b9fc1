#!/usr/bin/env bash
# Programs built with MPICH's own Fortran and C++ libraries run with those libraries on top of ours.
# slow: needs gfortran and Debian's libmpich-dev
set -euo pipefail

mpifort.mpich "$(dirname "$0")/fortran.f90" -o fortran
mpicxx.mpich "$(dirname "$0")/bindings.cpp" -o bindings
for program in fortran bindings; do
    "$SKEIN_PREFIX/bin/skein" which "./$program" | grep -F "$SKEIN_PREFIX/lib/libmpi.so.12 (Skein MPI)"
    "$MPIEXEC" -n 2 "./$program"
done
