/* Communicators in different lanes: a wait on one advances all, arrays may mix them, every way of making one works, and
 * a thread that is stuck inside one lane keeps nobody out of another. */
// run: 2
// run: 2 SKEIN_BACKGROUND_PROGRESS=off SKEIN_QUEUE_SLOTS=4
// run: 3 SKEIN_LANES=3 SKEIN_RINGS=1
// run: 2 SKEIN_LANES=1
// run: 2 mixed
// slow: 4 SKEIN_PRETEND_NODES=2
// slow: 2 SKEIN_CHECK=on SKEIN_CHECK_BUFFERING=off
// native: it handles a fault
#include <pthread.h>
#include <signal.h>

#include "away.h"

enum { COMMS = 6, LONG = 100000, FLOOD = 2000, RECYCLED = 300 };

static MPI_Comm comms[COMMS];
static int next, previous, out[LONG], in[COMMS][LONG];
static MPI_Status *volatile ignored = MPI_STATUSES_IGNORE;

static void make_comms(void)
{
    int is_periodic = 0;
    MPI_Request request;
    MPI_Group group;
    MPI_Comm_group(WORLD, &group);
    comms[0] = WORLD;
    MPI_Comm_dup(WORLD, &comms[1]);
    MPI_Comm_idup(comms[1], &comms[2], &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Comm_split(comms[2], 0, rank, &comms[3]);
    MPI_Comm_create_group(comms[3], group, 0, &comms[4]);
    MPI_Cart_create(comms[4], 1, &size, &is_periodic, 0, &comms[5]);
    MPI_Group_free(&group);
}

static void mix_in_arrays(void)
{
    MPI_Request requests[3 * COMMS];
    int indices[3 * COMMS], count = 0, sum[COMMS];
    for (int way = 0; way < 4; way++) {
        int length = way % 2 ? LONG : 1;
        for (int c = 0; c < COMMS; c++) {
            in[c][length - 1] = -1;
            MPI_Irecv(in[c], length, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[c], &requests[c]);
            MPI_Isend(out, length, MPI_INT, next, 0, comms[c], &requests[2 * COMMS - 1 - c]);
            MPI_Iallreduce(&out[c], &sum[c], 1, MPI_INT, MPI_SUM, comms[c], &requests[2 * COMMS + c]);
        }
        if (way == 0)
            MPI_Waitall(3 * COMMS, requests, ignored);
        for (count = 0; way == 1 && count != MPI_UNDEFINED;)
            MPI_Waitsome(3 * COMMS, requests, &count, indices, ignored);
        for (count = 0; way == 2 && count != MPI_UNDEFINED;)
            MPI_Waitany(3 * COMMS, requests, &count, MPI_STATUS_IGNORE);
        for (count = 0; way == 3 && !count;)
            MPI_Testall(3 * COMMS, requests, &count, ignored);
        for (int c = 0; c < COMMS; c++)
            CHECK(in[c][length - 1] == length - 1 && sum[c] == c * size);
    }
}

/* Rank 1 waits in one lane for what rank 0 sends only once two others have advanced, of which one has no receive. */
static void *advance_others(void *unused)
{
    static char room[2 * sizeof out];
    int word, bytes;
    void *address;
    MPI_Request request;
    if (rank == 0) {
        MPI_Buffer_attach(room, sizeof room);
        MPI_Bsend(out, LONG, MPI_INT, 1, 0, comms[1]);
        MPI_Buffer_detach(&address, &bytes);
        for (int i = 0; i < FLOOD; i++)
            MPI_Send(&out[i], 1, MPI_INT, 1, 0, comms[2]);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, comms[3]);
    } else if (rank == 1) {
        MPI_Irecv(in[1], LONG, MPI_INT, 0, 0, comms[1], &request);
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, comms[3], MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < FLOOD; i++) {
            MPI_Recv(&word, 1, MPI_INT, 0, 0, comms[2], MPI_STATUS_IGNORE);
            CHECK_EQUAL(word, i);
        }
    }
    MPI_Barrier(comms[4]);
    return unused;
}

static void start_long(MPI_Request *request) { MPI_Iallreduce(out, in[0], LONG, MPI_INT, MPI_MAX, comms[5], request); }

