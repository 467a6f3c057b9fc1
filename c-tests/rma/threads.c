/* Threads share one window and one target, and each gets distinct tickets from a counter there. */
// run: 2 SKEIN_CROWDED=off
// run: 2 SKEIN_CMA=off
// run: 2 SKEIN_PRETEND_NODES=2
// run: 2 SKEIN_PRETEND_NODES=2 SKEIN_RMA_NIC=on
#include <pthread.h>

#include "windows.h"

enum { THREADS = 3, TICKETS = 300 };

static struct window w;
static char taken[THREADS * TICKETS];

static void *take_tickets(void *unused)
{
    int other = 1 - rank, one = 1, ticket;
    for (int i = 0; i < TICKETS; i++) {
        MPI_Accumulate(&one, 1, MPI_INT, other, w.start[other] + sizeof(int), 1, MPI_INT, MPI_SUM, w.win);
        MPI_Fetch_and_op(&one, &ticket, MPI_INT, other, w.start[other], MPI_SUM, w.win);
        MPI_Win_flush(other, w.win);
        CHECK(ticket >= 0 && ticket < THREADS * TICKETS && !taken[ticket]++);
    }
    return unused;
}

int main(void)
{
    pthread_t threads[THREADS];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (enum kind kind = 0; kind < KINDS; kind++) {
        w = open_window(kind, 2 * sizeof(int));
        memset(taken, 0, sizeof taken);
        MPI_Win_lock_all(0, w.win);
        for (int i = 0; i < THREADS; i++)
            CHECK(pthread_create(&threads[i], NULL, take_tickets, NULL) == 0);
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
        MPI_Win_unlock_all(w.win);
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK_EQUAL(((int *)w.memory)[1], THREADS * TICKETS);
        close_window(&w);
    }
    return MPI_Finalize();
}
