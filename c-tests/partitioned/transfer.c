/* Partitions travel one by one, from many threads, whichever way the two sides cut the buffer. */
// run: 2
// run: 2 SKEIN_CMA=off SKEIN_EAGER_LIMIT=128
#include <pthread.h>

#include "check.h"

enum { THREADS = 4, TOTAL = 3 * 5 * 7 * 1024 };

static int rank, data[2 * TOTAL];
static MPI_Request request;

static void open_pair(int sent, int received, MPI_Datatype receive_type, int ints_in_type)
{
    if (rank == 0)
        MPI_Psend_init(data, sent, TOTAL / sent, MPI_INT, 1, 3, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Precv_init(data, received, TOTAL / received / ints_in_type, receive_type, 0, 3, MPI_COMM_WORLD,
                       MPI_INFO_NULL, &request);
}

static void start_round(int round)
{
    for (int i = 0; i < 2 * TOTAL; i++)
        data[i] = rank ? -1 : i + round;
    MPI_Start(&request);
}

/* The receiver has the sender's int i at i * stride. */
static void finish_round(int round, int stride)
{
    int count;
    MPI_Status status;
    MPI_Wait(&request, &status);
    if (rank == 0)
        return;
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(count == TOTAL && status.MPI_SOURCE == 0 && status.MPI_TAG == 3);
    for (int i = 0; i < 2 * TOTAL; i++)
        CHECK_EQUAL(data[i], i % stride || i / stride >= TOTAL ? -1 : i / stride + round);
}

/* The sender holds the others back until the receiver has seen the last partition. */
static void one_before_the_others(void)
{
    int flag = 0;
    open_pair(3, 6, MPI_INT, 1);
    start_round(0);
    if (rank == 0)
        MPI_Pready(2, request);
    while (rank == 1 && !flag)
        MPI_Parrived(request, 4, &flag);
    if (rank == 1) {
        CHECK_EQUAL(data[TOTAL / 6 * 4], TOTAL / 6 * 4);
        MPI_Parrived(request, 3, &flag);
        CHECK(!flag);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        MPI_Pready_range(0, 1, request);
    finish_round(0, 1);
    MPI_Request_free(&request);
}

/* With many ints in a type, the sender's partitions end inside the receiver's elements. */
static void strided(int ints_in_type)
{
    MPI_Datatype spaced, type;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_contiguous(ints_in_type, spaced, &type), MPI_Type_commit(&type);
    open_pair(5, 3, type, ints_in_type);
    MPI_Type_free(&type), MPI_Type_free(&spaced);
    for (int round = 0; round < 3; round++) {
        start_round(round);
        if (rank == 0)
            MPI_Pready_list(5, (int[]){4, 1, 2, 0, 3}, request);
        finish_round(round, 2);
    }
    MPI_Request_free(&request);
}

static void *ready_every_fourth(void *first)
{
    for (int partition = (long)first; partition < 256; partition += THREADS)
        MPI_Pready(partition, request);
    return NULL;
}

static void from_threads(void)
{
    pthread_t threads[THREADS];
    open_pair(256, 7, MPI_INT, 1);
    for (int round = 0; round < 5; round++) {
        start_round(round);
        for (long i = 0; rank == 0 && i < THREADS; i++)
            CHECK(!pthread_create(&threads[i], NULL, ready_every_fourth, (void *)i));
        finish_round(round, 1);
        for (int i = 0; rank == 0 && i < THREADS; i++)
            pthread_join(threads[i], NULL);
    }
    MPI_Request_free(&request);
}

/* Pairs with one tag match in the order of their creation, not of their starts. A pair that is never used counts. */
static void matching_order(int peer)
{
    int sent[3] = {10, 11, 12}, received[3] = {0};
    MPI_Request sends[3], receives[3];
    for (int i = 0; i < 3; i++)
        MPI_Precv_init(&received[i], 1, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &receives[i]);
    MPI_Request_free(&receives[0]);
    for (int i = 0; i < 3; i++)
        MPI_Psend_init(&sent[i], 1, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &sends[i]);
    MPI_Request_free(&sends[0]);
    for (int i = 2; i > 0; i--)
        MPI_Start(&sends[i]), MPI_Pready(0, sends[i]);
    MPI_Startall(2, receives + 1);
    MPI_Status statuses[3] = {[2].MPI_ERROR = -1};
    MPI_Waitall(3, receives, statuses), MPI_Waitall(3, sends, MPI_STATUSES_IGNORE);
    CHECK(statuses[2].MPI_SOURCE == peer && statuses[2].MPI_ERROR == MPI_SUCCESS);
    CHECK(received[0] == 0 && received[1] == 11 && received[2] == 12);
    for (int i = 1; i < 3; i++)
        MPI_Request_free(&sends[i]), MPI_Request_free(&receives[i]);
}

int main(void)
{
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    one_before_the_others();
    strided(1), strided(7 * 1024 * 5);
    matching_order(!rank), matching_order(rank);
    from_threads();
    return MPI_Finalize();
}
