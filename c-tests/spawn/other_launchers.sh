#!/usr/bin/env bash
# Spawning and names work in a program that was started alone, and under MPICH's launcher.
set -euo pipefail
for program in spawn refused names; do "$MPICC" "$(dirname "$0")/$program.c" -o $program; done

[[ $(./spawn | grep -c '^done$') == 6 ]]
./refused
./names
[[ $(mpiexec.mpich -n 2 ./spawn | grep -o 'done' | wc -l) == 7 ]]
mpiexec.mpich -n 2 ./refused foreign
mpiexec.mpich -n 2 ./names

if SKEIN_MPIEXEC=/no/such/mpiexec ./spawn 2> err; then exit 1; fi
grep '/no/such/mpiexec.*MPI_ERR_SPAWN' err
