/* Times MPI operations with standard calls only, so that one source serves every library.
 *
 * usage: mpibench [--threads] CASE...      (no CASE: list those for one host that need no --threads)
 * Rank 0 prints "CASE NANOSECONDS" per case: the median of five batches, per operation.
 * Every case checks the data that it moved and aborts the job if it is wrong.
 * All ranks must share one clock, that is, one machine. The file cases use the file that BENCH_FILE names. */
#include <mpi.h>
#include <pthread.h>
#include <string.h>

#include "stopwatch.h"

#define KIB 1024
#define MIB (1024 * KIB)
#define BUFFER_BYTES (32 * MIB)
#define WINDOW 64
#define DEPTH 2000
#define THREADS 2
#define FINE_BLOCK 64
#define BATCHES 5
#define BATCH_SECONDS 0.02

static int peer, batch;
static char *out, *in;

/* Data that differs with every batch, author and position. */
static long pattern(int author, long word)
{
    return ((long)batch << 40) + ((long)author << 28) + word;
}

static void fill(void *buffer, long bytes, int author)
{
    for (long k = 0; k < bytes / 8; k++)
        ((long *)buffer)[k] = pattern(author, k);
}

/* Checks every `step`th word from word `first` on. */
static void verify(const void *buffer, long bytes, int author, int first, int step)
{
    for (long k = first; k < bytes / 8; k += step)
        check(((const long *)buffer)[k] == pattern(author, k), "a payload");
}

/* A case runs `rounds` rounds and returns the seconds spent, divided by the operations in a round. */
typedef double run_fn(long rounds, int bytes);

static void bounce(void *buffer, int count, MPI_Datatype type)
{
    if (rank == 0)
        MPI_Send(buffer, count, type, peer, 0, WORLD);
    MPI_Recv(buffer, count, type, peer, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) {
        ++*(long *)buffer;
        MPI_Send(buffer, count, type, peer, 0, WORLD);
    }
}

/* One buffer travels back and forth, so each send reads what the last receive wrote. */
static double pingpong(long rounds, int bytes)
{
    fill(in, bytes, rank);
    start();
    for (long i = 0; i < rounds; i++)
        bounce(in, bytes, MPI_BYTE);
    double seconds = stop();
    check(*(long *)in == pattern(0, rounds), "pingpong");
    verify(in, bytes, 0, 1, 1);
    return seconds / 2;
}

/* Every other double of an array: the face of a grid. */
static MPI_Datatype strided_doubles(int bytes)
{
    MPI_Datatype vector, padded;
    MPI_Type_vector(bytes / 8, 1, 2, MPI_DOUBLE, &vector);
    MPI_Type_create_resized(vector, 0, 2 * (MPI_Aint)bytes, &padded);
    MPI_Type_commit(&padded);
    MPI_Type_free(&vector);
    return padded;
}

static double pingpong_strided(long rounds, int bytes)
{
    MPI_Datatype type = strided_doubles(bytes);
    fill(in, 2 * bytes, rank);
    start();
    for (long i = 0; i < rounds; i++)
        bounce(in, 1, type);
    double seconds = stop();
    check(*(long *)in == pattern(0, rounds), "pingpong_strided");
    verify(in, 2 * bytes, 0, 2, 2);
    verify(in, 2 * bytes, rank, 1, 2);
    MPI_Type_free(&type);
    return seconds / 2;
}

struct stream {
    long rounds;
    int bytes;
    MPI_Comm comm;
    char *out, *in;
};

/* One-way stream with WINDOW messages in flight, each to its own place. */
static void *run_stream(void *argument)
{
    const struct stream s = *(struct stream *)argument;
    MPI_Request requests[WINDOW];
    for (long i = 0; i < s.rounds; i++) {
        for (int k = 0; k < WINDOW; k++) {
            if (rank == 0)
                MPI_Isend(s.out + k * s.bytes, s.bytes, MPI_BYTE, 1, 0, s.comm, &requests[k]);
            else
                MPI_Irecv(s.in + k * s.bytes, s.bytes, MPI_BYTE, 0, 0, s.comm, &requests[k]);
        }
        MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
        if (rank == 0)
            MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, s.comm, MPI_STATUS_IGNORE);
        else
            MPI_Send(NULL, 0, MPI_BYTE, 0, 1, s.comm);
    }
    return NULL;
}

