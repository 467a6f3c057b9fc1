#!/usr/bin/env bash
# The death of a parent or a child ends both. Each pipe closes only when all processes have gone.
set -euo pipefail
"$MPICC" "$(dirname "$0")/one_dies.c" -o one_dies

for launcher in "$MPIEXEC" env; do
    if "$launcher" ./one_dies child 2>&1 | cat > out; then exit 1; fi
    grep 'rank 0 of spawned job 1 .*SIGKILL' out
    if "$launcher" ./one_dies parent 2>&1 | cat > out; then exit 1; fi
    grep 'skein: rank 0 on ' out
done
