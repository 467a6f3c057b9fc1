/* Fails, or dawdles, in the way that the argument names. The scripts find the lines by their comments. */
#define _GNU_SOURCE
#include <errno.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

static const char *way;
static int rank;
static int *volatile nowhere;
static void (*volatile nothing)(void);
static volatile int is_endless = 1;

static int is(const char *name)
{
    return !strcmp(way, name);
}

static int recurse(int depth)
{
    volatile char room[200] = {0};
    return is_endless ? recurse(depth + 1) + room[0] : 0;
}

static void *in_thread(void *unused)
{
    *nowhere = 2; /* thread */
    return unused;
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

/* With a second thread, the C library finds the damage while it holds the heap's lock. */
static void damage_heap(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, idle, NULL);
    char *volatile block = malloc(100000);
    memset(block, 0x7f, 100064);
    block = malloc(120000); /* heap */
}

static void damage_stack(void)
{
    void **volatile frame = __builtin_frame_address(0);
    frame[0] = frame[1] = (void *)24;
    abort(); /* stack */
}

static void leave(int number)
{
    _exit(number);
}

/* As PETSc does. */
static void abort_job(int number)
{
    MPI_Abort(MPI_COMM_WORLD, number);
}

static void fail(void)
{
    pthread_t thread;
    if (is("null") || is("handled") || is("restored"))
        *nowhere = 1; /* null */
    if (is("wild")) {
        signal(SIGSEGV, abort_job);
        nothing = (void (*)(void))4096;
    }
    if (is("call") || is("wild"))
        nothing(); /* call */
    if (is("abort"))
        abort(); /* abort */
    if (is("overflow"))
        recurse(0); /* overflow */
    if (is("thread") && !pthread_create(&thread, NULL, in_thread, NULL))
        pthread_join(thread, NULL);
    if (is("heap"))
        damage_heap();
    if (is("stack"))
        damage_stack();
    if (is("buffer"))
        MPI_Sendrecv((void *)64, 9, MPI_INT, 0, 0, (int[9]){0}, 9, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE); /* buffer */
    if (is("error"))
        MPI_Send(&rank, 1, MPI_INT, 99, 0, MPI_COMM_WORLD); /* error */
    if (is("mpi_abort"))
        MPI_Abort(MPI_COMM_WORLD, 3); /* mpi_abort */
    if (is("roots"))
        MPI_Bcast(&rank, 1, MPI_INT, rank, MPI_COMM_WORLD); /* roots */
}

/* None of these sleeps may ever end. */
static void dawdle(void)
{
    struct epoll_event event;
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* receive */
    else if (rank == 1)
        epoll_wait(epoll_create1(0), &event, 1, -1); /* epoll */
    else if (rank == 2)
        while (is_endless) {} /* spin */
    else
        sleep(1000); /* sleep */
    MPI_Abort(MPI_COMM_WORLD, errno);
}

int main(int argc, char **argv)
{
    way = argv[argc - 1];
    if (is("handled"))
        signal(SIGSEGV, leave);
    MPI_Init(NULL, NULL);
    if (is("restored"))
        signal(SIGSEGV, signal(SIGSEGV, leave));
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    /* So that the first to fail does not end the others before they can. */
    signal(SIGTERM, is("dawdle") ? SIG_DFL : SIG_IGN);
    MPI_Barrier(MPI_COMM_WORLD);
    if (is("dawdle"))
        dawdle(); /* dawdle */
    fail(); /* fail */
    return MPI_Finalize();
}
