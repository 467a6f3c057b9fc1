# What the scripts of this folder share. A job's output goes to `out`.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
ulimit -Sc 0

build() {
    read -ra flags <<< "$TEST_CFLAGS"
    "$MPICC" "${flags[@]}" -g -O0 -pthread "$here/failing.c" -o failing
}

# at COMMENT: the line of failing.c that has it.
at() { echo "failing.c:$(grep -n "/\* $1 \*/" "$here/failing.c" | cut -d: -f1)"; }

# says TEXT...: `out` has each of them on exactly one line.
says() {
    for text; do
        [[ $(grep -cF -- "$text" out) == 1 ]] || { cat out && echo "this does not say once: $text" && return 1; }
    done
}

# ends STATUS COMMAND...
ends() {
    local status=0
    "${@:2}" > out 2>&1 || status=$?
    [[ $status == "$1" ]] || { cat out && echo "the status is $status, not $1" && return 1; }
}

# shows TEXT...: waits until the status of $job has them all.
shows() {
    until "$SKEIN_PREFIX/bin/skein" status "${job:?}" > out 2>&1 && says "$@" > /dev/null; do kill -0 "$job" && sleep 0.1; done
}
