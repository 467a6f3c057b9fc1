# shellcheck shell=bash
# A child that stops right after MPI_Comm_disconnect is not missed, though its provider was still connecting by then.
set -euo pipefail
here=$(dirname "$0")
bash "$here/strict_fabric.bash" "$PWD/strict.so"
# shellcheck disable=SC2086
"$MPICC" $TEST_CFLAGS "$here/departed.c" -o departed
export SKEIN_LIBFABRIC=$PWD/strict.so SKEIN_PRETEND_NODES=2 SKEIN_NETWORK_TIMEOUT=3s STRICT_FABRIC_CONNECTING=300
"$MPIEXEC" --timeout 100 -n 2 ./departed disconnected
