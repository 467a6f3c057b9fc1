/* With triggers, MPI_Ibarrier completes through a rank in the middle of the tree that makes no further MPI call, while
 * none of Skein's threads runs. Without them it stalls until that rank calls again. Files are the signals.
 * Rank 2 is the middle one: rank 3 is its child, and it enters only after rank 2 has left the library. */
// run: 4 SKEIN_PRETEND_NODES=4 SKEIN_NETWORK_THREAD=off FI_PROVIDER=sockets triggered
// run: 4 SKEIN_PRETEND_NODES=4 SKEIN_NETWORK_THREAD=off FI_PROVIDER=sockets SKEIN_COLL_TRIGGERS=off two_level
#include <fcntl.h>
#include <unistd.h>

#include "uses.h"

enum { MIDDLE = 2, RANKS = 4, TESTS = 50 };

static int rank;

static const char *file(int round, const char *event, int author)
{
    static char name[64];
    snprintf(name, sizeof name, "%d-%s-%d", round, event, author);
    return name;
}

static void announce(int round, const char *event)
{
    CHECK(close(creat(file(round, event, rank), 0600)) == 0);
}

static void await(int round, const char *event, int author)
{
    while (access(file(round, event, author), F_OK) != 0)
        usleep(1000);
}

/* With no thread to send them, a rank's earlier messages may need its calls until the others have them. */
static void settle(int round)
{
    announce(round, "settled");
    for (int other = 0, found; other < RANKS; other++)
        for (; access(file(round, "settled", other), F_OK) != 0; usleep(1000))
            MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

static void check_barrier(int round, MPI_Comm comm, const char *algorithm)
{
    int is_triggered = !strcmp(algorithm, "triggered"), done = 0;
    unsigned long long before = uses("barrier", algorithm);
    MPI_Request request;
    settle(round);
    if (rank != MIDDLE)
        await(round, "entered", MIDDLE);
    MPI_Ibarrier(comm, &request);
    announce(round, "entered");
    for (int other = 0; other < RANKS; other++)
        await(round, "entered", other);

    if (rank == MIDDLE) {
        for (int other = 0; other < RANKS; other++)
            if (other != MIDDLE)
                await(round, "seen", other);
    } else if (is_triggered) {
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        for (int test = 0; test < TESTS; test++, usleep(2000)) {
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
            CHECK(!done);
        }
    }
    announce(round, "seen");
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(uses("barrier", algorithm), before + 1);
}

int main(int argc, char **argv)
{
    MPI_Comm duplicate;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    check_barrier(0, MPI_COMM_WORLD, argv[1]);
    check_barrier(1, MPI_COMM_WORLD, argv[1]);

    /* Other communicators get their counters in their first blocking barrier. */
    MPI_Comm_dup(MPI_COMM_WORLD, &duplicate);
    MPI_Barrier(duplicate);
    check_barrier(2, duplicate, argv[1]);
    MPI_Comm_free(&duplicate);
    return MPI_Finalize();
}
