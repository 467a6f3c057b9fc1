#!/usr/bin/env bash
# A Fortran program that was built with Open MPI's header and libraries runs on ours, whose header has the same values.
# slow: installs Open MPI
# flavors: openmpi
# limit: 900
# unserved: it reads the loader's log by itself
source "$(dirname "$0")/fortran.bash"
openmpi=$("$here/../../bench/install-peers" openmpi)

gfortran -O2 -w -fallow-argument-mismatch -I"$openmpi/include" "$here/check.f90" "$here/classic.f90" \
    -L"$openmpi/lib" -Wl,-rpath,"$openmpi/lib" -lmpi_mpifh -lmpi -o classic
LD_DEBUG=bindings LD_DEBUG_OUTPUT=loader "$MPIEXEC" -n 2 ./classic
grep -qF "to $SKEIN_PREFIX/lib/libmpi_mpifh.so.40 [0]: normal symbol \`mpi_init_'" loader.*
grep -qF "to $SKEIN_PREFIX/lib/libmpi.so.40 [0]: normal symbol \`MPI_Init'" loader.*

# values HEADER...: the integer constants, as NAME VALUE.
values() { cat "$@" | tr -d ' ' | sed -nE 's/^parameter\((O?MPIX?_\w+)=(-?[0-9]+)\)$/\1 \2/Ip' | sort; }
export LC_ALL=C
values "$openmpi"/include/mpif-*.h "$openmpi"/include/openmpi/mpiext/*_mpifh.h >theirs
values "$SKEIN_PREFIX"/include/skein-openmpi/mpif.h >ours
(($(join theirs ours | wc -l) > 250))
join theirs ours | awk '$2 != $3' | diff /dev/null -
