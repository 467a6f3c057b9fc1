#!/usr/bin/env bash
# A correct program is clean under valgrind, also where it reads what another process wrote into its memory.
# slow: valgrind runs programs tens of times slower
# limit: 300
# shellcheck source=c-tests/guest/common.bash
. "$(dirname "$0")/common.bash"
build workout
build readable
valgrind=(valgrind --quiet --error-exitcode=9 --leak-check=full)
quietly "$MPIEXEC" -n 3 "${valgrind[@]}" ./workout
quietly "$MPIEXEC" -n 2 "${valgrind[@]}" ./readable large
quietly env SKEIN_PRETEND_NODES=2 "$MPIEXEC" -n 2 "${valgrind[@]}" ./workout
