# shellcheck shell=bash
# libfabric is asked for the interface that efa needs, and is told how large the job is, unless the user has told it.
set -euo pipefail
here=$(dirname "$0")
bash "$here/strict_fabric.bash" "$PWD/strict.so"
# shellcheck disable=SC2086
"$MPICC" $TEST_CFLAGS "$here/opening.c" "$PWD/strict.so" -o opening
export SKEIN_LIBFABRIC=$PWD/strict.so SKEIN_PRETEND_NODES=2 STRICT_FABRIC_PROVIDER='verbs;ofi_rxm'
unset FI_UNIVERSE_SIZE FI_OFI_RXM_USE_SRX FI_OFI_RXM_MSG_RX_SIZE

# tells TEXT SETTING...
tells() {
    env "${@:2}" "$MPIEXEC" --timeout 100 -n 2 ./opening >out
    grep -F "$1" out || { cat out && false; }
}
tells 'interface 1.18,' STRICT_FABRIC_MINOR=22
tells 'interface 1.15, addresses 256, universe -1, sharing -1, left 0' STRICT_FABRIC_MINOR=15
tells 'addresses 256, universe -1, sharing 1, left 0' SKEIN_NETWORK_PEERS=65
tells 'addresses 1024, universe 2000, sharing 1, left 0' SKEIN_NETWORK_PEERS=2000
tells 'addresses 1024, universe 4096, sharing -1, left 0' SKEIN_NETWORK_PEERS=65536 STRICT_FABRIC_UNSHARED=1
tells 'universe 500, sharing 0, left 2' SKEIN_NETWORK_PEERS=2000 FI_UNIVERSE_SIZE=500 FI_OFI_RXM_USE_SRX=0
