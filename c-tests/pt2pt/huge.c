/* A message of more than 2^31 bytes, through the large-count calls, and as one item of a broadcast. */
// slow: 2
// slow: 2 SKEIN_RENDEZVOUS=cma
#include "check.h"

int main(void)
{
    const MPI_Count bytes = (1LL << 31) + 4099, step = 1 << 16;
    int rank, small;
    MPI_Count count;
    MPI_Status status;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    unsigned char *data = calloc(bytes, 1);
    if (rank == 0) {
        for (MPI_Count at = bytes - 1; at >= 0; at -= step)
            data[at] = 1 + at % 251;
        MPI_Send_c(data, bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv_c(data, bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &count);
        MPI_Get_count(&status, MPI_BYTE, &small);
        CHECK_EQUAL(count, bytes);
        CHECK_EQUAL(small, MPI_UNDEFINED);
        for (MPI_Count at = bytes - 1; at >= 0; at -= step)
            CHECK_EQUAL(data[at], 1 + at % 251);
    }

    MPI_Datatype whole;
    MPI_Type_contiguous_c(bytes, MPI_BYTE, &whole);
    MPI_Type_commit(&whole);
    for (MPI_Count at = bytes - 1; at >= 0; at -= step)
        data[at] = rank * (2 + at % 241);
    MPI_Bcast(data, 1, whole, 1, MPI_COMM_WORLD);
    for (MPI_Count at = bytes - 1; at >= 0; at -= step)
        CHECK_EQUAL(data[at], 2 + at % 241);
    MPI_Type_free(&whole);
    free(data);
    return MPI_Finalize();
}
