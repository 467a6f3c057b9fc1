#!/usr/bin/env bash
# flang gets all three bindings, with array sections and without.
# slow: it needs flang
# limit: 600
source "$(dirname "$0")/fortran.bash"
export SKEIN_FC=flang-new-19 SKEIN_FC_CACHE=$PWD/cache

# run NAME [OBJECT]: flang takes no warning flags of gfortran's.
run() {
    "$mpifort" "$here/check.f90" "$here/$1.f90" "${@:2}" -o "$1"
    "$MPIEXEC" -n 2 "./$1"
}

"$MPICC" -c "$here/requests.c"
run classic
run special
run other_modules
run modern
run sections requests.o
SKEIN_FC_SECTIONS=off run modern
