# shellcheck shell=bash
# Striping hints reach liblustreapi once, when a file is made on Lustre, and then each server has one aggregator.
set -euo pipefail
here=$(dirname "$0")
read -ra flags <<<"$TEST_CFLAGS"
cc "${flags[@]}" -shared -fPIC "$here/lustre_stub.c" -o stub.so
"$MPICC" "${flags[@]}" "$here/striping.c" -o striping
export SKEIN_IO_LUSTRE_LIBRARY=$PWD/stub.so SKEIN_IO_SYNC_ON_CLOSE=off
job() { "$MPIEXEC" --timeout 100 -n 3 ./striping "$@"; }

# The hints do no harm where they cannot be applied.
OTHER_SYSTEM=1 job elsewhere 4 65536 0
SKEIN_IO_LUSTRE_LIBRARY=absent.so job no-library 4 65536 0
LUSTRE_STUB_REFUSES=1 job refused 4 65536 0
job senseless -7 1000 0
[[ ! -e calls ]]

job striped 4 65536 4
# A file that exists keeps its stripes, and the aggregators follow those.
job striped 7 131072 4
[[ $(<calls) == '65536 4 -1 0 600 striped' ]]
