#!/usr/bin/env bash
# A job that reaches its time limit first shows what each rank is doing, on every host.
set -euo pipefail
"$MPICC" -g "$(dirname "$0")/waiting.c" -o waiting
# The other host is this machine under another name.
export SKEIN_SSH="sh -c 'eval \"\$*\"'" SKEIN_LAUNCHER_ADDRESS=127.0.0.1

# On a busy machine the limit may come before the ranks are in place.
for limit in 1 4 16; do
    status=0
    "$MPIEXEC" -hosts localhost,other --timeout $limit ./waiting 2> err || status=$?
    cat err
    [[ $status == 124 ]]
    if grep -q 'rank 0 .*MPI_Recv' err && grep -q 'rank 1 .*after MPI_Comm_rank' err; then exit 0; fi
done
exit 1
