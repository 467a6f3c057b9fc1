#!/usr/bin/env bash
# The profile and the trace hold exactly what a known program did, and a file that cannot be written harms nothing.
set -euo pipefail

# shellcheck disable=SC2086  # TEST_CFLAGS holds several words.
"$MPICC" $TEST_CFLAGS -g "$(dirname "$0")/known.c" -o known
"$MPIEXEC" -n 2 ./known
[[ $(ls) == known ]]

export SKEIN_PROFILE=on SKEIN_TRACE=on
SKEIN_PRETEND_NODES=2 "$MPIEXEC" -n 3 ./known 2>summary
cat summary
grep -q '^  3 ranks ran for ' summary
grep -Eq '^  MPI_Allreduce +[0-9.]+% +3 .* 24$' summary
SKEIN_PROFILE=off SKEIN_TRACE_FILE=short.json SKEIN_TRACE_EVENTS=10 "$MPIEXEC" -n 2 ./known 2>&1 |
    grep '10 events; SKEIN_TRACE_EVENTS left out'

python3 - <<'PYTHON'
import json, re

NAME = '</script><img id=injected src=x>"\\\n\ufffd PROFILE_DATA'
page = open("skein-profile.html", encoding="utf-8").read()
assert "<img" not in page and not re.search(r"(src|href)=\"|url\(", page)
profile = json.loads(re.search(r'id="data">(.*?)</script>', page, re.S)[1])
totals = {call["name"]: (call["total"]["calls"], call["total"]["bytes"]) for call in profile["calls"]}
for name, total in dict(Sendrecv=(9, 9000), Send_init=(3, 0), Start=(6, 900), Get=(3, 48), Test=(3000, 0)).items():
    assert totals[f"MPI_{name}"] == total, (name, totals)
flows = [[rank, (rank + 1) % 3, 5, 3300] for rank in range(3)] + [[(rank + 1) % 3, rank, 1, 16] for rank in range(3)]
assert sorted(profile["cells"]) == sorted(profile["pairs"]) == sorted(flows), profile["cells"]
sizes = [{bits: count for bits, count in enumerate(counts) if count} for counts in profile["sizes"]]
assert sizes == [{8: 6, 10: 9}, {4: 3}, {5: 3}, {}], sizes
assert NAME in dict(profile["comms"]), profile["comms"]
assert all(0 < rank["inside"] < rank["elapsed"] for rank in profile["ranks"])

events = json.load(open("skein-trace.json", encoding="utf-8"))["traceEvents"]
ranks = [event["pid"] for event in events if event["name"] == "process_name"]
assert len(set(ranks)) == 3
for rank, pid in enumerate(ranks):
    calls = [event for event in events if event["pid"] == pid and event["ph"] == "X"]
    assert all(one["ts"] + one["dur"] < after["ts"] + 0.001 for one, after in zip(calls, calls[1:]))
    sends = [call["args"] for call in calls if call["name"] == "MPI_Sendrecv"]
    assert sends == 3 * [{"peer": (rank + 1) % 3, "tag": 5, "bytes": 1000, "comm": NAME, "at": "known.c:22 (main)"}], sends
    tests = [call["args"].get("calls", 1) for call in calls if call["name"] == "MPI_Test"]
    assert sum(tests) == 1000 and len(tests) < 1000, tests
assert sum(event["ph"] == "X" for event in json.load(open("short.json"))["traceEvents"]) == 10
PYTHON

SKEIN_PROFILE_FILE=absent/p SKEIN_TRACE_FILE=/dev/full "$MPIEXEC" -n 2 ./known 2>errors
grep 'cannot write the profile to absent/p: No such file' errors
grep 'cannot write the trace to /dev/full: No space' errors

# A spawned job has files of its own.
"$MPIEXEC" -n 2 ./known spawn 2>/dev/null
ls skein-profile.[0-9]*.html skein-trace.[0-9]*.json
