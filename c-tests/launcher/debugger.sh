#!/usr/bin/env bash
# Ranks run under gdb, all of them or one, and a crash there still ends the job.
set -euo pipefail
"$MPICC" "$(dirname "$0")/size.c" -o size
"$MPICC" -g "$(dirname "$0")/faults.c" -o faults
gdb=(gdb -nx -batch -iex 'set debuginfod enabled off' -iex 'set auto-solib-add off' -return-child-result -ex run)

"$MPIEXEC" -n 2 "${gdb[@]}" --args ./size 2
if "$MPIEXEC" -n 2 ./faults crash : "${gdb[@]}" -ex backtrace --args ./faults crash > out 2> err; then exit 1; fi
cat out err
grep -q 'Program received signal SIGSEGV' out
grep -q '^skein: rank 2 .* after MPI_Barrier$' err
