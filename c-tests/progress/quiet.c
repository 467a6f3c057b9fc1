/* Progress in the background costs nothing unless it is used. Blocking calls start no thread, and no thread of the
 * library's wakes in a rank that has nothing pending, whoever waits for it. */
// run: 2
// run: 2 SKEIN_PRETEND_NODES=2 FI_PROVIDER=tcp
// run: 2 SKEIN_BACKGROUND_PROGRESS=off
// native: it counts wake-ups
#include <sys/wait.h>

#include "away.h"

enum { WORDS = 1 << 18 };
static int data[WORDS];

static void start(MPI_Request *request)
{
    if (rank == 0)
        MPI_Isend(data, WORDS, MPI_INT, 1, 0, WORLD, request);
    else
        MPI_Irecv(data, WORDS, MPI_INT, 0, 0, WORLD, request);
}

/* Rank 1's threads must come to rest for longer than any tick, while rank 0 waits for it with an offer. */
static void expect_rest(void)
{
    if (rank == 0) {
        MPI_Send(data, WORDS, MPI_INT, 1, 0, WORLD);
        return;
    }
    for (int tries = 0, is_resting = 0; !is_resting; tries++) {
        long before = switches_of("skein-");
        CHECK(tries < 20);
        usleep(300000);
        is_resting = switches_of("skein-") == before;
    }
    MPI_Recv(data, WORDS, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

/* The child has none of the threads, and exits while its parent's are at work. */
static void start_and_fork(MPI_Request *request)
{
    int status;
    start(request);
    pid_t child = fork();
    if (child == 0)
        exit(0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(void)
{
    int is_on = !getenv("SKEIN_BACKGROUND_PROGRESS"), word;
    MPI_Request request;
    MPI_Win window;
    begin_at(MPI_THREAD_SINGLE);
    expect_rest();
    MPI_Sendrecv_replace(data, WORDS, MPI_INT, !rank, 0, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, data, WORDS, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQUAL(switches_of("skein-progress"), -1);

    if (is_on) {
        finish_alone(0, 0, 0, start_and_fork);
        CHECK(rank == 0 || switches_of("skein-progress") >= 0);
    } else {
        start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQUAL(switches_of("skein-"), -1);
    }
    MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    expect_rest();
    MPI_Win_free(&window);
    MPI_Finalize();
    for (int tries = 0; switches_of("skein-progress") >= 0; tries++)
        CHECK(tries < 10000 && usleep(1000) == 0);
    return 0;
}
