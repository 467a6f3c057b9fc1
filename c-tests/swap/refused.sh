#!/usr/bin/env bash
# A program that we cannot serve stops at start-up with a message that names both files.
# unserved: its programs are refused before their first call
set -euo pipefail
# shellcheck source=vendor.bash
source "$(dirname "$0")/vendor.bash"

# An ABI that we lack, and a library that a wheel has renamed.
for soname in libmpi.so.20 libmpi-0123abcd.so.40; do
    vendor $soname
    link_to $soname program "$hello"
    refused "$MPIEXEC" -n 2 ./program
    grep -F "./program needs $PWD/vendor/$soname, another MPI library, which Skein MPI in $SKEIN_PREFIX/lib/" message
    refused "$SKEIN_PREFIX/bin/skein" which ./program
    grep -F "program needs $PWD/vendor/$soname" message
done
refused "$MPIEXEC" -n 2 python3 -c 'import ctypes; ctypes.CDLL("libmpi.so.12"); ctypes.CDLL("vendor/libmpi.so.20")'
grep -F "vendor/libmpi.so.20, another MPI library" message

# A symbol that we lack, although the program would never call it. A weak one is no obstacle.
vendor libmpi.so.12 MPIX_Novelty
echo 'int MPIX_Novelty(void) WEAK; int unused(void) { return MPIX_Novelty(); }' >novelty.c
for binding in lazy now; do
    link_to libmpi.so.12 program -DWEAK= "-Wl,-z,$binding" "$hello" novelty.c
    refused "$MPIEXEC" -n 2 ./program
    grep -F "./program needs the symbol MPIX_Novelty, which $SKEIN_PREFIX/lib/libmpi.so.12 does not have" message
done
link_to libmpi.so.12 module.so -DWEAK= -shared -fPIC novelty.c
refused "$MPIEXEC" -n 2 python3 -c 'import ctypes; ctypes.CDLL("./module.so")'
grep -F "./module.so needs the symbol MPIX_Novelty" message
link_to libmpi.so.12 program '-DWEAK=__attribute__((weak))' "$hello" novelty.c
runs_on libmpi.so.12 ./program

# Without the swap, a vendor's library that ours shadows is fine, and a second copy of ours is not.
export SKEIN_SWAP=off
vendor libmpich.so.12
link_to libmpich.so.12 program "$hello"
preload=(env "LD_PRELOAD=$SKEIN_PREFIX/lib/libmpi.so.12")
runs_on libmpi.so.12 "${preload[@]}" ./program
cp "$SKEIN_PREFIX/lib/libmpi.so.12" vendor/libmpich.so.12
refused "$MPIEXEC" -n 2 "${preload[@]}" ./program
grep -F "$SKEIN_PREFIX/lib/libmpi.so.12 and $PWD/vendor/libmpich.so.12 are two copies of Skein MPI" message
