#!/usr/bin/env bash
# `skein debug` attaches to a running job, for its owner only, and leaves it running without its breakpoints.
# shellcheck source=c-tests/debugger/common.bash
. "$(dirname "$0")/common.bash"
export SKEIN_SSH="sh -c 'eval \"\$*\"'" SKEIN_LAUNCHER_ADDRESS=127.0.0.1
skein=$SKEIN_PREFIX/bin/skein

"$MPIEXEC" -hosts localhost,other ./heat held > job 2>&1 &
job=$!
until "$skein" status $job 2>&1 | grep 'ranks 0-1: at heat.c:32' > /dev/null; do kill -0 $job && sleep 0.1; done

if [[ $EUID == 0 ]]; then
    python3 - "$(grep -om1 "skein-$job-.*-tools" /proc/net/unix)" <<'PYTHON'
import os, socket, sys
def greeting():
    with socket.socket(socket.AF_UNIX) as line:
        line.connect("\0" + sys.argv[1])
        return line.recv(100)
assert b"Greeting" in greeting()
os.setuid(65534)
assert greeting() == b""
PYTHON
fi

SKEIN_ATTACHING=off "$MPIEXEC" -n 1 sh -c 'echo up; exec sleep 600' > closed &
until grep -q up closed; do sleep 0.1; done
if "$skein" status $! > out 2>&1; then exit 1; fi
says 'no job of yours'
kill $!
wait $! || true

printf '%s\n' 'break diffuse' 'print size' 'set var is_held = 0' | "$skein" debug $job > out 2>&1
says '^\[0-1\] size = 2$'
wait $job
grep -q 'rank 1 has nan' job
