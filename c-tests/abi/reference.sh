#!/usr/bin/env bash
# The recorded constants are really MPICH 5.0.2's, and our functions have the types that its header gives them.
# slow: it installs MPICH from conda-forge
# limit: 900
set -euo pipefail
here=$(dirname "$0")
# shellcheck source=layout.bash
source "$here/layout.bash"

mpich=$("$here/../../bench/install-peers" mpich)
print_layout "$mpich" >theirs
diff "$here/mpich-5.0.2.txt" theirs

# A second declaration with another type is an error. MPICHCONF_H_INCLUDED hides the c2f macros.
cc -fsyntax-only -DMPICHCONF_H_INCLUDED "-I$mpich/include" -include mpi.h -x c - <<EOF
#undef MPI_PROTO_H_INCLUDED
#include "$SKEIN_PREFIX/include/mpi_proto.h"
EOF
