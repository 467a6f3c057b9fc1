#!/usr/bin/env bash
# mpifort_openmpi has all three bindings on Open MPI's ABI.
# flavors: openmpi
source "$(dirname "$0")/fortran.bash"
mpifort+=_openmpi
"${MPICC}_openmpi" -c "$here/requests.c"
for program in classic special modern sections; do
    build $program -O0 -w requests.o
    "$SKEIN_PREFIX/bin/skein" which ./$program | grep -Fx 'ABI: Open MPI'
    "$MPIEXEC" -n 2 ./$program
done
if ldd -r "$SKEIN_PREFIX/lib/libmpi_mpifh.so.40" 2>&1 | grep 'undefined symbol'; then exit 1; fi
