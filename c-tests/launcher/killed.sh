#!/usr/bin/env bash
# A job that is killed amid collectives fails, blames only the rank that died, and leaves no process and no file.
set -euo pipefail
set -m # Otherwise jobs in the background ignore SIGINT.
"$MPICC" "$(dirname "$0")/faults.c" -o faults
trap 'jobs -p | xargs -r kill' EXIT # They are outside the process group that the runner ends.
mkdir tmp

pids() { awk -v rank="${1:-.}" '$1 == "pid" && $2 ~ rank { print $3 }' out; }

# signal_job SIGNAL RANK|launcher STATUS
signal_job() {
    : > out
    TMPDIR=$PWD/tmp "$MPIEXEC" -n 4 ./faults endless > out 2> err &
    local launcher=$! status=0 pid
    until [[ $(pids | wc -l) == 4 ]]; do kill -0 $launcher; sleep 0.02; done
    for pid in $(pids); do
        if grep /dev/shm "/proc/$pid/maps"; then return 1; fi
    done
    if [[ $2 == launcher ]]; then kill "-$1" $launcher; else kill "-$1" "$(pids "$2")"; fi
    wait $launcher || status=$?
    cat err
    [[ $status == "$3" ]]
    for pid in $(pids); do
        while [[ /proc/$pid/exe -ef faults ]]; do sleep 0.02; done
    done
    [[ -z $(ls -A tmp) ]]
}

signal_job KILL 2 137
[[ $(grep -o 'rank [0-9]*' err | sort -u) == 'rank 2' ]]
signal_job INT launcher 130
signal_job TERM launcher 143
signal_job KILL launcher 137
