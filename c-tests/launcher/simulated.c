/* A real rank of a job that `simulate` makes up. The arguments are the real ranks. After each stage it prints the KiB of
 * private memory that it has written to. */
#include "check.h"
#include <sys/prctl.h>
#include <unistd.h>

enum { PER_NODE = 128, NEIGHBORS = 26, STRAY = 1 };

/* No message of the next stage comes before all have measured. */
static void end_stage(void)
{
    char line[256];
    long kib = -1;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    CHECK(file);
    while (fgets(line, sizeof line, file) && sscanf(line, "Anonymous: %ld", &kib) != 1) {
    }
    fclose(file);
    printf("%ld\n", kib);
    fflush(stdout);
    getchar();
}

/* An absent rank can be reached only on another node. */
static void send_if_far(int rank, int other)
{
    if (other / PER_NODE != rank / PER_NODE)
        MPI_Send(&rank, 1, MPI_INT, other, STRAY, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    int rank, size, heard;
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    end_stage();

    for (int i = 1; i < argc; i++) {
        int other = atoi(argv[i]);
        MPI_Sendrecv(&rank, 1, MPI_INT, other, 0, &heard, 1, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(heard, other);
    }
    end_stage();

    for (int i = 0; i < NEIGHBORS; i++) {
        MPI_Request never;
        int other = size / NEIGHBORS * i + 3;
        MPI_Irecv(NULL, 0, MPI_INT, other, 0, MPI_COMM_WORLD, &never);
        send_if_far(rank, other);
    }
    end_stage();

    for (int other = 0; other < size / 64; other++)
        send_if_far(rank, other);
    /* The other rank's messages need this one's progress, until it is through too. */
    for (int i = 1; i < argc; i++)
        MPI_Sendrecv(NULL, 0, MPI_INT, atoi(argv[i]), 0, NULL, 0, MPI_INT, atoi(argv[i]), 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    end_stage();
    /* MPI_Finalize would wait for the made-up ranks. */
    pause();
    return 1;
}
