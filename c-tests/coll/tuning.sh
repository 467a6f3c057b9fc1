#!/bin/bash
# A table decides the algorithm, `skein tune` writes one that later jobs load, and a damaged table, or ranks whose
# tables differ, stop the job with the reason.
set -eu
read -ra flags <<<"$TEST_CFLAGS"
"$MPICC" "${flags[@]}" "$(dirname "$0")/chosen.c" -o chosen
skein=$SKEIN_PREFIX/bin/skein
export HOME=$PWD

refuses() {
    local reason=$1
    shift
    if "$@" >log 2>&1; then
        echo "should have failed: $*"
        exit 1
    fi
    grep -F -- "$reason" log || { cat log && exit 1; }
}

"$MPIEXEC" -n 3 ./chosen shared
SKEIN_COLL_SELECTION=off "$MPIEXEC" -n 3 ./chosen tree
SKEIN_COLL_FORCE=allreduce=halving "$MPIEXEC" -n 3 ./chosen halving
# One rank without shared memory takes the others to messages with it.
"$MPIEXEC" -n 2 ./chosen doubling : -n 1 env SKEIN_COLL_SHARED_MEMORY=0 ./chosen doubling
# A crowd without shared memory takes the tree, whatever one of its ranks is told about waiting.
cpu=$(grep -oP '^Cpus_allowed_list:\s*\K\d+' /proc/self/status)
taskset -c "$cpu" "$MPIEXEC" -n 32 ./chosen tree : -n 1 env SKEIN_CROWDED=off SKEIN_COLL_SHARED_MEMORY=0 ./chosen tree
SKEIN_COLL_CROWDED=off SKEIN_COLL_SHARED_MEMORY=0 taskset -c "$cpu" "$MPIEXEC" -n 33 ./chosen doubling

printf 'version = 1\r\n\r\n[rules]\r\nAllreduce = [{ max_ranks = 3, algorithm = "Halving" }]\r\n' >table.toml
SKEIN_COLL_TABLE=table.toml "$MPIEXEC" -n 3 ./chosen halving
SKEIN_COLL_TABLE=table.toml "$MPIEXEC" -n 4 ./chosen shared
SKEIN_COLL_TABLE=table.toml "$skein" info -n 3 | grep -E '^ +allreduce +halving$'

sed s/Halving/ring/ table.toml >damaged.toml
SKEIN_COLL_TABLE=damaged.toml refuses 'damaged.toml:4: "ring"' "$MPIEXEC" -n 2 ./chosen shared
SKEIN_COLL_TABLE=damaged.toml refuses 'damaged.toml:4: "ring"' "$skein" info
SKEIN_COLL_FORCE=bcast=ring refuses SKEIN_COLL_FORCE "$MPIEXEC" -n 2 ./chosen shared
refuses 'tuning table' "$MPIEXEC" -n 1 ./chosen shared : -n 1 env SKEIN_COLL_TABLE=table.toml ./chosen shared

refuses /dev/null/table "$skein" tune --output /dev/null/table
"$skein" tune -n 2 --quick 2>progress
grep allreduce progress
"$skein" info -n 2 >report
grep -F "$HOME/.config/skein/collectives.toml" report
"$MPIEXEC" -n 2 ./chosen "$(awk '$1 == "allreduce" { print $2 }' report)"
