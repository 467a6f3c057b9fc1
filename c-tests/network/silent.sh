# shellcheck shell=bash
# A rank that no longer answers ends the job and is named. One that computes for longer than the limit does not, and
# its peer sleeps meanwhile.
set -euo pipefail
# shellcheck disable=SC2086
"$MPICC" $TEST_CFLAGS "$(dirname "$0")/silent.c" -o silent
export SKEIN_PRETEND_NODES=2 SKEIN_NETWORK_TIMEOUT=1.5s FI_PROVIDER=tcp
"$MPIEXEC" --timeout 100 -n 2 ./silent compute
if "$MPIEXEC" --timeout 100 -n 2 ./silent stop 2>err; then exit 1; fi
grep "rank 0 .*lost rank 1 on $(uname -n).* has not answered for 1.5s.*SKEIN_NETWORK_TIMEOUT" err
