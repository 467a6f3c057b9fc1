#!/usr/bin/env bash
# However a session of `mpiexec --debug` ends, the launcher does too, with the job's status.
# shellcheck source=c-tests/debugger/common.bash
. "$(dirname "$0")/common.bash"
"$MPICC" -g "$(dirname "$0")/../places/failing.c" -pthread -o failing

# Its ranks ignore SIGTERM.
export SKEIN_GRACE=100ms

# debugs STATUS WAY COMMAND...
debugs() {
    local status=0
    printf '%s\n' "${@:3}" | "$MPIEXEC" --debug -n 1 ./failing "$2" : -n 1 ./failing none > out 2>&1 || status=$?
    [[ $status == "$1" ]] || { cat out && echo "the status is $status, not $1" && return 1; }
}

# A failure stops its rank first, and its end then leaves the other.
debugs 3 mpi_abort run continue 'print rank'
says '^\[0\] failed in MPI_Abort at failing.c' '^\[0\] exited with status 3' '^\[1\] rank = 1'
debugs 139 null 'break fail' detach
says 'rank 0 got SIGSEGV'

# gdb does not notice when a rank that it has stopped is killed.
mkfifo input
"$MPIEXEC" --debug -n 1 ./heat 0<> input > out 2>&1 &
job=$!
until grep -q stopped out; do kill -0 $job && sleep 0.1; done
kill $job
if wait $job; then exit 1; fi
