/* Programs that can never finish, one for each argument. The scripts beside this file read the reports. */
#include "check.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static int rank, size, word;
static char large[1 << 20];

static void receive_from(int source, int tag, MPI_Comm comm)
{
    MPI_Recv(&word, 1, MPI_INT, source, tag, comm, MPI_STATUS_IGNORE); /* the receive */
}

static void ring(void) { receive_from((rank + 1) % size, 7, MPI_COMM_WORLD); }

static void sends(void) { MPI_Send(large, sizeof large, MPI_CHAR, !rank, 3, MPI_COMM_WORLD); }

/* On 3 ranks, whose order is reversed. */
static void near_misses(void)
{
    MPI_Comm halo;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &halo);
    MPI_Comm_set_name(halo, "halo");
    if (rank == 0)
        receive_from(0, 7, halo);
    MPI_Send(&word, 1, MPI_INT, 2, rank == 2 ? 8 : 7, halo);
    MPI_Send(&word, 1, MPI_INT, 0, 7, MPI_COMM_WORLD);
}

static void requests(void)
{
    MPI_Request both[2];
    int index;
    if (rank == 1)
        MPI_Probe(MPI_ANY_SOURCE, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Irecv(&word, 1, MPI_INT, 1, MPI_ANY_TAG, MPI_COMM_WORLD, &both[0]);
    MPI_Issend(&size, 1, MPI_INT, 1, 6, MPI_COMM_WORLD, &both[1]);
    MPI_Waitany(2, both, &index, MPI_STATUS_IGNORE);
}

/* After enough barriers for them to use shared memory. */
static void barrier(void)
{
    MPI_Comm solver;
    MPI_Comm_dup(MPI_COMM_WORLD, &solver);
    MPI_Comm_set_name(solver, "solver");
    for (int i = 0; i < 100; i++)
        MPI_Barrier(solver);
    if (rank == 1)
        receive_from(0, 0, MPI_COMM_WORLD);
    MPI_Barrier(solver);
}

static void window(void)
{
    MPI_Win win;
    MPI_Win_create(large, sizeof large, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&word, 1, MPI_INT, !rank, 0, 1, MPI_INT, win);
    if (rank == 1)
        ring();
    MPI_Win_fence(0, win);
}

static void *idle(void *lock)
{
    pthread_mutex_lock(lock);
    return NULL;
}

static void ignore(int number) { (void)number; }

/* Gives the last rank something that might wake it. */
static void add_doubt(const char *kind)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_t thread;
    char port[MPI_MAX_PORT_NAME];
    if (!strcmp(kind, "thread")) {
        pthread_mutex_lock(&lock);
        CHECK_EQUAL(pthread_create(&thread, NULL, idle, &lock), 0);
    } else if (!strcmp(kind, "timer")) {
        alarm(1000);
    } else if (!strcmp(kind, "handler")) {
        signal(SIGUSR1, ignore);
    } else if (!strcmp(kind, "port")) {
        MPI_Open_port(MPI_INFO_NULL, port);
    }
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } kinds[] = {{"ring", ring},         {"sends", sends},     {"near_misses", near_misses},
                 {"requests", requests}, {"barrier", barrier}, {"window", window}};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 2 && rank == size - 1)
        add_doubt(argv[2]);
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (!strcmp(argv[1], kinds[i].name))
            kinds[i].run();
    MPI_Finalize();
    return 0;
}
