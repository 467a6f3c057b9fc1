#!/usr/bin/env bash
# mpi_f08 takes array sections with gaps in every kind of call, and says why when it cannot.
source "$(dirname "$0")/fortran.bash"
build sections
"$MPIEXEC" -n 2 ./sections
