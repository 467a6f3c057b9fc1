# shellcheck shell=bash
# Sourced by the tests that compare headers.

# print_layout PREFIX: what layout.c prints under the header of that installation, for every constant in it.
print_layout() {
    # Macros without parameters, and the names in enumerations, but for MPICH's numbering of its functions.
    cc -E -dD -P -x c "$1/include/mpi.h" "-I$1/include" |
        sed -nE '/_FMT_/d; /^enum QMPI/,/^}/d
            s/^#define (MPIX?_[A-Z0-9_]+) +[^ ].*/CONSTANT(\1)/p
            s/^ +(MPIX?_[A-Z0-9_]+)( *=.*|,)?$/CONSTANT(\1)/p' | LC_ALL=C sort -u >constants.inc
    cc -I. "-I$1/include" "${BASH_SOURCE[0]%/*}/layout.c" "-L$1/lib" "-Wl,-rpath,$1/lib" -lmpi -o layout
    ./layout
}
