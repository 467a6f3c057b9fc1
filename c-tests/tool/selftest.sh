# shellcheck shell=bash
# `skein selftest` takes every path that the job has, says why it cannot take the others, and leaves no file.
# unserved: the command has the engine built in
set -euo pipefail
skein=$SKEIN_PREFIX/bin/skein
export SKEIN_SELFTEST_TIMEOUT=100s
mkdir work
trap '(($? == 0)) || cat page' EXIT
passes() { (cd work && "$@") >page && grep -q '^PASSED' page && [[ -z $(ls -A work) ]]; }
row() { grep -qE "^  $1 +$2" page; }

passes env SKEIN_HWLOC=absent.so "$skein" selftest
row Topology 'CPUs .*hwloc cannot be used'
for path in self 'node: '{inline,eager,pipelined,scattered,'collectives by messages','RMA, direct','RMA by messages'} file; do
    row "$path" 'ok on'
done
row 'network: RDMA' 'unavailable; the job has one node'
row 'one-way ping-pong of 8 B' '[0-9.]+ us +-$'

# Nodes of three and two ranks, so that there are rings of one, two and three.
passes env SKEIN_PRETEND_NODES=2 FI_PROVIDER=tcp "$skein" selftest -hosts localhost:5
grep -q '^PASSED: 19 paths ok and 0 unavailable' page
row Job '5 ranks on 2 nodes'
row 'Ranks on a node' 'on .*/1: 2'
row 'Network in use' '.*tcp.* on lo for 3 ranks'
row Versions 'Skein [0-9]'
row Settings '.*SKEIN_PRETEND_NODES=2.*FI_PROVIDER=tcp'
row 'node: CMA' 'ok on 5 ranks; .*cma_bytes \+'
row 'node: RMA by CMA' 'ok on 5 ranks; .*with [0-9]{1,3} in messages'
row 'network: RDMA' 'ok on 4 ranks; .*rdma_bytes \+'
row 'network: collectives' 'ok on 5 ranks; .*counted'
row 'one-way ping-pong of 1 MiB' '[0-9.]+ us, [0-9.]+ GB/s +[0-9.]+ us'

# As the ranks of a launcher, in a folder that only some of them see.
mkdir other
passes env SKEIN_PRETEND_NODES=2 SKEIN_CMA=off SKEIN_NETWORK_RDMA=off SKEIN_COLL_SHARED_MEMORY=0 \
    HWLOC_SYNTHETIC='pack:2 numa:2 l3:1 core:2 pu:2' \
    "$MPIEXEC" -n 2 "$skein" selftest : -n 2 -wdir "$PWD/other" "$skein" selftest
row Topology '2 Package, 4 NUMANode, 4 L3Cache, 8 Core, 16 PU \(pretend\)'
row 'CPUs of each rank' 'on .*/1: 8-11; 12-15'
row 'Ranks by NUMA node' 'on .*/1: 1 in node 2, 1 in node 3'
row 'node: CMA' 'unavailable; .*SKEIN_CMA is off'
row 'node: RMA by CMA' 'unavailable; .*SKEIN_CMA is off'
row 'node: shared collectives' 'unavailable; .*they used messages'
row 'network: RDMA' 'unavailable; .*SKEIN_NETWORK_RDMA is off'
row file 'unavailable; .*on rank 2: cannot open'

refuses() { ! "${@:2}" >page 2>&1 && grep -q -- "$1" page; }
refuses '--mpi=pmi2' env SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 "$skein" selftest
refuses 'no flags under a launcher' "$MPIEXEC" -n 2 "$skein" selftest -n 2
refuses 'did you mean -hosts' "$skein" selftest -hostss a
refuses '"all" is none' "$skein" selftest all
