#!/usr/bin/env bash
# Ranks that cannot see into each other's /proc, as in separate containers, still share memory.
# slow: it needs the right to make namespaces
set -euo pipefail
"$MPICC" "$(dirname "$0")/namespaces.c" -o namespaces

"$MPIEXEC" -n 3 unshare --map-root-user ./namespaces
"$MPIEXEC" -n 3 unshare --map-root-user --pid --fork --mount-proc ./namespaces
"$MPIEXEC" -n 2 ./namespaces : unshare --map-root-user ./namespaces
