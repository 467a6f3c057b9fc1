#!/usr/bin/env bash
# A Fortran program survives a death.
source "$(dirname "$0")/fortran.bash"
build survivors
"$MPIEXEC" --with-ft ulfm -n 3 ./survivors | tee out
[[ $(grep -c survived out) == 2 ]]
