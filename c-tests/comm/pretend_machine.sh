#!/usr/bin/env bash
# Splits follow a pretend machine under any launcher. hwloc is loaded once on a host, and only if it is needed.
set -euo pipefail
read -ra flags <<<"$TEST_CFLAGS"
"$MPICC" "${flags[@]}" "$(dirname "$0")/pretend_machine.c" -o split

# A library that notes each loading, and leaves all else to hwloc.
cat >noting.c <<C
#include <stdlib.h>
__attribute__((constructor)) static void note(void) { system("echo >>'$PWD/loads'"); }
C
cc -w -shared -fPIC noting.c -Wl,--no-as-needed -l:libhwloc.so.15 -o noting.so
export SKEIN_HWLOC=$PWD/noting.so SKEIN_TIMEOUT=100 MPIEXEC_TIMEOUT=100
loads() {
    : >loads
    "${@:2}"
    [[ $(wc -l <loads) == "$1" ]]
}

(($(getconf _NPROCESSORS_ONLN) > 16)) || loads 0 "$MPIEXEC" -n 2 ./split
loads 1 "$MPIEXEC" -n 3 -bind-to none ./split Machine=3
SKEIN_HWLOC=absent.so "$MPIEXEC" -n 1 -bind-to core ./split Machine=1 Package=0 Core=1

export HWLOC_SYNTHETIC="pack:2 numa:2 l3:2 core:2 pu:2"
for launcher in "$MPIEXEC" mpiexec.mpich; do
    loads 1 "$launcher" -n 4 ./split Package=2 NUMANode=1 L3Cache=0 unguided:Package=2
    loads 1 "$launcher" -n 8 ./split Package=4 NUMANode=2 L3Cache=1 Core=0
    loads 1 "$launcher" -n 16 ./split Package=8 NUMANode=4 L3Cache=2 L2Cache=0 Core=1 PU=0
done
"$MPIEXEC" -n 4 -bind-to core ./split Package=4 unguided:L3Cache=2
"$MPIEXEC" --map-by ppr:2:socket:PE=2 ./split NUMANode=2 L3Cache=1
"$MPIEXEC" -n 2 -bind-to none ./split Machine=2 Package=0
