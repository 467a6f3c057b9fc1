#!/usr/bin/env bash
# A job runs with /dev/shm and /tmp read-only, and heeds its control group's CPU quota and memory limit.
# The group is a stand-in, made of files in a mount namespace.
# slow: it needs the right to make a mount namespace
if [[ ${1:-} != inside ]]; then
    namespaces=(--mount)
    [[ $EUID == 0 ]] || namespaces+=(--map-root-user)
    exec unshare "${namespaces[@]}" bash "$0" inside
fi
# shellcheck source=c-tests/guest/common.bash
. "$(dirname "$0")/common.bash"
build workout
build confined
mkdir tmp
for folder in /dev/shm tmp; do mount -t tmpfs -o ro,size=4k tmpfs $folder; done
mount -t tmpfs tmpfs /sys/fs/cgroup

# put CONTROLLER FILE TEXT: the file of this process's group, in version 1 or, for no controller, in version 2.
put() {
    local group
    group=/sys/fs/cgroup/$1$(awk -F: -v name="$1" '("," $2 ",") ~ ("," name ",") { print $3 }' /proc/self/cgroup)
    mkdir -p "$group" && echo "$3" > "$group/$2"
}
put '' cgroup.controllers 'cpu memory'
put '' cpu.max '100000 100000'
put cpu cpu.cfs_quota_us 100000
put cpu cpu.cfs_period_us 100000
put '' memory.max $((256 << 20))
put '' memory.current 0
put '' memory.stat 'inactive_file 0'
put memory memory.limit_in_bytes $((256 << 20))
put memory memory.usage_in_bytes 0
put memory memory.stat 'total_inactive_file 0'

"$SKEIN_PREFIX/bin/skein" info > out
grep -x 'CPUs for ranks: 1' out
TMPDIR=$PWD/tmp quietly "$MPIEXEC" -n 3 ./workout
quietly "$MPIEXEC" -n 2 ./confined
"$MPICC" "$(dirname "$0")/../coll/model.c" -lm -o model
SKEIN_COLL_SHARED_AFTER=2 quietly "$MPIEXEC" -n 16 ./model
