#!/usr/bin/env bash
# Addresses come in bulk: up to 128 in a request under our launcher, and 8 under MPICH's.
set -euo pipefail
here=$(dirname "$0")
"$MPICC" -I"$here/.." "$here/addresses.c" -o addresses

for ranks in 8 16 32; do
    mpiexec.mpich -n $ranks ./addresses $((ranks / 8))
done

# The agent of the second host runs on this one.
export SKEIN_SSH="sh -c 'exec sh -c \"exec \$*\"'" SKEIN_LAUNCHER_ADDRESS=127.0.0.1
for ranks in 4 8 16; do
    "$MPIEXEC" -hosts localhost,other -ppn $((ranks / 2)) -n $ranks ./addresses 1
done
