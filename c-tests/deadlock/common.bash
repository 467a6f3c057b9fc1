# What the scripts of this folder share. They look at jobs of hangs.c, whose output goes to `out`.
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
read -ra flags <<< "$TEST_CFLAGS"
"$MPICC" "${flags[@]}" "$here/hangs.c" -o hangs
receive="hangs.c:$(grep -n 'the receive' "$here/hangs.c" | cut -d: -f1) (receive_from)"
export SKEIN_DEADLOCK_DELAY=50ms receive

# says TEXT...: `out` has each of them.
says() {
    for text; do
        grep -qF -- "$text" out || { cat out && echo "this does not say: $text" && return 1; }
    done
}

# start COMMAND...: starts a job that lasts until `finish`.
start() {
    : > out
    "$@" > out 2>&1 &
    job=$!
    trap 'kill $job' EXIT
}

# finish: ends the job, which must still be running.
finish() {
    trap - EXIT
    kill "$job"
    wait "$job" || true
}
