#!/usr/bin/env bash
# The module file finds a moved installation, also through a link in a site's own tree, and unloading undoes it.
# slow: it needs Environment Modules
# unserved: it checks by itself that another installation serves
# shellcheck source=c-tests/packages/common.bash
. "$(dirname "$0")/common.bash"
module() { eval "$(tclsh /usr/lib/*/modulecmd.tcl bash "$@")"; }
cp -a "$SKEIN_PREFIX" 'any place'
mkdir -p site/skein-mpi
ln -s "$here/any place"/share/modulefiles/skein-mpi/* site/skein-mpi
before=$PATH

for tree in "$here/any place/share/modulefiles" "$here/site"; do
    export MODULEPATH=$tree
    module load skein-mpi
    mpicc "$hello" -o hello
    mpiexec -n 2 ./hello | diff - <(echo "2 ranks on $here/any place/lib/libmpi.so.12")
    [[ $MPI_HOME == "$here/any place" && $(pkg-config --variable=pcfiledir mpi) == *'place/lib/pkgconfig' ]]
    module unload skein-mpi
    [[ $PATH == "$before" && -z ${MPI_HOME:-} ]]
done
