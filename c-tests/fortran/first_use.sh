#!/usr/bin/env bash
# mpifort builds modules for another compiler once, also when make -j starts it many times, and never writes into the
# installation. Those without array sections, which unknown compilers get, work too.
source "$(dirname "$0")/fortran.bash"
touch start
export XDG_CACHE_HOME="$PWD/a cache"

# The compiler that the installation has modules for needs no cache.
"$mpifort" -c "$here/check.f90"
[[ ! -e $XDG_CACHE_HOME ]]

cat >unknown <<'END'
#!/bin/sh
case $* in *--version) exec echo "Unknown Fortran 1.0" ;; esac
echo "$@" >>"${0%/*}/calls"
exec gfortran "$@"
END
chmod +x unknown
export SKEIN_FC=$PWD/unknown
echo 'use mpi_f08; if (MPI_SUBARRAYS_SUPPORTED) error stop; end' >plain.f90
jobs=()
for copy in 1 2 3 4; do
    "$mpifort" plain.f90 -o plain$copy &
    jobs+=($!)
done
for job in "${jobs[@]}"; do wait "$job"; done
[[ $(grep -c ' types.f90' calls) == 1 ]]

# A program does not need the cache.
build modern
rm -r "$XDG_CACHE_HOME"
./plain4
"$MPIEXEC" -n 2 ./modern

# A failure shows the compiler's words, and leaves nothing that would pass for modules.
if SKEIN_FC="$PWD/unknown -fno-such-flag" "$mpifort" plain.f90 2>message; then exit 1; fi
grep -F fno-such-flag message
grep -F 'cannot build the Fortran modules' message
[[ -z $(find "$XDG_CACHE_HOME/skein-mpi" -mindepth 1 -type d) ]]
if SKEIN_FC=absent "$mpifort" plain.f90 2>message; then exit 1; fi
grep -F 'there is no absent' message

# With no home to write in, the cache is temporary.
unset SKEIN_FC XDG_CACHE_HOME
HOME=/dev/null TMPDIR=$PWD SKEIN_FC_SECTIONS=' Off' "$mpifort" plain.f90 -o plain
./plain
compgen -G "skein-mpi-$EUID/*/mpi_f08.mod"

[[ -z $(find "$SKEIN_PREFIX/" -newer start) ]]
