/* Several threads make communicators at once, in every way, and none gets another's. */
// run: 3
#include <pthread.h>

#include "check.h"

enum { THREADS = 4, ROUNDS = 40 };

static MPI_Comm parents[THREADS];
static MPI_Group everybody;

static void *construct(void *argument)
{
    int thread = (MPI_Comm *)argument - parents, size;
    char tag[] = {'a' + thread, 0};
    MPI_Group_size(everybody, &size);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm comm;
        MPI_Request request = MPI_REQUEST_NULL;
        switch ((round + thread / 2) % 5) {
        case 0: MPI_Comm_idup(parents[thread], &comm, &request); break;
        case 1: MPI_Comm_dup(parents[thread], &comm); break;
        case 2: MPI_Comm_split(parents[thread], 0, 0, &comm); break;
        case 3: MPI_Comm_create_group(MPI_COMM_WORLD, everybody, thread, &comm); break;
        default: MPI_Comm_create_from_group(everybody, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        int sum = thread * ROUNDS + round;
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
        CHECK_EQUAL(sum, size * (thread * ROUNDS + round));
        MPI_Comm_free(&comm);
    }
    return NULL;
}

int main(void)
{
    int provided;
    pthread_t threads[THREADS];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_group(MPI_COMM_WORLD, &everybody);
    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &parents[i]);
    for (int i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], NULL, construct, &parents[i]));
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return MPI_Finalize();
}
