# shellcheck shell=bash
# What the scripts of this folder share.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
mpifort=$SKEIN_PREFIX/bin/mpifort
[[ -x $mpifort ]] || { echo "there is no $mpifort: build with FORTRAN=yes"; exit 1; }

# build NAME [ARGUMENT]...: compiles NAME.f90 of this folder, optimised as users' programs are.
build() { "$mpifort" -O2 -Wall -Werror -Wl,--fatal-warnings -Wno-unused-dummy-argument "$here/check.f90" "$here/$1.f90" "${@:2}" -o "$1"; }
