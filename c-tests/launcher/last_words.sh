#!/usr/bin/env bash
# When a rank fails, the job ends with its status, and what any rank printed arrives without fflush.
set -euo pipefail
ulimit -c 0
"$MPICC" "$(dirname "$0")/faults.c" -o faults

for case in abort:42 crash:139 exit:1; do
    status=0
    "$MPIEXEC" -n 4 ./faults "${case%:*}" > out 2> err || status=$?
    cat out err
    [[ $status == "${case#*:}" ]]
    grep -q '^skein: rank 2 ' err
    [[ $case == abort:* ]] || grep -q '^skein: rank 2 .* after MPI_Barrier$' err
    for rank in 0 1 2 3; do
        grep -q "line of $rank" out
        grep -q "unfinished of $rank" out
    done
done