static double stream(long rounds, int bytes)
{
    fill(out, WINDOW * bytes, rank);
    start();
    run_stream(&(struct stream){rounds, bytes, WORLD, out, in});
    double seconds = stop();
    if (rank == 1)
        verify(in, WINDOW * bytes, 0, 0, 1);
    return seconds / WINDOW;
}

/* Each thread streams on a communicator of its own. */
static double stream_threads(long rounds, int bytes)
{
    struct stream streams[THREADS];
    pthread_t threads[THREADS];
    fill(out, THREADS * WINDOW * bytes, rank);
    for (int t = 0; t < THREADS; t++) {
        streams[t] = (struct stream){rounds, bytes, MPI_COMM_NULL, out + t * WINDOW * bytes, in + t * WINDOW * bytes};
        MPI_Comm_dup(WORLD, &streams[t].comm);
    }
    start();
    for (int t = 0; t < THREADS; t++)
        check(!pthread_create(&threads[t], NULL, run_stream, &streams[t]), "pthread_create");
    for (int t = 0; t < THREADS; t++)
        pthread_join(threads[t], NULL);
    double seconds = stop();
    for (int t = 0; t < THREADS; t++)
        MPI_Comm_free(&streams[t].comm);
    if (rank == 1)
        verify(in, THREADS * WINDOW * bytes, 0, 0, 1);
    return seconds / (THREADS * WINDOW);
}

static void send_all_tags(void)
{
    static MPI_Request requests[DEPTH];
    static int tags[DEPTH];
    for (int tag = 0; tag < DEPTH; tag++) {
        tags[tag] = tag + batch;
        MPI_Isend(&tags[tag], 1, MPI_INT, 0, tag, WORLD, &requests[tag]);
    }
    MPI_Send(NULL, 0, MPI_BYTE, 0, DEPTH, WORLD);
    MPI_Waitall(DEPTH, requests, MPI_STATUSES_IGNORE);
}

static void await_all_tags(void)
{
    MPI_Recv(NULL, 0, MPI_BYTE, 1, DEPTH, WORLD, MPI_STATUS_IGNORE);
}

static void receive_newest_first(int source)
{
    for (int tag = DEPTH - 1, value; tag >= 0; tag--) {
        MPI_Recv(&value, 1, MPI_INT, source, tag, WORLD, MPI_STATUS_IGNORE);
        check(value == tag + batch, "match");
    }
}

/* DEPTH messages wait unexpected and are then received newest first. */
static double match_unexpected(long rounds, int any_source)
{
    start();
    for (long i = 0; i < rounds; i++) {
        if (rank == 1)
            send_all_tags();
        else
            await_all_tags(), receive_newest_first(any_source ? MPI_ANY_SOURCE : 1);
        MPI_Barrier(WORLD);
    }
    return stop() / DEPTH;
}

/* DEPTH receives are posted and their messages then arrive in the opposite order. */
static double match_posted(long rounds, int any_source)
{
    static MPI_Request requests[DEPTH];
    int *values = (int *)in;
    start();
    for (long i = 0; i < rounds; i++) {
        for (int tag = DEPTH - 1; rank == 0 && tag >= 0; tag--)
            MPI_Irecv(&values[tag], 1, MPI_INT, any_source ? MPI_ANY_SOURCE : 1, tag, WORLD, &requests[tag]);
        MPI_Barrier(WORLD);
        if (rank == 1)
            send_all_tags();
        else
            MPI_Waitall(DEPTH, requests, MPI_STATUSES_IGNORE), await_all_tags();
    }
    double seconds = stop();
    for (int tag = 0; rank == 0 && tag < DEPTH; tag++)
        check(values[tag] == tag + batch, "match_posted");
    return seconds / DEPTH;
}

