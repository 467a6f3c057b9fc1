#!/usr/bin/env bash
# A race may show in only one job of many.
# slow: 100 jobs
# limit: 600
set -euo pipefail

"$MPICC" -O1 -pthread "$(dirname "$0")/threads.c" -o threads
for job in {1..100}; do
    "$MPIEXEC" -n 2 ./threads || { echo "job $job failed"; exit 1; }
done
