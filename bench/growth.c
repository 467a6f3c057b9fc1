/* One job of the growth table.
 *
 * usage: growth WHAT COUNT
 * Rank 0 prints the milliseconds that the work took, and the most KiB that a rank held for it at its peak. That leaves
 * out the program's own buffers, and counts a shared page in equal parts. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD

enum { COLLECTIVE_ROUNDS = 100, BOUNCES = 4 };

static int rank, size;
static double started, seconds, kib_before, kib;

static void check(int holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "rank %d: wrong result in %s\n", rank, what);
    MPI_Abort(WORLD, 1);
}

/* Program code is left out, since its share falls as the ranks grow. */
static double held_kib(void)
{
    char line[256];
    double total = 0, part;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    check(file != NULL, "/proc/self/smaps_rollup");
    while (fgets(line, sizeof line, file))
        if (sscanf(line, "Pss_Anon: %lf", &part) == 1 || sscanf(line, "Pss_Shmem: %lf", &part) == 1)
            total += part;
    fclose(file);
    return total;
}

static void *touched(size_t bytes)
{
    void *memory = malloc(bytes);
    check(memory != NULL, "malloc");
    return memset(memory, 1, bytes);
}

static void start(void)
{
    kib_before = held_kib();
    MPI_Barrier(WORLD);
    started = MPI_Wtime();
}

/* Notes the memory, and takes the time for that off the clock. */
static void peak(void)
{
    MPI_Barrier(WORLD);
    double paused = MPI_Wtime();
    kib = held_kib() - kib_before;
    MPI_Barrier(WORLD);
    started += MPI_Wtime() - paused;
}

static void stop(void)
{
    MPI_Barrier(WORLD);
    seconds = MPI_Wtime() - started;
}

/* Each rank talks to its neighbours and joins reductions. All of its memory counts. */
static void ranks(int count)
{
    check(count == size, "the number of ranks");
    start();
    kib_before = 0;
    for (int round = 0, below, sum; round < COLLECTIVE_ROUNDS; round++) {
        MPI_Sendrecv(&round, 1, MPI_INT, (rank + 1) % size, 0, &below, 1, MPI_INT, (rank + size - 1) % size, 0, WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Allreduce(&below, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        check(sum == round * size, "ranks");
    }
    peak();
    stop();
}

static void send_tags(int count)
{
    for (int tag = 0; rank == 1 && tag < count; tag++)
        MPI_Send(&tag, 1, MPI_INT, 0, tag, WORLD);
}

/* Receives are posted, and their messages arrive in the opposite order. */
static void posted(int count)
{
    int *values = touched(count * sizeof *values);
    MPI_Request *requests = touched(count * sizeof *requests);
    start();
    for (int tag = count - 1; rank == 0 && tag >= 0; tag--)
        MPI_Irecv(&values[tag], 1, MPI_INT, 1, tag, WORLD, &requests[tag]);
    MPI_Barrier(WORLD);
    send_tags(count);
    peak();
    if (rank == 0)
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    stop();
    for (int tag = 0; rank == 0 && tag < count; tag++)
        check(values[tag] == tag, "posted");
}

/* Messages wait, and are received newest first. */
static void unexpected(int count)
{
    start();
    send_tags(count);
    peak();
    for (int tag = count - 1, value; rank == 0 && tag >= 0; tag--) {
        MPI_Recv(&value, 1, MPI_INT, 1, tag, WORLD, MPI_STATUS_IGNORE);
        check(value == tag, "unexpected");
    }
    stop();
}

/* All are alive at once, and each is used. */
static void communicators(int count)
{
    MPI_Comm *comms = touched(count * sizeof *comms);
    start();
    for (int k = 0, sum; k < count; k++) {
        MPI_Comm_dup(WORLD, &comms[k]);
        MPI_Allreduce(&k, &sum, 1, MPI_INT, MPI_SUM, comms[k]);
        check(sum == k * size, "communicators");
    }
    peak();
    for (int k = 0; k < count; k++)
        MPI_Comm_free(&comms[k]);
    stop();
}

static void bytes(int count)
{
    char *data = touched(count);
    start();
    for (int bounce = 0; bounce < BOUNCES; bounce++) {
        if (rank == bounce % 2) {
            data[count - 1] = bounce;
            MPI_Send(data, count, MPI_BYTE, 1 - rank, 0, WORLD);
        } else {
            MPI_Recv(data, count, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
            check(data[count - 1] == bounce, "bytes");
        }
    }
    peak();
    stop();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(int);
    } works[] = {{"ranks", ranks},           {"posted", posted}, {"unexpected", unexpected},
                 {"communicators", communicators}, {"bytes", bytes}};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    for (size_t k = 0; argc == 3 && k < sizeof works / sizeof *works; k++)
        if (!strcmp(argv[1], works[k].name))
            works[k].run(atoi(argv[2]));
    check(started != 0, "the arguments");
    MPI_Allreduce(MPI_IN_PLACE, &kib, 1, MPI_DOUBLE, MPI_MAX, WORLD);
    if (rank == 0)
        printf("milliseconds %.3f\nkib %.0f\n", seconds * 1000, kib);
    return MPI_Finalize();
}
