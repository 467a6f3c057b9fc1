#!/usr/bin/env bash
# mpifort builds modules for another compiler once, also when make -j starts it many times, in the best folder that it
# can write. Those without array sections, which unknown compilers get, work too.
source "$(dirname "$0")/fortran.bash"
umask 022
export XDG_CACHE_HOME="$PWD/a cache"
unset SKEIN_FC_CACHE

# An installation of this test's own, mostly of links.
cp -rs "$SKEIN_PREFIX" skein
cp --remove-destination "$mpifort" skein/bin/mpifort
mpifort=$PWD/skein/bin/mpifort shared=skein/share/skein-mpi/fortran/cache
rm -rf $shared

cat >disguised <<'END'
#!/bin/sh
case $* in *--version) exec echo "$IDENTITY" ;; esac
echo "$@" >>"${0%/*}/calls"
exec gfortran "$@"
END
chmod +x disguised
export SKEIN_FC=$PWD/disguised IDENTITY

# Another build of the gfortran that the installation has modules for needs no others.
IDENTITY="GNU Fortran (Elsewhere) $(gfortran -dumpversion).9.9"
"$mpifort" -c "$here/check.f90"
[[ ! -e $shared ]]

IDENTITY="Unknown Fortran 1.0"
echo 'use mpi_f08; if (MPI_SUBARRAYS_SUPPORTED) error stop; end' >plain.f90
jobs=()
for copy in 1 2 3 4; do
    "$mpifort" plain.f90 -o plain$copy &
    jobs+=($!)
done
for job in "${jobs[@]}"; do wait "$job"; done
[[ $(grep -c ' types.f90' calls) == 1 && $(stat -c %a $shared/*) == 755 && ! -e $XDG_CACHE_HOME ]]

# A program does not need the modules to run.
build modern
rm -r $shared
./plain4
"$MPIEXEC" -n 2 ./modern

# From here on not even root can write to the installation. A failure shows the compiler's words, and leaves nothing.
touch $shared
if SKEIN_FC="$SKEIN_FC -fno-such-flag" "$mpifort" plain.f90 2>message; then exit 1; fi
grep -F fno-such-flag message
grep -F 'cannot build the Fortran modules' message
rmdir "$XDG_CACHE_HOME/skein-mpi"
if SKEIN_FC=absent "$mpifort" plain.f90 2>message; then exit 1; fi
grep -F 'there is no absent' message

# With no home either, the cache is temporary.
unset SKEIN_FC XDG_CACHE_HOME
HOME=/dev/null TMPDIR=$PWD SKEIN_FC_SECTIONS=' Off' "$mpifort" plain.f90 -o plain
./plain
compgen -G "skein-mpi-$EUID/*/mpi_f08.mod"
