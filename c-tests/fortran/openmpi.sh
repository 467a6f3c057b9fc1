#!/usr/bin/env bash
# A Fortran program that was built with Open MPI's header and libraries runs on ours.
# slow: installs Open MPI
# flavors: openmpi
# limit: 900
source "$(dirname "$0")/fortran.bash"
openmpi=$("$here/../../bench/install-peers" openmpi)

gfortran -O2 -w -fallow-argument-mismatch -I"$openmpi/include" "$here/check.f90" "$here/classic.f90" \
    -L"$openmpi/lib" -Wl,-rpath,"$openmpi/lib" -lmpi_mpifh -lmpi -o classic
LD_DEBUG=bindings LD_DEBUG_OUTPUT=loader "$MPIEXEC" -n 2 ./classic
grep -qF "to $SKEIN_PREFIX/lib/libmpi_mpifh.so.40 [0]: normal symbol \`mpi_init_'" loader.*
grep -qF "to $SKEIN_PREFIX/lib/libmpi.so.40 [0]: normal symbol \`MPI_Init'" loader.*
if ldd -r "$SKEIN_PREFIX/lib/libmpi_mpifh.so.40" 2>&1 | grep 'undefined symbol'; then exit 1; fi
