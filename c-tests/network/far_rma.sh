# shellcheck shell=bash
# Puts and gets go by the NIC where that needs no help from the target, keep the rules of real fabrics, and are not
# overtaken by the end of their epoch. A window that cannot be registered is reached by messages.
set -euo pipefail
here=$(dirname "$0")
bash "$here/strict_fabric.bash" "$PWD/strict.so"
# shellcheck disable=SC2086
"$MPICC" $TEST_CFLAGS "$here/../rma/nic.c" -o nic
# shellcheck disable=SC2086
"$MPICC" $TEST_CFLAGS "$here/far_rma.c" "$PWD/strict.so" -o far_rma
export SKEIN_LIBFABRIC=$PWD/strict.so SKEIN_PRETEND_NODES=3 STRICT_FABRIC_PROVIDER='verbs;ofi_rxm'
STRICT_FABRIC_LATE=1 STRICT_FABRIC_SHUFFLE=1 "$MPIEXEC" --timeout 100 -n 3 ./nic
STRICT_FABRIC_PROVIDER=cxi STRICT_FABRIC_BARE=1 "$MPIEXEC" --timeout 100 -n 3 ./nic
SKEIN_RMA_NIC=off "$MPIEXEC" --timeout 100 -n 3 ./nic unused
# There is room for 96 frames of 16 KiB, and little more.
STRICT_FABRIC_PINNED=$((1600 << 10)) "$MPIEXEC" --timeout 100 -n 3 ./nic unused

export SKEIN_PRETEND_NODES=2 SKEIN_DEADLOCK_DELAY=100s
"$MPIEXEC" --timeout 100 -n 2 ./far_rma
if SKEIN_NETWORK_TIMEOUT=2s "$MPIEXEC" --timeout 60 -n 2 ./far_rma endless_read 2>err; then exit 1; fi
grep 'rank 0 .*lost rank 1 .*a put or get on its window has stood still for 2s' err || { cat err && false; }
