#!/usr/bin/env bash
# SKEIN_CHECK says nothing about correct programs, and a profiler of the program's own still sees each call.
set -euo pipefail
here=$(dirname "$0")

# shellcheck disable=SC2086  # TEST_CFLAGS holds several words.
"$MPICC" $TEST_CFLAGS -Wno-stringop-overflow "$here/correct.c" -o correct
export SKEIN_CHECK=on
"$MPIEXEC" -n 2 ./correct 2>&1 | diff /dev/null -
"$MPIEXEC" -n 5 ./correct 2>&1 | diff /dev/null -
SKEIN_CHECK_BUFFERING=off "$MPIEXEC" -n 3 ./correct 2>&1 | diff /dev/null -
SKEIN_PRETEND_NODES=2 "$MPIEXEC" -n 3 ./correct 2>&1 | diff /dev/null -

"$MPICC" -O2 "$here/../../examples/halo.c" -lm -o halo
"$MPIEXEC" -n 2 ./halo 2>errors | grep ': correct$'
diff /dev/null errors

bash "$here/../abi/profiler.sh"
