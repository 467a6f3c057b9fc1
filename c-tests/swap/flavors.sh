#!/usr/bin/env bash
# A program gets the flavor that it was linked for, and is stopped if it has loaded another.
# flavors: standard openmpi
set -euo pipefail
# shellcheck source=vendor.bash
source "$(dirname "$0")/vendor.bash"

for flavor in 'libmpi_abi.so.1:MPI 5 standard' 'libmpi.so.40:Open MPI'; do
    soname=${flavor%:*}
    vendor "$soname"
    # The executable has its own copies of Open MPI's objects in the first case, and not in the second.
    for code in -no-pie -fPIC; do
        link_to "$soname" program $code "$hello"
        runs_on "$soname" ./program
    done
    "$SKEIN_PREFIX/bin/skein" which ./program | grep -Fx "ABI: ${flavor#*:}"

    preload=(env "LD_PRELOAD=$SKEIN_PREFIX/lib/libmpi.so.12")
    refused "$MPIEXEC" -n 2 "${preload[@]}" ./program
    grep -F "$SKEIN_PREFIX/lib/libmpi.so.12 and $SKEIN_PREFIX/lib/$soname are MPI libraries with different ABIs" message
    refused mpiexec.mpich -outfile-pattern /dev/null -n 2 "${preload[@]}" ./program
    grep -F "$SKEIN_PREFIX/lib/libmpi.so.12 and $PWD/vendor/$soname are MPI libraries with different ABIs" message
done
