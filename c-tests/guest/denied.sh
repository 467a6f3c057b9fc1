#!/usr/bin/env bash
# A job runs without a word where CMA and membarrier are denied to all ranks or to one, and under tight limits.
# shellcheck source=c-tests/guest/common.bash
. "$(dirname "$0")/common.bash"
build workout
build deny
quietly ./deny "$MPIEXEC" -n 3 ./workout
quietly "$MPIEXEC" -n 2 ./workout : -n 1 ./deny ./workout
(ulimit -n 32 -v 2000000 && quietly "$MPIEXEC" -n 3 ./workout)
