#!/usr/bin/env bash
# A correct program is clean under AddressSanitizer and LeakSanitizer.
# shellcheck source=c-tests/guest/common.bash
. "$(dirname "$0")/common.bash"
build workout -fsanitize=address
export ASAN_OPTIONS=detect_leaks=1
quietly "$MPIEXEC" -n 3 ./workout
quietly env SKEIN_PRETEND_NODES=2 "$MPIEXEC" -n 3 ./workout
