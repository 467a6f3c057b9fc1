# shellcheck shell=bash
# libfabric is loaded only for a job on several nodes, the choice can be printed and overruled, and what is missing is
# named with its remedy.
set -euo pipefail
"$MPICC" "$(dirname "$0")/../launcher/size.c" -o size
job() { "$MPIEXEC" --timeout 100 -n 2 ./size 2 2>err; }
refused() {
    if job; then return 1; fi
    grep -E "$1" err
}

SKEIN_LIBFABRIC=absent.so job

export SKEIN_PRETEND_NODES=2 FI_PROVIDER=tcp,sockets
SKEIN_NETWORK_REPORT=on job
[[ $(grep -c 'the network is tcp.* on lo (127.0.0.1), through libfabric [0-9]' err) == 2 ]]
SKEIN_NETWORK_REPORT=on SKEIN_NETWORK_PROVIDER=$' Sockets\r' SKEIN_NETWORK_INTERFACE=127.0.0.1 job
grep 'the network is sockets on lo' err

SKEIN_LIBFABRIC=absent.so refused 'absent.so.*libfabric1.*SKEIN_LIBFABRIC'
SKEIN_NETWORK_PROVIDER=absent refused 'SKEIN_NETWORK_PROVIDER="absent".*Choose among:.* tcp on lo'
SKEIN_NETWORK_INTERFACE=absent0 refused 'SKEIN_NETWORK_INTERFACE="absent0".*Choose among:.* tcp on lo'
FI_PROVIDER=absent refused 'no provider that reaches other hosts under FI_PROVIDER=absent'
FI_PROVIDER=shm refused 'no provider that reaches other hosts under FI_PROVIDER=shm'
