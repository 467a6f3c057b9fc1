# shellcheck shell=bash
# libfabric 2 has tcp without the layer rxm, which is a third quicker. It is chosen, and all protocols work on it.
# slow: it installs MPICH 5.0.2, for its libfabric
set -euo pipefail
here=$(dirname "$0")
"$MPICC" "$here/transfers.c" -o transfers
SKEIN_LIBFABRIC=$("$here/../../bench/install-peers" mpich)/lib/libfabric.so.1
export SKEIN_LIBFABRIC SKEIN_PRETEND_NODES=2 SKEIN_NETWORK_REPORT=on
FI_PROVIDER=tcp "$MPIEXEC" --timeout 100 -n 2 ./transfers 2>err || { cat err && false; }
grep 'the network is tcp on lo' err
