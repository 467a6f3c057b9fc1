#!/usr/bin/env bash
# Under every launcher and under none, a misspelt setting gets one warning and a bad value stops the job.
set -euo pipefail
"$MPICC" "$(dirname "$0")/size.c" -o size

check() {
    SKEIN_CAM=off "$@" 2> err
    [[ $(grep -c 'SKEIN_CAM .*did you mean SKEIN_CMA' err) == 1 ]]
    if SKEIN_CMA=perhaps "$@" 2> err; then return 1; fi
    [[ $(grep -c 'SKEIN_CMA is "perhaps"' err) == 1 ]]
}

check ./size 1
check "$MPIEXEC" -n 3 ./size 3
check mpiexec.mpich -n 3 ./size 3
check "$SKEIN_PREFIX/bin/skein" info
SKEIN_CMA=$' OFF\r' "$SKEIN_PREFIX/bin/skein" info > out
grep -E 'SKEIN_CMA +off \(from the environment\)' out
