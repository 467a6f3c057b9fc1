#!/usr/bin/env bash
# What mpiexec says and returns when ranks die, on one host and on several.
set -euo pipefail
read -ra flags <<< "$TEST_CFLAGS"
"$MPICC" "${flags[@]}" "$(dirname "$0")/endings.c" -o endings
ulimit -c 0

# gives STATUS ARGUMENT...
gives() {
    local status=0
    "$MPIEXEC" "${@:2}" > out 2>&1 || status=$?
    [[ $status == "$1" ]] || { cat out && echo "${*:2}: status $status, not $1" && return 1; }
}

says() { grep -qE -- "$1" out || { cat out && echo "this does not say: $1" && return 1; }; }

gives 137 -n 3 ./endings kill finalize
gives 137 --with-ft no -n 3 ./endings kill finalize
gives 2 --with-ft perhaps -n 3 ./endings kill finalize
gives 0 --with-ft ulfm -n 3 ./endings kill finalize
says 'rank 0 on .* was killed by SIGKILL .*; the job goes on without it'
says 'rank 2 has finalised'
gives 0 -disable-auto-cleanup -n 3 ./endings exit finalize
says 'rank 0 on .* exited with status 3'

export SKEIN_FAULT_TOLERANCE=on
gives 0 -n 3 ./endings crash finalize
says 'killed by SIGSEGV'
gives 0 -n 2 ./endings kill spawn
gives 3 -n 3 ./endings exit kill
gives 3 -n 1 sh -c './endings exit kill || { sleep 0.3 && exit 3; }' : -n 2 ./endings exit kill
gives 4 -n 3 ./endings kill fail_late
gives 5 -n 3 ./endings abort finalize
gives 5 -n 3 ./endings kill abort
"$MPIEXEC" -n 3 ./endings kill fatal > out 2>&1 && exit 1
says 'MPI_Barrier: rank 0 of MPI_COMM_WORLD has died'
gives 1 -n 1 ./endings finalize : -n 1 true
gives 0 --check --profile -n 3 ./endings kill finalize

# A wrapper takes its program along, and one that outlives it holds nobody up.
gives 0 -n 1 sh -c './endings kill_wrapper; true' : -n 2 ./endings - finalize
gives 0 -n 1 sh -c './endings kill; until [ -e over ]; do sleep 0.1; done' : -n 1 sh -c './endings - finalize; touch over'
says 'rank 1 has finalised'

SKEIN_DEADLOCK_DELAY=50ms gives 1 -n 3 ./endings kill deadlock
says 'cycle: rank 1 -> 2 -> 1'
says 'Dead ranks: 0\.'

gives 0 -launcher fork -hosts one,two,three -n 3 ./endings kill finalize
says 'rank 0 on one .* the job goes on without it'
