/* A real rank of a job that `simulate` makes up. The arguments are the real ranks; each prints what its heap holds. */
#include "check.h"
#include <malloc.h>
#include <unistd.h>

static size_t heap(void)
{
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

int main(int argc, char **argv)
{
    int rank, heard;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    printf("%zu\n", heap());
    /* No message comes before all have measured. */
    getchar();
    for (int i = 1; i < argc; i++) {
        int other = atoi(argv[i]);
        MPI_Sendrecv(&rank, 1, MPI_INT, other, 0, &heard, 1, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(heard, other);
    }
    printf("%zu\n", heap());
    /* MPI_Finalize would wait for the made-up ranks. */
    pause();
    return 1;
}