/* A message that nobody receives never shows on a later communicator, whatever lane that gets. */
static void recycle(void)
{
    for (int round = 0; round < RECYCLED; round++) {
        int word;
        MPI_Comm copy;
        MPI_Comm_split(WORLD, 0, (rank + round) % size, &copy);
        MPI_Comm_rank(copy, &word);
        int after = (word + 1) % size;
        MPI_Sendrecv(&round, 1, MPI_INT, after, 0, &word, 1, MPI_INT, MPI_ANY_SOURCE, 0, copy, MPI_STATUS_IGNORE);
        CHECK_EQUAL(word, round);
        if (!getenv("SKEIN_CHECK"))
            MPI_Send(&round, 1, MPI_INT, after, 0, copy);
        MPI_Comm_free(&copy);
    }
}

static char *trap;
static size_t page;
static atomic_int is_trapped, may_go_on;

static void on_fault(int signal)
{
    (void)signal;
    for (is_trapped = 1; !may_go_on;)
        usleep(100);
    mprotect(trap, page, PROT_READ | PROT_WRITE);
}

static void *copy_into_trap(void *comm)
{
    MPI_Sendrecv(out, 1, MPI_INT, rank, 0, trap, 1, MPI_INT, rank, 0, *(MPI_Comm *)comm, MPI_STATUS_IGNORE);
    return NULL;
}

static void *pass_by(void *comm)
{
    for (int i = 0; i < 1000; i++)
        MPI_Sendrecv(out, 1, MPI_INT, next, 0, in[0], 1, MPI_INT, previous, 0, *(MPI_Comm *)comm, MPI_STATUS_IGNORE);
    return NULL;
}

/* One thread stops in the middle of a copy, with its lane's lock, while another exchanges messages. */
static void share_no_lock(void)
{
    pthread_t stuck, passing;
    page = sysconf(_SC_PAGESIZE);
    trap = mmap(NULL, page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, on_fault);
    meet();
    CHECK(pthread_create(&stuck, NULL, copy_into_trap, &comms[1]) == 0);
    while (!is_trapped)
        usleep(100);
    CHECK(pthread_create(&passing, NULL, pass_by, &comms[2]) == 0 && pthread_join(passing, NULL) == 0);
    may_go_on = 1;
    CHECK(pthread_join(stuck, NULL) == 0);
    signal(SIGSEGV, SIG_DFL);
}

/* Long messages to the rank itself, from threads that share a lane. */
static void *send_to_self(void *place)
{
    int *into = place, tag = (into - in[0]) / LONG;
    MPI_Request request;
    for (int round = 0; round < 40; round++) {
        into[LONG - 1] = -1;
        if (round % 2) {
            MPI_Irecv(into, LONG, MPI_INT, rank, tag, comms[3], &request);
            MPI_Send(out, LONG, MPI_INT, rank, tag, comms[3]);
        } else {
            MPI_Isend(out, LONG, MPI_INT, rank, tag, comms[3], &request);
            MPI_Recv(into, LONG, MPI_INT, rank, tag, comms[3], MPI_STATUS_IGNORE);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQUAL(into[LONG - 1], LONG - 1);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[2];
    const char *number = getenv("PMI_RANK");
    int is_mixed = argc > 1 && strcmp(argv[1], "mixed") == 0;
    begin_at(is_mixed && number && atoi(number) == 1 ? MPI_THREAD_SERIALIZED : MPI_THREAD_MULTIPLE);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int i = 0; i < LONG; i++)
        out[i] = i;
    make_comms();
    mix_in_arrays();
    advance_others(NULL);
    recycle();
    CHECK(pthread_create(&threads[0], NULL, advance_others, NULL) == 0 && pthread_join(threads[0], NULL) == 0);
    for (int waiter = 0; waiter < size && !getenv("SKEIN_BACKGROUND_PROGRESS"); waiter++)
        finish_alone(waiter, 0, waiter, start_long);
    if (!is_mixed && !getenv("SKEIN_LANES") && !getenv("SKEIN_PRETEND_NODES") && !getenv("SKEIN_CHECK"))
        share_no_lock();
    for (int t = 0; t < 2 && !is_mixed; t++)
        CHECK(pthread_create(&threads[t], NULL, send_to_self, in[t]) == 0);
    for (int t = 0; t < 2 && !is_mixed; t++)
        CHECK(pthread_join(threads[t], NULL) == 0);
    for (int c = 1; c < COMMS; c++)
        MPI_Comm_free(&comms[c]);
    return MPI_Finalize();
}
