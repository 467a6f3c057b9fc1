#!/usr/bin/env bash
# The profile gives each line's time and the rank that it waited for, and the trace has an arrow for each message. A job
# that a timeout, a signal or a deadlock ends writes both too.
set -euo pipefail
here=$(dirname "$0")

# shellcheck disable=SC2086  # TEST_CFLAGS holds several words.
"$MPICC" $TEST_CFLAGS -g -O0 "$here/late.c" -o late
cc -shared -fPIC "$here/calendar.c" -o calendar.so

# expect END STATUS FLAG...
expect() {
    local status=0
    rm -f skein-*
    "$MPIEXEC" --profile --trace "${@:3}" -n 3 ./late "$1" 2>errors || status=$?
    cat errors
    [[ $status == "$2" && $(grep -c 'the profile is in' errors) == 1 ]]
    grep -Eq '^  MPI_Allreduce +[0-9.]+% +[0-9.]+% +2  late.c:[0-9]+ \(main\)$' errors
    python3 - "$here/late.c" "$1" <<'PYTHON'
import json, re, sys

lines = {found[1]: f"late.c:{number} (main)" for number, line in enumerate(open(sys.argv[1]), 1)
         if (found := re.search(r"; /\* (.*) \*/", line))}
profile = json.loads(re.search(r'id="data">(.*?)</script>', open("skein-profile.html").read(), re.S)[1])
places = {place["line"]: place for place in profile["places"]}
for name in "allreduce", "wildcard", "late receiver", "waitsome", "out of order":
    place = places[lines[name]]
    assert place["latest"][0] == 2 and 0 < place["waiting"] <= place["total"]["nanos"], (name, place)
assert places[lines["allreduce"]]["total"]["calls"] == 3
assert places[lines["prompt"]]["waiting"] == 0
assert max(range(3), key=lambda rank: profile["ranks"][rank]["awaited"]) == 2

events = json.load(open("skein-trace.json"))["traceEvents"]
slices = [event for event in events if event["ph"] == "X"]
def holder(end):
    [call] = [call for call in slices if call["tid"] == end["tid"] and 0 <= end["ts"] - call["ts"] <= call["dur"]]
    return call["pid"] - 1, call["name"]
tails, heads = ({event["id"]: holder(event) for event in events if event["ph"] == phase} for phase in "sf")
assert sorted(tails[arrow] + heads[arrow] for arrow in heads) == [
    (1, "MPI_Send", 0, "MPI_Waitsome"), (1, "MPI_Ssend", 2, "MPI_Recv"), (2, "MPI_Send", 0, "MPI_Recv"),
    (2, "MPI_Send", 0, "MPI_Waitsome"), (2, "MPI_Send", 1, "MPI_Recv"), *2 * [(2, "MPI_Send", 1, "MPI_Wait")]], (tails, heads)
unfinished = {call["args"]["at"] for call in slices if call["args"].get("unfinished")}
assert not unfinished if sys.argv[2] == "well" else lines["stuck"] in unfinished and places[lines["stuck"]]["waiting"] > 0
PYTHON
}

expect well 0
SKEIN_PRETEND_NODES=3 expect well 0 -x "LD_PRELOAD=$PWD/calendar.so"
SKEIN_DEADLOCK_DELAY=200ms expect deadlock 1
expect killed 137
expect interrupted 143
expect timeout 124 --timeout 5
