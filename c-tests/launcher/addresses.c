/* Rank 0 and the last rank send to all others. The argument is how often each may ask the launcher for addresses. */
#include "network/variables.h"

int main(int argc, char **argv)
{
    int rank, size, provided, heard;
    CHECK_EQUAL(argc, 2);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    struct counter fetches = count("launcher_fetches", MPI_T_PVAR_CLASS_COUNTER);
    int is_sender = rank == 0 || rank == size - 1;
    for (int other = 1; is_sender && other < size - 1; other++)
        MPI_Send(&rank, 1, MPI_INT, other, 0, MPI_COMM_WORLD);
    for (int sender = 0; !is_sender && sender < size; sender += size - 1) {
        MPI_Recv(&heard, 1, MPI_INT, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(heard, sender);
    }
    CHECK(counted(fetches) <= strtoull(argv[1], NULL, 10));
    CHECK(rank < size - 1 || counted(fetches) > 0);
    MPI_T_finalize();
    return MPI_Finalize();
}
