#!/usr/bin/env bash
# Under MPICH's launcher ranks look each other up when they must. A launch that cannot make one job says why.
set -euo pipefail
"$MPICC" "$(dirname "$0")/nodes.c" -o nodes

mpiexec.mpich -n 4 ./nodes aaaa
SKEIN_NODE_MAP=exchange SKEIN_MEMORY_BY_SOCKET=on mpiexec.mpich -n 3 ./nodes aaa
SKEIN_PRETEND_NODES=2 mpiexec.mpich -n 4 ./nodes aabb

for launcher in "$MPIEXEC" mpiexec.mpich; do
    if "$launcher" -n 2 ./nodes aaaa : -n 2 env SKEIN_PRETEND_LAYOUT=cyclic ./nodes aaaa 2> err; then exit 1; fi
    [[ $(grep -c 'rank 0 has SKEIN_PRETEND_LAYOUT=block, but rank . has SKEIN_PRETEND_LAYOUT=cyclic' err) == 1 ]]
done

SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 ./nodes a 2> err
grep 'srun started 4 processes.*--mpi=pmi2' err
[[ -z $(SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=1 ./nodes a 2>&1) ]]
[[ -z $(SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0 "$MPIEXEC" -n 2 ./nodes aa 2>&1) ]]

if PMIX_NAMESPACE=job$$ SKEIN_PMIX_LIBRARY=/no/libpmix.so ./nodes a 2> err; then exit 1; fi
grep '/no/libpmix.so.*SKEIN_PMIX_LIBRARY' err
