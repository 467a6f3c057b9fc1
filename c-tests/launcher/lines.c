/* Each rank prints 5,000 lines of 100 copies of its own letter. */
#include "check.h"

int main(void)
{
    int rank;
    char line[101] = "";
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    memset(line, 'a' + rank, 100);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < 5000; i++)
        puts(line);
    MPI_Finalize();
    return 0;
}
