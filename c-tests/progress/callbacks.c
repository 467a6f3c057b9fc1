/* A reduction function of the program's runs in the background only under MPI_THREAD_MULTIPLE. The library's own round
 * there as on the program's thread, and trap nothing. */
// run: 3 single
// run: 3 multiple
// run: 3 SKEIN_PRETEND_NODES=3 single
// native: valgrind ignores rounding modes
#define _GNU_SOURCE
#include <fenv.h>
#include <float.h>
#include <pthread.h>

#include "away.h"

static pthread_t main_thread;
static atomic_int foreign_calls;
static MPI_Op op;
static double given[2], sums[2];

/* glibc takes this out of every thread's stack. */
_Thread_local char ballast[4 << 20];

static void add(void *in, void *inout, int *length, MPI_Datatype *type)
{
    volatile char frame[256 << 10];
    (void)type;
    for (size_t i = 0; i < sizeof frame; i += 1024)
        frame[i] = ballast[i], ballast[i] = frame[i];
    foreign_calls += !pthread_equal(pthread_self(), main_thread);
    for (int i = 0; i < *length; i++)
        ((double *)inout)[i] += ((double *)in)[i];
}

static void start(MPI_Request *request) { MPI_Iallreduce(given, sums, 2, MPI_DOUBLE, op, WORLD, request); }

static void reduce_by_callback(int is_multiple)
{
    MPI_Request request;
    MPI_Op_create(add, 1, &op);
    given[0] = 1;
    for (int waiter = 0; waiter < size; waiter++) {
        if (is_multiple) {
            finish_alone(waiter, 0, 0, start);
        } else {
            start(&request);
            if (rank != waiter)
                usleep(50000);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        CHECK(sums[0] == size);
    }
    int calls = foreign_calls;
    MPI_Allreduce(MPI_IN_PLACE, &calls, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQUAL(calls > 0, is_multiple);
    MPI_Op_free(&op);
}

static void round_upwards(void)
{
    op = MPI_SUM;
    given[0] = rank == 0 ? 1 : 0x1p-80, given[1] = 0;
    CHECK(fesetround(FE_UPWARD) == 0);
    for (int waiter = 0; waiter < size; waiter++) {
        finish_alone(waiter, 0, 0, start);
        CHECK(sums[0] > 1);
    }
    CHECK(fesetround(FE_TONEAREST) == 0);
}

/* Rank 0 has the traps, and has left MPI before there is anything to add. */
static void overflow(void)
{
    MPI_Request request;
    given[0] = DBL_MAX;
    meet();
    if (rank == 0) {
        feenableexcept(FE_OVERFLOW);
        MPI_Ireduce(given, sums, 1, MPI_DOUBLE, MPI_SUM, 0, WORLD, &request);
        MPI_Request next;
        MPI_Irecv(NULL, 0, MPI_INT, 1, 0, WORLD, &next);
        MPI_Request_free(&next);
    }
    meet();
    if (rank > 0) {
        MPI_Ireduce(given, NULL, 1, MPI_DOUBLE, MPI_SUM, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    meet();
    if (rank == 1)
        MPI_Ssend(NULL, 0, MPI_INT, 0, 0, WORLD);
    while (rank == 0 && !(*(volatile double *)sums > DBL_MAX))
        usleep(100);
    fedisableexcept(FE_OVERFLOW);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    int is_multiple = argc > 1 && strcmp(argv[1], "multiple") == 0;
    main_thread = pthread_self();
    begin_at(is_multiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    reduce_by_callback(is_multiple);
    round_upwards();
    overflow();
    return MPI_Finalize();
}
