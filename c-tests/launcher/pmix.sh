#!/usr/bin/env bash
# Jobs start, spawn, publish names and abort under PRRTE's launcher, which speaks PMIx, and under Hydra 5.
# slow: it installs Open MPI and MPICH from conda-forge
# limit: 600
set -euo pipefail
here=$(dirname "$0")
openmpi=$("$here/../../bench/install-peers" openmpi)
mpich=$("$here/../../bench/install-peers" mpich)
for program in nodes size addresses traps quick_exit ../session/local ../session/lifetime ../spawn/spawn ../spawn/names; do
    "$MPICC" -I"$here/.." "$here/$program.c" -o "$(basename $program)" -lm
done
export SKEIN_PMIX_LIBRARY=$openmpi/lib/libpmix.so.2
prterun=("$openmpi/bin/prterun" --allow-run-as-root --map-by :oversubscribe --bind-to none
    --prtemca rmaps_default_mapping_policy :oversubscribe)

"${prterun[@]}" -n 3 ./nodes aaa
SKEIN_NODE_MAP=exchange SKEIN_MEMORY_BY_SOCKET=on "${prterun[@]}" -n 3 ./nodes aaa
SKEIN_PRETEND_NODES=2 "${prterun[@]}" -n 4 ./nodes aabb
for ranks in 4 8 16; do "${prterun[@]}" -n $ranks ./addresses 1; done
"${prterun[@]}" -n 2 ./traps
[[ $("${prterun[@]}" -n 4 ./quick_exit | grep -o results | wc -l) == 2 ]]
"${prterun[@]}" -n 3 ./lifetime
"${prterun[@]}" -n 3 ./local mixed 3
SKEIN_PRETEND_NODES=2 "${prterun[@]}" -n 4 ./local world 4
# A program that a rank starts is a job of its own.
"${prterun[@]}" -n 2 ./size 2 './size 1'
"${prterun[@]}" -n 2 ./names
[[ $("${prterun[@]}" -n 2 ./spawn | grep -o 'done' | wc -l) == 7 ]]
if SKEIN_CMA=perhaps "${prterun[@]}" -n 3 ./size 3 2> err; then exit 1; fi
[[ $(grep -c 'SKEIN_CMA is "perhaps"' err) == 1 ]]

"$mpich/bin/mpiexec" -n 4 ./quick_exit
"$mpich/bin/mpiexec" -n 3 ./local world
SKEIN_PRETEND_NODES=2 "$mpich/bin/mpiexec" -n 3 ./nodes aab
[[ $("$mpich/bin/mpiexec" -n 2 ./spawn | grep -o 'done' | wc -l) == 7 ]]
