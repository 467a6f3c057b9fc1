#!/usr/bin/env bash
# `mpiexec --check` stops two ranks that disagree on a collective before either goes on, and lets those that agree finish.
set -euo pipefail

cat >program.c <<'C'
#include "check.h"
int main(int argc, char **argv)
{
    int rank, in[2] = {3, 4}, out[2] = {0};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!strcmp(argv[1], "call") && rank)
        MPI_Barrier(MPI_COMM_WORLD);
    else if (!strcmp(argv[1], "root"))
        MPI_Bcast(out, 1, MPI_INT, rank, MPI_COMM_WORLD);
    else
        MPI_Allreduce(in, out, !strcmp(argv[1], "count") ? rank + 1 : 1, MPI_INT,
                      !strcmp(argv[1], "op") && rank ? MPI_MAX : MPI_SUM, MPI_COMM_WORLD);
    printf("went on with %d\n", out[0]);
    return MPI_Finalize();
}
C
"$MPICC" program.c -o program

[[ $("$MPIEXEC" --check -n 2 ./program agree 2>&1) == $'went on with 6\nwent on with 6' ]]
for mistake in call op root count; do
    if "$MPIEXEC" --check -n 2 ./program $mistake >output 2>&1 || grep 'went on' output; then
        echo "$mistake: the job was not stopped"
        exit 1
    fi
    grep -E 'check: MPI_(Allreduce|Barrier|Bcast): .* differ' output
done
