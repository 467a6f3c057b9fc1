# What the scripts of this folder share.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
read -ra flags <<< "$TEST_CFLAGS"

# build NAME [FLAG...]
build() { "$MPICC" "${flags[@]}" "${@:2}" "$here/$1.c" -lm -o "$1"; }

# quietly COMMAND...: it succeeds, and prints nothing.
quietly() {
    if ! "$@" > out 2>&1 || [[ -s out ]]; then echo "$*" && cat out && false; fi
}
