# What the tests of build tools share. The machine has Debian's MPICH too, so a tool must prefer the MPI in PATH.
set -euo pipefail
unset LD_LIBRARY_PATH MAKEFLAGS FC
[[ -x /usr/bin/mpicc.mpich ]]
folder=$(dirname "${BASH_SOURCE[0]}")
cp -r "$folder/project" "$folder/../check.h" "$folder/../install/hello.c" .
mv check.h hello.c project
unset MPICC MPIEXEC CPATH

# use NAME: puts a copy of the installation first in PATH.
use() {
    prefix=$(pwd -P)/$1
    cp -a "$SKEIN_PREFIX" "$prefix"
    PATH=$prefix/bin:$PATH
}

# runs_on_ours PROGRAM...: with the swap off, so that only what the tool linked counts.
runs_on_ours() {
    local program
    for program; do
        [[ $(ldd "$program" | sed -n 's/.*libmpi.so.12 => \(.*\) (.*/\1/p') -ef $prefix/lib/libmpi.so.12 ]]
        SKEIN_SWAP=off mpiexec -n 3 "$program" | grep -F -e "3 ranks on $prefix/lib/libmpi.so.12" -e 'Skein MPI' | grep '^3 ranks'
    done
}
