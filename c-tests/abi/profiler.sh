#!/usr/bin/env bash
# A profiler, preloaded or linked in, sees each call of the program once, and none of the library's own.
set -euo pipefail
here=$(dirname "$0")

cat >program.c <<'EOF'
#include "check.h"
int main(void)
{
    int one = 1, size;
    MPI_Comm copy;
    MPI_Init(NULL, NULL);
    MPI_Pcontrol(1, "any", "arguments");
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    for (int i = 0; i < 3; i++)
        MPI_Allreduce(&one, &size, 1, MPI_INT, MPI_SUM, copy);
    CHECK_EQUAL(size, 2);
    MPI_Barrier(copy);
    MPI_Comm_free(&copy);
    return MPI_Finalize();
}
EOF
"$MPICC" program.c -o plain
"$MPICC" program.c "$here/profiler.c" -o linked
"$MPICC" -shared -fPIC "$here/profiler.c" -o profiler.so

printf '3 allreduces, 1 barriers, 0 sends\n%.0s' rank0 rank1 >expected
LD_PRELOAD=$PWD/profiler.so "$MPIEXEC" -n 2 ./plain | diff expected -
"$MPIEXEC" -n 2 ./linked | diff expected -
