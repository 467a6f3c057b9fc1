# shellcheck shell=bash
# Sourced by the tests that compare headers.

# print_layout PREFIX SONAME [FLAG...]: what layout.c prints under that installation's header, for every constant in it.
print_layout() {
    local prefix=$1 soname=$2 flags=("-I$1/include" "${@:3}")
    # Macros without parameters, and the names in enumerations, but for MPICH's numbering of its functions.
    cc -E -dD -P -x c "${flags[@]}" "$prefix/include/mpi.h" |
        sed -nE '/_FMT_|REMOVED_IN| "|define MPI_ABI /d; /^enum QMPI/,/^}/d
            s/^#define ((MPIX?|OMPI_COMM_TYPE)_[A-Z0-9_]+) +[^ ].*/CONSTANT(\1)/p
            s/^ +((MPIX?|OMPI_COMM_TYPE)_[A-Z0-9_]+)( *=.*|,)?$/CONSTANT(\1)/p' | LC_ALL=C sort -u >constants.inc
    cc -I. "${flags[@]}" -fPIC "${BASH_SOURCE[0]%/*}/layout.c" "$prefix/lib/$soname" "-Wl,-rpath,$prefix/lib" -o layout
    ./layout
}

# print_objects LIBRARY: the name and size of each object that it exports.
print_objects() {
    nm --dynamic --defined-only --format=posix --radix=d "$1" | awk '$2 ~ /[BDRV]/ { print $1, $4 + 0 }' | LC_ALL=C sort
}
