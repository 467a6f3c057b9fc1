#!/usr/bin/env bash
# SKEIN_CHECK finds each kind of mistake, and names the call, the ranks and the values.
set -euo pipefail

# shellcheck disable=SC2086  # TEST_CFLAGS holds several words.
"$MPICC" $TEST_CFLAGS -g -O0 "$(dirname "$0")/mistakes.c" -o mistakes
export SKEIN_CHECK=on

# expect MISTAKE STATUS PATTERN...
expect() {
    local mistake=$1 wanted=$2 status=0 pattern
    "$MPIEXEC" --timeout 30 -n 3 ./mistakes "$mistake" 2>errors || status=$?
    for pattern in "${@:3}"; do
        if [[ $status != "$wanted" ]] || ! grep -Eq "$pattern" errors; then
            echo "$mistake: status $status, and no line like '$pattern' in:"
            cat errors
            exit 1
        fi
    done
}

# differ MISTAKE WHAT ONE ANOTHER: whichever rank reports, it contrasts these two.
differ() {
    local usual="rank [01] \w+ $3" odd="rank 2 \w+ $4"
    expect "$1" 1 "check: MPI_\w+: $2 differ on MPI_COMM_WORLD: ($usual, but $odd|$odd, but $usual)$"
}

differ call calls MPI_Allreduce MPI_Barrier
differ form calls MPI_Barrier MPI_Ibarrier
differ finalize calls MPI_Finalize MPI_Bcast
differ constructor calls MPI_Comm_dup MPI_Comm_split
differ root roots 'root 0' 'root 2'
differ op operations MPI_SUM MPI_MAX
differ count 'counts or types' '1 of MPI_INT' '2 of MPI_INT'
differ type types '2 of MPI_INT' '2 of MPI_FLOAT'
differ nonblocking operations MPI_SUM MPI_MIN
differ persistent types '1 of MPI_INT' '1 of MPI_FLOAT'
differ gatherv 'counts or types' '1 of MPI_INT' 'no data'
differ scatterv types '1 of MPI_INT' '1 of MPI_FLOAT'
differ alltoallv 'counts or types' '1 of MPI_INT' '2 of MPI_INT'
expect shares 1 'MPI_Reduce_scatter: counts differ .* a share of 8 bytes, but rank . takes 4 bytes'
expect neighbor 1 'MPI_Neighbor_allgather: types differ on line: rank 2 expects 1 of MPI_FLOAT, but rank 1 sends 1 of MPI_INT'
expect inter 1 'MPI_Bcast: roots differ on an unnamed intercommunicator .* gave root MPI_ROOT'

expect recv 1 '^skein: rank 1 on .*: check: MPI_Recv: types differ on MPI_COMM_WORLD: rank 0 sent 3 of MPI_INT with MPI_Send and tag 7, but rank 1 receives 3 of MPI_FLOAT$'
expect mprobe 1 'MPI_Mrecv: .* 3 of MPI_INT .* receives 12 bytes of MPI_DOUBLE'
expect struct 1 'sent 12 bytes of MPI_INT, MPI_DOUBLE .* with MPI_Isend .* receives 12 bytes of MPI_DOUBLE, MPI_INT'
expect bsend 1 'sent 3 of MPI_INT with MPI_Bsend'
expect self 1 'rank 0 sent 1 of MPI_INT with MPI_Sendrecv .* rank 0 receives 1 of MPI_FLOAT'
expect posted 1 'rank 0 sent 1 of MPI_INT with MPI_Send .* rank 0 receives 1 of MPI_FLOAT'

expect changed 1 'MPI_Testany: rank 0 changed the send buffer of a pending MPI_Isend on MPI_COMM_WORLD: 12 bytes at 0x\w+ to rank 1 with tag 7$'
expect restarted 1 'MPI_Wait: rank 0 changed the send buffer of a pending MPI_Send_init'
expect freed 1 'MPI_Wait: rank 0 freed the send buffer of a pending MPI_Isend'
expect operand 1 'changed the send buffer of a pending MPI_Iallreduce'

expect overlap 1 'MPI_Sendrecv: the buffer of MPI_Sendrecv from rank . with tag 2 on MPI_COMM_WORLD overlaps that of the pending MPI_Recv_init from rank . with tag 1 on MPI_COMM_WORLD, at 0x'
"$MPIEXEC" -n 3 ./mistakes columns 2>&1 | diff /dev/null -

# Going on, the job reports each place once, however many ranks and rounds meet it. Different calls still end it.
SKEIN_CHECK_CONTINUE=on expect several 0 'operations differ' 'types differ' overlaps 'the request was made at mistakes.c'
[[ $(grep -c 'check: ' errors) == 6 && $(grep -c 'operations differ' errors) == 2 ]] || { cat errors; exit 1; }
SKEIN_CHECK_CONTINUE=on differ call calls MPI_Allreduce MPI_Barrier

expect leaks 0 'not freed on ranks 0-2: communicator "rows" from MPI_Comm_dup at mistakes.c:[0-9]+ \(leak\)$' \
    'not freed on ranks 0, 2: datatype from MPI_Type_create_struct at mistakes.c:[0-9]+ \(pair_of\), 2 times$' \
    'not freed on rank 1: group from MPI_Comm_group at ' 'not freed on rank 1: request from MPI_Irecv at mistakes.c:[0-9]+ \(leak\)$'
[[ $(wc -l <errors) == 4 ]]

# Each part that a setting turns off is silent, and the rest goes on.
SKEIN_CHECK_LEAKS=off "$MPIEXEC" -n 3 ./mistakes leaks 2>&1 | diff /dev/null -
SKEIN_CHECK_TYPES=off "$MPIEXEC" -n 3 ./mistakes recv 2>&1 | diff /dev/null -
SKEIN_CHECK_TYPES=off "$MPIEXEC" -n 3 ./mistakes type 2>&1 | diff /dev/null -
SKEIN_CHECK_COLLECTIVES=off "$MPIEXEC" -n 3 ./mistakes op 2>&1 | diff /dev/null -
SKEIN_CHECK_SENDS=off "$MPIEXEC" -n 3 ./mistakes changed 2>&1 | diff /dev/null -
SKEIN_CHECK_RECEIVES=off "$MPIEXEC" -n 3 ./mistakes overlap 2>&1 | diff /dev/null -
SKEIN_CHECK_BUFFERING=off "$MPIEXEC" -n 3 ./mistakes buffering 2>&1 | diff /dev/null -
SKEIN_CHECK_BUFFERING=off differ root roots 'root 0' 'root 2'
