# shellcheck shell=bash
# The library's own memory is registered once, until it is freed or is in the way. Other memory is for each message.
set -euo pipefail
here=$(dirname "$0")
bash "$here/strict_fabric.bash" "$PWD/strict.so"
# shellcheck disable=SC2086
"$MPICC" $TEST_CFLAGS "$here/registrations.c" "$PWD/strict.so" -o registrations
export SKEIN_LIBFABRIC=$PWD/strict.so SKEIN_PRETEND_NODES=2 STRICT_FABRIC_PROVIDER=efa
"$MPIEXEC" --timeout 100 -n 2 ./registrations kept
SKEIN_NETWORK_KEEP_REGISTRATIONS=off "$MPIEXEC" --timeout 100 -n 2 ./registrations not
STRICT_FABRIC_PINNED=$((7 << 20)) "$MPIEXEC" --timeout 100 -n 2 ./registrations crowded
