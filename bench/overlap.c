/* Overlap and threads. The argument chooses a part, and each line that it prints is a name and nanoseconds.
 *
 * lost     2 ranks. What a waiter loses because its partner computes, over the time with a partner that waits too.
 * self     1 rank. A message to the rank itself, from one thread and from each of two, on communicators of their own.
 * streams  2 ranks of 4 threads. A message of a stream, all threads together.
 * file     1 rank. A write, as much computing, and both at once. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD

enum { MOST_THREADS = 4, WINDOW = 64, TRIALS = 31, LONGEST = 4 << 20, FILE_BYTES = 256 << 20 };

static int rank;
static MPI_Status *volatile ignored = MPI_STATUSES_IGNORE;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static void spin_until(double end)
{
    while (now() < end) {}
}

static int compare(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

static double median(double *times, int count)
{
    qsort(times, count, sizeof *times, compare);
    return times[count / 2];
}

static char *filled(size_t bytes) { return memset(malloc(bytes), 1, bytes); }

enum operation { SEND, RECEIVE, STRIDED_RECEIVE, ALLREDUCE };

/* Rank 1 starts first. Rank 0's time from its own start. */
static double time_operation(enum operation operation, int bytes, int partner_computes)
{
    static char *out, *in;
    double times[TRIALS];
    MPI_Datatype type = MPI_LONG;
    MPI_Request request;
    int count = bytes / sizeof(long);
    if (!out)
        out = filled(2 * LONGEST), in = filled(2 * LONGEST);
    if (operation == STRIDED_RECEIVE && rank == 1) {
        MPI_Type_vector(count / 8, 8, 16, MPI_LONG, &type), MPI_Type_commit(&type);
        count = 1;
    }
    for (int trial = 0; trial < TRIALS; trial++) {
        MPI_Barrier(WORLD);
        spin_until(now() + (rank == 0 ? 1e6 + trial * 1e5 : 0));
        double began = now();
        if (operation == ALLREDUCE)
            MPI_Iallreduce(out, in, count, type, MPI_SUM, WORLD, &request);
        else if ((operation == SEND) == (rank == 0))
            MPI_Issend(out, count, type, !rank, 0, WORLD, &request);
        else
            MPI_Irecv(in, count, type, !rank, 0, WORLD, &request);
        spin_until(began + (rank == 1 && partner_computes ? 15e6 : 0));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        times[trial] = now() - began;
    }
    if (type != MPI_LONG)
        MPI_Type_free(&type);
    return median(times, TRIALS);
}

static void lost(void)
{
    const struct {
        const char *name;
        enum operation operation;
        int bytes;
    } cases[] = {{"ssend_8", SEND, 8}, {"send_256k", SEND, 256 << 10}, {"send_4m", SEND, LONGEST},
                 {"recv_256k", RECEIVE, 256 << 10}, {"recv_strided_256k", STRIDED_RECEIVE, 256 << 10},
                 {"iallreduce_256k", ALLREDUCE, 256 << 10}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        double base = time_operation(cases[i].operation, cases[i].bytes, 0);
        double more = time_operation(cases[i].operation, cases[i].bytes, 1) - base;
        if (rank == 0)
            printf("lost_%s %.0f\n", cases[i].name, more < 1 ? 1 : more);
    }
}

struct job {
    MPI_Comm comm;
    int tag, bytes, rounds;
};

static pthread_barrier_t gate;