/* A probe that finds nothing, behind DEPTH unexpected messages. */
static double iprobe_miss(long rounds, int unused)
{
    (void)unused;
    double seconds = 0;
    if (rank == 1)
        send_all_tags();
    else {
        await_all_tags();
        started = now();
        for (long i = 0; i < rounds; i++) {
            int found;
            MPI_Iprobe(1, DEPTH + 1, WORLD, &found, MPI_STATUS_IGNORE);
            check(!found, "iprobe_miss");
        }
        seconds = elapsed = now() - started;
        for (int tag = 0, value; tag < DEPTH; tag++)
            MPI_Recv(&value, 1, MPI_INT, 1, tag, WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(WORLD);
    return seconds;
}

static double barrier(long rounds, int unused)
{
    (void)unused;
    start();
    for (long i = 0; i < rounds; i++)
        MPI_Barrier(WORLD);
    return stop();
}

static double ibarrier(long rounds, int unused)
{
    (void)unused;
    start();
    for (long i = 0; i < rounds; i++) {
        MPI_Request request;
        MPI_Ibarrier(WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return stop();
}

static double sum_doubles(long rounds, int bytes, int to_all)
{
    double *mine = (double *)out, *sum = (double *)in;
    int count = bytes / 8;
    for (int k = 0; k < count; k++)
        mine[k] = k + batch;
    start();
    for (long i = 0; i < rounds; i++) {
        mine[0] = i;
        if (to_all)
            MPI_Allreduce(mine, sum, count, MPI_DOUBLE, MPI_SUM, WORLD);
        else
            MPI_Reduce(mine, sum, count, MPI_DOUBLE, MPI_SUM, 0, WORLD);
        if (to_all || rank == 0)
            check(sum[0] == (double)i * size, "sum");
    }
    double seconds = stop();
    for (int k = 1; k < count && (to_all || rank == 0); k++)
        check(sum[k] == (double)(k + batch) * size, "sum");
    return seconds;
}

static double allreduce(long rounds, int bytes)
{
    return sum_doubles(rounds, bytes, 1);
}

/* Reductions back to back: the other ranks run ahead and flood the root. */
static double reduce_flood(long rounds, int bytes)
{
    return sum_doubles(rounds, bytes, 0);
}

/* The root moves on each round, so no rank can run ahead. */
static double bcast(long rounds, int bytes)
{
    fill(in, bytes, rank);
    start();
    for (long i = 0; i < rounds; i++) {
        int root = i % size;
        if (rank == root)
            *(long *)in = i;
        MPI_Bcast(in, bytes, MPI_BYTE, root, WORLD);
        check(*(long *)in == i, "bcast");
    }
    double seconds = stop();
    verify(in, bytes, 0, 1, 1);
    return seconds;
}

static double exchange(long rounds, int count, MPI_Datatype type, int extent, int step)
{
    for (int r = 0; r < size; r++)
        fill(out + r * extent, extent, rank * size + r);
    start();
    for (long i = 0; i < rounds; i++) {
        for (int r = 0; r < size; r++)
            *(long *)(out + r * extent) = i + rank;
        MPI_Alltoall(out, count, type, in, count, type, WORLD);
        for (int r = 0; r < size; r++)
            check(*(long *)(in + r * extent) == i + r, "alltoall");
    }
    double seconds = stop();
    for (int r = 0; r < size; r++)
        verify(in + r * extent, extent, r * size + rank, step, step);
    return seconds;
}

static double alltoall(long rounds, int bytes)
{
    return exchange(rounds, bytes, MPI_BYTE, bytes, 1);
}

static double alltoall_strided(long rounds, int bytes)
{
    MPI_Datatype type = strided_doubles(bytes);
    double seconds = exchange(rounds, 1, type, 2 * bytes, 2);
    MPI_Type_free(&type);
    return seconds;
}

enum flavor { ALLOCATED, CREATED };
enum access { PUT_FLUSH, RPUT_RGET, FETCH_ADD, ACCUMULATE };

static void access_once(enum access access, long i, int bytes, MPI_Win win)
{
    long got, one = 1;
    MPI_Request request;
    switch (access) {
    case PUT_FLUSH:
        got = i + 1;
        MPI_Put(&got, 1, MPI_LONG, 1, 0, 1, MPI_LONG, win);
        MPI_Win_flush(1, win);
        break;
    case RPUT_RGET:
        got = i + 1;
        MPI_Rput(&got, 1, MPI_LONG, 1, 0, 1, MPI_LONG, win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Win_flush(1, win);
        MPI_Rget(&got, 1, MPI_LONG, 1, 0, 1, MPI_LONG, win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        check(got == i + 1, "rget");
        break;
    case FETCH_ADD:
        MPI_Fetch_and_op(&one, &got, MPI_LONG, 1, 0, MPI_SUM, win);
        MPI_Win_flush(1, win);
        check(got == i, "fetch_and_op");
        break;
    case ACCUMULATE:
        MPI_Accumulate(out, bytes / 8, MPI_LONG, 1, 0, bytes / 8, MPI_LONG, MPI_SUM, win);
        MPI_Win_flush(1, win);
        break;
    }
}

/* Rank 0 works on rank 1's window in a passive-target epoch; every word ends up as `rounds`. */
static double passive(long rounds, int bytes, enum flavor flavor, enum access access)
{
    MPI_Win win;
    long *base = (long *)in;
    if (flavor == ALLOCATED)
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, WORLD, &base, &win);
    else
        MPI_Win_create(base, bytes, 1, MPI_INFO_NULL, WORLD, &win);
    for (int k = 0; k < bytes / 8; k++)
        base[k] = 0, ((long *)out)[k] = 1;
    MPI_Win_lock_all(0, win);
    MPI_Win_sync(win);
    start();
    for (long i = 0; rank == 0 && i < rounds; i++)
        access_once(access, i, bytes, win);
    double seconds = stop();
    MPI_Barrier(WORLD);
    MPI_Win_sync(win);
    for (int k = 0; rank == 1 && k < bytes / 8; k++)
        check(base[k] == rounds, "passive target");
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    return seconds;
}

static double put_flush(long rounds, int bytes)
{
    return passive(rounds, bytes, ALLOCATED, PUT_FLUSH);
}
static double put_created(long rounds, int bytes)
{
    return passive(rounds, bytes, CREATED, PUT_FLUSH);
}
static double rput_rget(long rounds, int bytes)
{
    return passive(rounds, bytes, ALLOCATED, RPUT_RGET);
}
static double fetch_add(long rounds, int bytes)
{
    return passive(rounds, bytes, ALLOCATED, FETCH_ADD);
}
static double accumulate(long rounds, int bytes)
{
    return passive(rounds, bytes, ALLOCATED, ACCUMULATE);
}

static double fence_shared(long rounds, int unused)
{
    (void)unused;
    MPI_Win win;
    long *base;
    MPI_Win_allocate_shared(8, 8, MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_fence(0, win);
    start();
    for (long i = 1; i <= rounds; i++) {
        MPI_Put(&i, 1, MPI_LONG, (rank + 1) % size, 0, 1, MPI_LONG, win);
        MPI_Win_fence(0, win);
    }
    double seconds = stop();
    check(*base == rounds, "fence_shared");
    MPI_Win_free(&win);
    return seconds;
}

static double win_shared_cycle(long rounds, int bytes)
{
    start();
    for (long i = 0; i < rounds; i++) {
        MPI_Win win;
        char *base;
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, &base, &win);
        base[0] = 1;
        MPI_Win_free(&win);
    }
    return stop();
}

static double comm_dup_cycle(long rounds, int unused)
{
    (void)unused;
    start();
    for (long i = 0; i < rounds; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        MPI_Barrier(comm);
        MPI_Comm_free(&comm);
    }
    return stop();
}

static void write_all(MPI_File file)
{
    MPI_File_write_at_all(file, 0, out, MIB, MPI_BYTE, MPI_STATUS_IGNORE);
}

static void read_all(MPI_File file)
{
    MPI_File_read_at_all(file, 0, in, MIB, MPI_BYTE, MPI_STATUS_IGNORE);
}

/* Each rank has 1 MiB of one file, in blocks that the ranks take in turn. The file stays in the page cache. */
static double collective_file(long rounds, int block, void (*access)(MPI_File))
{
    const char *path = getenv("BENCH_FILE");
    MPI_File file;
    MPI_Datatype blocks;
    MPI_Type_vector(MIB / block, block, size * block, MPI_BYTE, &blocks);
    MPI_Type_commit(&blocks);
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    check(path && MPI_File_open(WORLD, path, mode, MPI_INFO_NULL, &file) == MPI_SUCCESS, "opening BENCH_FILE");
    MPI_File_set_view(file, (MPI_Offset)rank * block, MPI_BYTE, blocks, "native", MPI_INFO_NULL);
    fill(out, MIB, rank);
    write_all(file);
    start();
    for (long i = 0; i < rounds; i++)
        access(file);
    double seconds = stop();
    read_all(file);
    verify(in, MIB, rank, 0, 1);
    MPI_File_close(&file);
    MPI_Type_free(&blocks);
    return seconds;
}

static double file_write(long rounds, int block)
{
    return collective_file(rounds, block, write_all);
}
static double file_read(long rounds, int block)
{
    return collective_file(rounds, block, read_all);
}

enum needs { ANY_RANKS, PAIR, THREADED_PAIR, FAR_PAIR };

static const struct bench_case {
    const char *name;
    run_fn *run;
    int argument;
    enum needs needs;
} cases[] = {
    {"pingpong_8", pingpong, 8, PAIR},
    {"pingpong_1k", pingpong, KIB, PAIR},
    {"pingpong_16k", pingpong, 16 * KIB, PAIR},
    {"pingpong_256k", pingpong, 256 * KIB, PAIR},
    {"pingpong_1m", pingpong, MIB, FAR_PAIR},
    {"pingpong_16m", pingpong, 16 * MIB, PAIR},
    {"pingpong_strided_64k", pingpong_strided, 64 * KIB, PAIR},
    {"stream_8", stream, 8, PAIR},
    {"stream_256k", stream, 256 * KIB, PAIR},
    {"stream_two_threads_8", stream_threads, 8, THREADED_PAIR},
    {"match_unexpected", match_unexpected, 0, PAIR},
    {"match_any_source", match_unexpected, 1, PAIR},
    {"match_posted", match_posted, 0, PAIR},
    {"match_posted_any", match_posted, 1, PAIR},
    {"iprobe_miss", iprobe_miss, 0, PAIR},
    {"barrier", barrier, 0, ANY_RANKS},
    {"ibarrier", ibarrier, 0, ANY_RANKS},
    {"allreduce_8", allreduce, 8, ANY_RANKS},
    {"allreduce_1m", allreduce, MIB, ANY_RANKS},
    {"reduce_flood_8", reduce_flood, 8, ANY_RANKS},
    {"bcast_64k", bcast, 64 * KIB, ANY_RANKS},
    {"alltoall_8", alltoall, 8, ANY_RANKS},
    {"alltoall_256k", alltoall, 256 * KIB, ANY_RANKS},
    {"alltoall_strided_16k", alltoall_strided, 16 * KIB, ANY_RANKS},
    {"put_flush_8", put_flush, 8, PAIR},
    {"put_created_8", put_created, 8, PAIR},
    {"rput_rget_8", rput_rget, 8, PAIR},
    {"fetch_add", fetch_add, 8, PAIR},
    {"accumulate_64k", accumulate, 64 * KIB, PAIR},
    {"fence_shared", fence_shared, 0, ANY_RANKS},
    {"win_shared_cycle", win_shared_cycle, 4 * KIB, ANY_RANKS},
    {"comm_dup_cycle", comm_dup_cycle, 0, ANY_RANKS},
    {"write_all_1m", file_write, MIB, ANY_RANKS},
    {"write_all_interleaved_1m", file_write, FINE_BLOCK, ANY_RANKS},
    {"read_all_1m", file_read, MIB, ANY_RANKS},
    {"read_all_interleaved_1m", file_read, FINE_BLOCK, ANY_RANKS},
};
#define CASES (sizeof cases / sizeof *cases)

/* Grows the batch until it lasts BATCH_SECONDS on rank 0, then takes the median of BATCHES. */
static double measure(const struct bench_case *c)
{
    long rounds = c->needs == ANY_RANKS ? 8 : 1;
    c->run(1, c->argument);
    for (;; rounds *= 2) {
        batch++;
        c->run(rounds, c->argument);
        int long_enough = elapsed >= BATCH_SECONDS;
        MPI_Bcast(&long_enough, 1, MPI_INT, 0, WORLD);
        if (long_enough)
            break;
    }
    double seconds[BATCHES];
    for (int b = 0; b < BATCHES; b++)
        TIME_AT_WANTED_DISTANCE(seconds[b], (batch++, c->run(rounds, c->argument) / rounds));
    return median(seconds, BATCHES);
}

int main(int argc, char **argv)
{
    if (argc == 1) {
        for (size_t k = 0; k < CASES; k++)
            if (cases[k].needs <= PAIR)
                puts(cases[k].name);
        return 0;
    }
    int threads = !strcmp(argv[1], "--threads"), provided;
    MPI_Init_thread(&argc, &argv, threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    check(!threads || provided == MPI_THREAD_MULTIPLE, "MPI_Init_thread");
    peer = 1 - rank;
    if (size == 2)
        open_probe(rank == 0);
    out = malloc(BUFFER_BYTES);
    in = malloc(BUFFER_BYTES);
    for (int a = 1 + threads; a < argc; a++) {
        if (!strcmp(argv[a], "startup"))
            continue;
        const struct bench_case *c = cases;
        while (c < cases + CASES && strcmp(c->name, argv[a]))
            c++;
        check(c < cases + CASES && (c->needs == ANY_RANKS || size == 2), "the case's name or number of ranks");
        check(c->needs != THREADED_PAIR || threads, "a case that needs --threads");
        double seconds = measure(c);
        if (rank == 0)
            printf("%s %.1f\n", c->name, seconds * 1e9), fflush(stdout);
    }
    return MPI_Finalize();
}
