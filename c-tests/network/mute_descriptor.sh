# shellcheck shell=bash
# No rank sleeps on the descriptor of a provider that does not signal it, and a sleeper is woken all the same.
set -euo pipefail
here=$(dirname "$0")
bash "$here/strict_fabric.bash" "$PWD/strict.so"
# shellcheck disable=SC2086
"$MPICC" $TEST_CFLAGS "$here/mute_descriptor.c" -o mute_descriptor
export SKEIN_LIBFABRIC=$PWD/strict.so SKEIN_PRETEND_NODES=2
for provider in psm2 psm3; do
    STRICT_FABRIC_PROVIDER=$provider "$MPIEXEC" --timeout 100 -n 2 ./mute_descriptor
done
