#!/usr/bin/env bash
# `skein status` gives the line of ranks outside MPI, on every host and under any launcher, and wakes none of them.
# shellcheck source=c-tests/places/common.bash
. "$(dirname "$0")/common.bash"
build
export SKEIN_SSH="sh -c 'eval \"\$*\"'" SKEIN_LAUNCHER_ADDRESS=127.0.0.1
trap 'jobs -p | xargs -r kill' EXIT

# looks_at COMMAND...
looks_at() {
    "$@" -n 5 ./failing dawdle &
    job=$!
    for _ in 1 2; do
        shows 'failing: 5 ranks on' "in MPI_Recv at $(at receive) (dawdle)" "at $(at epoll) (dawdle), after MPI_Barrier" \
            "at $(at spin) (dawdle)" "ranks 3-4: at $(at sleep) (dawdle)"
    done
    grep -A1 'ranks 3-4' out | grep -qF "called from $(at dawdle) (main)"
    "$SKEIN_PREFIX/bin/skein" status --all $job > out
    says 'with the same stack as rank 3'
    kill $job
    wait $job || true
}

looks_at "$MPIEXEC" -hosts localhost:4,other:1
# Yama lets only a launcher of ours look.
if ! grep -qs '[1-3]' /proc/sys/kernel/yama/ptrace_scope; then looks_at mpiexec.mpich; fi
