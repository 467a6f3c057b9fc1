/* A million receives are posted before the first send starts, and complete in the order of their posting. */
// run: 2
#include "check.h"

enum { MILLION = 1000000 };

int main(void)
{
    int rank, *numbers = malloc(MILLION * sizeof *numbers);
    MPI_Request *requests = malloc(MILLION * sizeof *requests);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < MILLION && rank == 0; i++)
        MPI_Irecv(&numbers[i], 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[i]);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int i = 0; i < MILLION && rank == 1; i++)
        MPI_Send(&i, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        MPI_Waitall(MILLION, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < MILLION; i++)
            CHECK_EQUAL(numbers[i], i);
    }
    return MPI_Finalize();
}
