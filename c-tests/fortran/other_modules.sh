#!/usr/bin/env bash
# A program that names mpi_ext, mpi_f08_ext, mpi_f08_types and mpif-ext.h builds and runs.
source "$(dirname "$0")/fortran.bash"
build other_modules -Wno-unused-parameter
"$MPIEXEC" -n 1 ./other_modules
