# shellcheck shell=bash
# Wrong data, a hang and a lost peer each fail `skein selftest`, which names the path and the hosts.
# unserved: the command has the engine built in
set -euo pipefail
bash "$(dirname "$0")/strict_fabric.bash" "$PWD/strict.so"
export SKEIN_LIBFABRIC=$PWD/strict.so SKEIN_PRETEND_NODES=3
skein=$SKEIN_PREFIX/bin/skein
trap '(($? == 0)) || cat page' EXIT

# fails_with FAULT: which strikes the last of three nodes.
fails_with() {
    ! "$MPIEXEC" --timeout 100 -n 2 "$skein" selftest : -n 1 -env STRICT_FABRIC_FAULT "$1" "$skein" selftest >page 2>&1
}

SKEIN_SELFTEST_TIMEOUT=100s fails_with short_read
grep -E '^  network: RDMA +FAILED on 1 rank$' page
grep -E 'rank 2 on .*/2: wrong data in a message of 70000 bytes from rank 1 on .*/1: byte 69999 ' page
grep '^FAILED in network: RDMA: ' page

SKEIN_SELFTEST_TIMEOUT=5s SKEIN_NETWORK_TIMEOUT=0 SKEIN_DEADLOCK=off fails_with endless_read
grep -E '^FAILED in network: RDMA: rank (1 on .*/1 was sending .* to rank 2|2 on .*/2 was receiving .* from rank 1) on .* hangs' page
grep -E '^  network: eager frames +ok' page

SKEIN_SELFTEST_TIMEOUT=5s SKEIN_DEADLOCK=off fails_with lost_frame
grep -E '^FAILED in (start-up|making communicators): ' page
grep -E 'lost (rank 2 on|a process on another node)' page
