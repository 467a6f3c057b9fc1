/* Very many communicators are alive at once, and stay distinct. The argument is their number. */
// run: 2 100000
// slow: 2 1000000
#include "check.h"

int main(int argc, char **argv)
{
    int rank, count = atoi(argv[1]);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm *comms = malloc(count * sizeof *comms);
    for (int i = 0; i < count; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);

    for (int i = 0; i < count / 2; i += 97) {
        int pair[2] = {i, count - 1 - i}, received;
        MPI_Request requests[2];
        for (int k = 0; k < 2; k++)
            MPI_Isend(&pair[k], 1, MPI_INT, !rank, 0, comms[pair[k]], &requests[k]);
        for (int k = 1; k >= 0; k--) {
            MPI_Recv(&received, 1, MPI_INT, !rank, 0, comms[pair[k]], MPI_STATUS_IGNORE);
            CHECK_EQUAL(received, pair[k]);
        }
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    while (count)
        MPI_Comm_free(&comms[--count]);
    free(comms);
    return MPI_Finalize();
}
