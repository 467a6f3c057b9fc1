#!/bin/bash
# The checker knows the requests of every lane, and tells those of different lanes apart.
set -euo pipefail
cat > leaks.c <<'END'
#include <mpi.h>

int main(void)
{
    int provided, word;
    MPI_Comm copy;
    MPI_Request requests[2];
    MPI_Init_thread(0, 0, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Recv_init(&word, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Send_init(&word, 1, MPI_INT, 0, 0, copy, &requests[1]);
    return MPI_Finalize();
}
END
"$MPICC" leaks.c -o leaks
SKEIN_CHECK=on "$MPIEXEC" -n 1 ./leaks > out 2>&1 || true
cat out
grep -q 'from MPI_Recv_init' out
grep -q 'from MPI_Send_init' out
