#!/usr/bin/env bash
# The routines and the special variables are found, whatever a compiler's flags append to external names.
source "$(dirname "$0")/fortran.bash"
for flag in -fno-underscoring -fsecond-underscore; do
    for program in special modern; do
        build $program -O0 -w $flag
        "$MPIEXEC" -n 2 ./$program
    done
done
