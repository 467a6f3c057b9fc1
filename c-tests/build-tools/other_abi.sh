#!/usr/bin/env bash
# A program that is linked to a library for Open MPI is told, by the linker and at its start, of the switch that helps.
# flavors: openmpi
# unserved: one of its jobs loads a vendor's library
set -euo pipefail
# shellcheck source=c-tests/swap/vendor.bash
source "$(dirname "$0")/../swap/vendor.bash"

vendor libmpi.so.40
link_to libmpi.so.40 libparallel.so -shared -fPIC -Dmain=unused "$hello"
library=("-Wl,--no-as-needed,-rpath,$PWD" libparallel.so)

"$MPICC" "$hello" "${library[@]}" -o program 2>message
grep -F SKEIN_ABI=openmpi message
for swap in on off; do
    SKEIN_SWAP=$swap refused "$MPIEXEC" -n 2 ./program
    grep "libparallel.so is built for Open MPI's ABI, so .* mpicc_openmpi .* SKEIN_ABI=openmpi" message
done

export SKEIN_ABI=$'OpenMPI \r'
"$MPICC" "$hello" "${library[@]}" -o program 2>message
[[ ! -s message ]]
unset SKEIN_ABI
runs_on libmpi.so.40 ./program

for wrapper in mpicc mpicxx mpifort; do
    diff <(SKEIN_ABI=openmpi "$SKEIN_PREFIX/bin/$wrapper" -show) <(SKEIN_ABI=mpich "$SKEIN_PREFIX/bin/${wrapper}_openmpi" -show)
done
SKEIN_ABI=lam refused "$MPICC" -show
grep -F "SKEIN_ABI is 'lam'" message
