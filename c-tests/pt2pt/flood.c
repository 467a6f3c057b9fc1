/* A sender that outruns its receiver costs the receiver bounded memory, and a million messages keep their order.
 * MPICH grows without bound here. Past the bound each message takes a round trip, so the network gets fewer. */
// run: 2
// slow: 2 SKEIN_PRETEND_NODES=2 400000
#include "check.h"

#include <sys/resource.h>

enum { MILLION = 1000000, LONG_MESSAGES = 20000, LONG_WORDS = 8192, MOST_MIB = 128 };

static long peak_mib(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss / 1024;
}

/* All messages are under way before the first is received. Message n starts with the number n. */
static void flood(int rank, int messages, int words)
{
    int *numbers = malloc((messages + words) * sizeof *numbers);
    MPI_Request request;
    if (rank == 1) {
        for (int number = 0; number < messages + words; number++)
            numbers[number] = number;
        for (int number = 0; number < messages; number++) {
            MPI_Isend(&numbers[number], words, MPI_INT, 0, 1, MPI_COMM_WORLD, &request);
            MPI_Request_free(&request);
        }
        MPI_Send(NULL, 0, MPI_INT, 0, 2, MPI_COMM_WORLD);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, 1, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int number = 0; number < messages; number++) {
            MPI_Recv(numbers, words, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK_EQUAL(numbers[0], number);
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    free(numbers);
}

/* Blocking sends, to a receiver that keeps taking in whatever arrives while it looks for something else. */
static void outrun(int rank)
{
    static int message[LONG_WORDS];
    for (int found, probes = 0; rank == 0 && probes < MILLION; probes++)
        MPI_Iprobe(1, 2, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    for (int number = 0; number < LONG_MESSAGES; number++) {
        message[0] = rank * number;
        if (rank == 1)
            MPI_Send(message, LONG_WORDS, MPI_INT, 0, 1, MPI_COMM_WORLD);
        else
            MPI_Recv(message, LONG_WORDS, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK_EQUAL(message[0], number);
    }
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    long before = peak_mib();
    outrun(rank);
    flood(rank, LONG_MESSAGES, LONG_WORDS);
    CHECK(peak_mib() - before < MOST_MIB);
    flood(rank, argc > 1 ? atoi(argv[1]) : MILLION, 1);
    return MPI_Finalize();
}
