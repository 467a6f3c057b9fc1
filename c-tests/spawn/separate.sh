#!/usr/bin/env bash
# Jobs that were started separately connect, whatever started them.
set -euo pipefail
"$MPICC" "$(dirname "$0")/separate.c" -o separate
mkdir names
export SKEIN_NAME_FOLDER=$PWD/names

"$MPIEXEC" -n 2 ./separate server 3 &
mpiexec.mpich -n 3 ./separate client 2
wait $!

./separate server 2 &
SKEIN_MEMORY_BY_SOCKET=on "$MPIEXEC" -n 2 ./separate client 1
wait $!
[[ -z $(ls -A names) ]]

# Jobs that would run collectives differently refuse each other.
./separate server 1 2> server.err &
if SKEIN_COLL_SELECTION=off ./separate client 1 2> client.err || wait $!; then exit 1; fi
grep settings server.err
grep settings client.err
