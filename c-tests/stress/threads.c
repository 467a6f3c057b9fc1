/* Threads duplicate communicators and reduce on them all at once, and compete with MPI_Mprobe for the
 * messages on a shared one. Each message must be received exactly once. */
// run: 2
#include <pthread.h>
#include <stdatomic.h>

#include "check.h"

enum { THREADS = 4, ROUNDS = 100 };

static int rank, size;
static MPI_Comm own[THREADS];
static atomic_int times_received[THREADS * ROUNDS];

static void *work(void *argument)
{
    MPI_Comm *parent = argument;
    for (int round = 0; round < ROUNDS; round++) {
        int id = (parent - own) * ROUNDS + round, sum, received;
        MPI_Comm copy;
        MPI_Comm_dup(*parent, &copy);
        MPI_Allreduce(&id, &sum, 1, MPI_INT, MPI_SUM, copy);
        MPI_Comm_free(&copy);
        CHECK_EQUAL(sum, id * size);

        MPI_Request request;
        MPI_Message message;
        MPI_Isend(&id, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD, &request);
        MPI_Mprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(&received, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(received >= 0 && received < THREADS * ROUNDS);
        times_received[received]++;
    }
    return NULL;
}

int main(void)
{
    int provided;
    pthread_t threads[THREADS];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    CHECK_EQUAL(provided, MPI_THREAD_MULTIPLE);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    for (int t = 0; t < THREADS; t++)
        MPI_Comm_dup(MPI_COMM_WORLD, &own[t]);
    for (int t = 0; t < THREADS; t++)
        CHECK(pthread_create(&threads[t], NULL, work, &own[t]) == 0);
    for (int t = 0; t < THREADS; t++) {
        CHECK(pthread_join(threads[t], NULL) == 0);
        MPI_Comm_free(&own[t]);
    }
    for (int id = 0; id < THREADS * ROUNDS; id++)
        CHECK_EQUAL(times_received[id], 1);
    return MPI_Finalize();
}
