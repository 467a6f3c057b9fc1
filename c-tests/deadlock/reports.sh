#!/usr/bin/env bash
# A deadlock ends the job, with a report of who waits for whom and where. MPICH hangs.
# shellcheck source=c-tests/deadlock/common.bash
. "$(dirname "$0")/common.bash"

for launch in "$MPIEXEC" "env SKEIN_PRETEND_NODES=2 $MPIEXEC" mpiexec.mpich; do
    read -ra launcher <<< "$launch"
    ends "${launcher[@]}" -n 3 ./hangs ring
    says "in MPI_Recv at $receive" 'waits for a message from rank 2 with tag 7 on MPI_COMM_WORLD' \
        'cycle: rank 0 -> 1 -> 2 -> 0'
done

ends ./hangs ring
says 'cycle: rank 0 -> 0'

ends "$MPIEXEC" -n 2 ./hangs sends
says 'in MPI_Send' 'waits for rank 0 to receive 1048576 bytes with tag 3 on MPI_COMM_WORLD' 'cycle: rank 0 -> 1 -> 0'

ends "$MPIEXEC" -n 3 ./hangs near_misses
says 'waits for a message from rank 0 (world rank 2) with tag 7 on halo' \
    'from rank 0 (world rank 2) with tag 8 on halo differs only in its tag' \
    'from rank 1 with tag 7 on halo differs only in its source' \
    'from rank 2 with tag 7 on MPI_COMM_WORLD differs only in its communicator' \
    'has not received a message of 4 bytes from rank 1 with tag 7 on MPI_COMM_WORLD' \
    'in MPI_Finalize' 'waits for the whole job to call it, without rank 0' 'cycle: rank 0 -> 2 -> 0'

ends "$MPIEXEC" -n 2 ./hangs requests
says 'in MPI_Waitany' 'from rank 1 with any tag' 'for rank 1 to receive 4 bytes with tag 6' \
    'in MPI_Probe' 'from any rank with tag 5' 'differs only in its tag'

for settings in SKEIN_PRETEND_NODES=1 SKEIN_PRETEND_NODES=2 SKEIN_COLL_FLAT_RANKS=1; do
    ends env $settings "$MPIEXEC" -n 4 ./hangs barrier
    says 'in MPI_Barrier' 'in a collective on solver' 'in MPI_Recv'
    ends env $settings SKEIN_CMA=off "$MPIEXEC" -n 2 ./hangs window
    says 'in MPI_Win_fence' 'in MPI_Recv'
done

# A large job is summed up, also when the queues have little room for the reports.
ends env SKEIN_QUEUE_SLOTS=2 "$MPIEXEC" -n 24 ./hangs ring
says "ranks 2-23: also in MPI_Recv at $receive" '(24 ranks in all)'

# Without debug information there is an address, and fixed addresses work as well as relative ones.
"$MPICC" "${flags[@]}" -no-pie "$here/hangs.c" -o hangs
ends ./hangs ring
says "$receive"
strip hangs
ends ./hangs ring
says 'in MPI_Recv at hangs+0x'
