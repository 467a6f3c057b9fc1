#!/usr/bin/env bash
# The example finds the right answer alone, and on even and uneven grids of ranks.
set -euo pipefail

"$MPICC" -O2 "$(dirname "$0")/../../examples/halo.c" -lm -o halo
./halo
for ranks in 4 7; do
    "$MPIEXEC" -n $ranks ./halo | grep " on $ranks ranks: .*: correct"
done
