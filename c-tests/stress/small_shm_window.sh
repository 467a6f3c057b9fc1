#!/usr/bin/env bash
# A shared window may be larger than /dev/shm, which containers keep at 64 MiB. MPICH dies of SIGBUS here.
# slow: it needs the right to make a mount namespace
set -euo pipefail

"$MPICC" "$(dirname "$0")/small_shm_window.c" -o program
namespaces=(--mount)
[[ $EUID == 0 ]] || namespaces+=(--map-root-user)
unshare "${namespaces[@]}" sh -c 'mount -t tmpfs -o size=64m tmpfs /dev/shm && exec "$@"' - "$MPIEXEC" -n 2 ./program
