# shellcheck shell=bash
# The transport honours the demands of real fabrics, and restores the order of shuffled arrivals.
set -euo pipefail
here=$(dirname "$0")
bash "$here/strict_fabric.bash" "$PWD/strict.so"

# The layer does catch each breach.
# shellcheck disable=SC2086
cc $TEST_CFLAGS "$here/breaches.c" "$PWD/strict.so" -o breaches
timeout 60 ./breaches
for rule in FI_MR_LOCAL FI_MR_VIRT_ADDR FI_MR_PROV_KEY FI_MR_ENDPOINT FI_CONTEXT2; do
    if (ulimit -c 0 && timeout 60 ./breaches $rule) 2>complaint; then exit 1; fi
    grep '^strict fabric: ' complaint
done

# shellcheck disable=SC2086
"$MPICC" $TEST_CFLAGS "$here/transfers.c" -o transfers
export SKEIN_LIBFABRIC=$PWD/strict.so SKEIN_PRETEND_NODES=3
STRICT_FABRIC_SHUFFLE=1 "$MPIEXEC" --timeout 100 -n 3 ./transfers shuffled
STRICT_FABRIC_BARE=1 STRICT_FABRIC_SHUFFLE=2 "$MPIEXEC" --timeout 100 -n 2 ./transfers shuffled