static void *send_to_self(void *argument)
{
    struct job job = *(struct job *)argument;
    char *out = filled(job.bytes), *in = filled(job.bytes);
    MPI_Request request;
    pthread_barrier_wait(&gate);
    for (int round = 0; round < job.rounds; round++) {
        MPI_Irecv(in, job.bytes, MPI_BYTE, 0, 0, job.comm, &request);
        MPI_Send(out, job.bytes, MPI_BYTE, 0, 0, job.comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    pthread_barrier_wait(&gate);
    free(out), free(in);
    return NULL;
}

/* Windows of messages from rank 0, each of which rank 1 confirms. */
static void *stream(void *argument)
{
    struct job job = *(struct job *)argument;
    char *data = filled((size_t)WINDOW * job.bytes);
    MPI_Request requests[WINDOW];
    pthread_barrier_wait(&gate);
    for (int round = 0; round < job.rounds; round++) {
        for (int i = 0; i < WINDOW; i++)
            if (rank == 0)
                MPI_Isend(data + i * job.bytes, job.bytes, MPI_BYTE, 1, job.tag, job.comm, &requests[i]);
            else
                MPI_Irecv(data + i * job.bytes, job.bytes, MPI_BYTE, 0, job.tag, job.comm, &requests[i]);
        MPI_Waitall(WINDOW, requests, ignored);
        if (rank == 0)
            MPI_Recv(NULL, 0, MPI_BYTE, 1, job.tag, job.comm, MPI_STATUS_IGNORE);
        else
            MPI_Send(NULL, 0, MPI_BYTE, 0, job.tag, job.comm);
    }
    pthread_barrier_wait(&gate);
    free(data);
    return NULL;
}

/* The time of a round, over all threads' rounds. */
static double time_threads(void *(*work)(void *), int threads, int share, int bytes, int rounds)
{
    pthread_t ids[MOST_THREADS];
    struct job jobs[MOST_THREADS];
    for (int t = 0; t < threads; t++) {
        jobs[t] = (struct job){t > 0 && share ? jobs[0].comm : MPI_COMM_NULL, t, bytes, rounds};
        if (t == 0 || !share)
            MPI_Comm_dup(WORLD, &jobs[t].comm);
    }
    pthread_barrier_init(&gate, NULL, threads + 1);
    for (int t = 0; t < threads; t++)
        pthread_create(&ids[t], NULL, work, &jobs[t]);
    MPI_Barrier(WORLD);
    pthread_barrier_wait(&gate);
    double began = now();
    pthread_barrier_wait(&gate);
    double time = now() - began;
    for (int t = threads - 1; t >= 0; t--) {
        pthread_join(ids[t], NULL);
        if (t == 0 || !share)
            MPI_Comm_free(&jobs[t].comm);
    }
    pthread_barrier_destroy(&gate);
    return time / rounds / threads;
}

static void self(void)
{
    for (int threads = 1; threads <= 2; threads++) {
        printf("self_8_threads_%d %.1f\n", threads, time_threads(send_to_self, threads, 0, 8, 500000));
        printf("self_1m_threads_%d %.0f\n", threads, time_threads(send_to_self, threads, 0, 1 << 20, 1500));
    }
}

static void streams(void)
{
    for (int share = 0; share <= 1; share++) {
        double small = time_threads(stream, MOST_THREADS, share, 8, 300) / WINDOW;
        double large = time_threads(stream, MOST_THREADS, share, 64 << 10, 20) / WINDOW;
        const char *name = share ? "one_comm" : "own_comms";
        if (rank == 0)
            printf("stream_8_%s %.1f\nstream_64k_%s %.0f\n", name, small, name, large), fflush(stdout);
    }
}

/* Work of a fixed amount, which takes longer if it has to share a core. */
static void compute(long steps)
{
    for (volatile long step = 0; step < steps; step++) {}
}

static void file(void)
{
    char *data = filled(FILE_BYTES);
    double writing[3], computing[3], both[3], began = now();
    MPI_File file;
    MPI_Request request;
    compute(20000000);
    double step = (now() - began) / 20000000;
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_write_at(file, 0, data, FILE_BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
    for (int trial = 0; trial < 3; trial++) {
        began = now();
        MPI_File_write_at(file, 0, data, FILE_BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
        writing[trial] = now() - began, began = now();
        compute(writing[trial] / step);
        computing[trial] = now() - began, began = now();
        MPI_File_iwrite_at(file, 0, data, FILE_BYTES, MPI_BYTE, &request);
        compute(writing[trial] / step);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        both[trial] = now() - began;
    }
    MPI_File_close(&file);
    printf("file_write %.0f\nfile_compute %.0f\n", median(writing, 3), median(computing, 3));
    printf("file_iwrite_and_compute %.0f\n", median(both, 3));
}

int main(int argc, char **argv)
{
    const char *part = argc > 1 ? argv[1] : "";
    int provided, has_threads = strcmp(part, "self") == 0 || strcmp(part, "streams") == 0;
    MPI_Init_thread(NULL, NULL, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    if (has_threads)
        (strcmp(part, "self") == 0 ? self : streams)();
    else
        (strcmp(part, "file") == 0 ? file : lost)();
    return MPI_Finalize();
}
