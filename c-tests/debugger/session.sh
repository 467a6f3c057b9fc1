#!/usr/bin/env bash
# `mpiexec --debug` runs a script on every rank, merges the answers, and ends the job when the script does.
# shellcheck source=c-tests/debugger/common.bash
. "$(dirname "$0")/common.bash"

printf '%s\r\n' '# A comment.' 'define both' '  print rank' '  print x' 'end' 'break diffuse' '' run 'print x' 'ranks 9' 'ranks 1' both \
    'ranks all' continue bt messages > commands
# It ends with ranks at their crash, which is no success.
if SKEIN_DEADLOCK_DELAY=100ms SKEIN_ATTACHING=off "$MPIEXEC" --debug -x commands -n 3 ./heat < /dev/null > out 2>&1; then exit 1; fi
says '^\[0-2\] Breakpoint 1, diffuse \(\.\.\.\) at heat.c:12' '^\[0-1\] x = 3$' '^\[2\] x = nan' 'there is no rank 9' \
    '^\[1\] \$[0-9] = 1$' '^rank 2 has nan' '^\[1-2\] got SIGSEGV at heat.c:18 \(store\)' '^\[0\] running' \
    '^\[0\] in MPI_Recv$' '^\[0\] at heat.c:37 \(main\)' '^\[1-2\] called from heat.c:38 \(main\)' \
    '^\[0\] a request waits for a message from rank 1 with tag 7' '^\[0\] has not received .* from rank 1 with tag 8' \
    '^\[1-2\] nothing is pending'
if grep 'skein: ' out; then exit 1; fi

if SKEIN_GDB=no-such-gdb "$MPIEXEC" --debug -n 2 ./heat < /dev/null > out 2>&1; then exit 1; fi
says 'cannot run no-such-gdb on .*apt install gdb'
if "$MPIEXEC" --debug -x missing -n 2 ./heat < /dev/null > out 2>&1; then exit 1; fi
says 'cannot read missing'
