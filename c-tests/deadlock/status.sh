#!/usr/bin/env bash
# `skein status` shows what a running job waits for, under any launcher, to its own user only.
# shellcheck source=c-tests/deadlock/common.bash
. "$(dirname "$0")/common.bash"
export SKEIN_DEADLOCK=off

# shows TEXT: waits until the status of the job has it.
shows() {
    until "$SKEIN_PREFIX/bin/skein" status "$job" > out 2>&1 && grep -qF -- "$1" out; do kill -0 "$job" && sleep 0.05; done
}

for launcher in "$MPIEXEC" mpiexec.mpich; do
    start "$launcher" -n 3 ./hangs ring
    shows 'cycle: rank 0 -> 1 -> 2 -> 0'
    says 'hangs: 3 ranks on' "in MPI_Recv at $receive" 'waits for a message from rank 0 with tag 7 on MPI_COMM_WORLD'
    pid=$(sed -n 's/^  rank 1 (pid \([0-9]*\) .*/\1/p' out)
    [[ /proc/$pid/exe -ef hangs ]]
    kill -STOP "$pid"
    shows ', stopped'
    kill -CONT "$pid"
    finish
done

while "$SKEIN_PREFIX/bin/skein" status $$ > out 2>&1; do sleep 0.05; done
says "no job of yours runs on this host under process $$"
