#!/usr/bin/env bash
# Open MPI's ABI accepts the mistakes that Open MPI does, on every path of the collectives, and --check reports them.
# flavors: openmpi
set -euo pipefail
read -ra flags <<<"$TEST_CFLAGS"
"${MPICC}_openmpi" "${flags[@]}" "$(dirname "$0")/lenient.c" -o lenient

for mistake in {own_block,first_block,own_vector}:MPI_IN_PLACE 'bytes:not defined for MPI_BYTE'; do
    for path in SKEIN_COLL_SHARED_AFTER=0 SKEIN_COLL_SHARED_MEMORY=0; do
        env $path "$MPIEXEC" -n 4 ./lenient "${mistake%:*}"
    done
    if "$MPIEXEC" --check -n 4 ./lenient "${mistake%:*}" 2>message; then exit 1; fi
    grep "check: MPI_.*${mistake#*:}" message
done
for algorithm in ring direct; do
    SKEIN_COLL_FORCE=allgather=$algorithm "$MPIEXEC" -n 4 ./lenient first_block
done
"$MPIEXEC" --check-continue -n 4 ./lenient own_vector 2>message
grep -F 'check: MPI_Reduce_scatter: sendbuf and recvbuf' message
"$MPIEXEC" -n 4 ./lenient refused
