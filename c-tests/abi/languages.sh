#!/usr/bin/env bash
# The header compiles without a warning in old and new C and C++, and a C++ program links and runs.
set -euo pipefail

cat >program.c <<'EOF'
#include <mpi.h>
int main(int argc, char **argv)
{
    int one = 1, size = 0;
    MPI_Init(&argc, &argv);
    MPI_Allreduce(&one, &size, 1, MPI_INT, MPI_SUM, MPI_Comm_f2c(MPI_Comm_c2f(MPI_COMM_WORLD)));
    MPI_Finalize();
    return size != 2;
}
EOF
cp program.c program.cpp
strict=(-Wall -Wextra -Wpedantic -Wno-long-long -Werror)
for standard in c89 c99 c2x; do
    "$MPICC" "${strict[@]}" -Wstrict-prototypes "-std=$standard" -fsyntax-only program.c
done
for standard in c++98 c++20; do
    "$SKEIN_PREFIX/bin/mpicxx" "${strict[@]}" "-std=$standard" program.cpp -o program
done
"$MPIEXEC" -n 2 ./program
