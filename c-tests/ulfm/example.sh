#!/usr/bin/env bash
# The example that loses ranks gets the same answer as when it loses none.
set -euo pipefail
read -ra flags <<< "$TEST_CFLAGS"
"$MPICC" "${flags[@]}" "$(dirname "$0")/../../examples/halo_survivor.c" -lm -o halo
"$MPIEXEC" -n 1 ./halo | grep ': correct' > expected
"$MPIEXEC" --with-ft ulfm -n 5 ./halo 3 | tee out
grep 'on 2 ranks' out
grep 'mean error' out | diff expected -
