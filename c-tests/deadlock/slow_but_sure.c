/* Correct programs in which the ranks wait for many times the delay. None may be ended, and none gets a report. */
// run: 3 SKEIN_DEADLOCK_DELAY=30ms
// slow: 3 SKEIN_DEADLOCK_DELAY=30ms SKEIN_PRETEND_NODES=3
#include "check.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* Longer than a real deadlock takes to be found with that delay. */
enum { LONG_MS = 700 };

static int rank, size, word;

static void compute(void)
{
    for (double start = MPI_Wtime(); MPI_Wtime() - start < LONG_MS / 1000.0;) {
    }
}

static void receive_from(int source) { MPI_Recv(&word, 1, MPI_INT, source, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }

static void send_to(int destination) { MPI_Send(&rank, 1, MPI_INT, destination, 0, MPI_COMM_WORLD); }

/* Starts a child that ends after a long time. If `process` is not 0, that is stopped meanwhile. */
static pid_t start_child(pid_t process)
{
    pid_t child = fork();
    if (child == 0) {
        usleep(process ? 300000 : 0);
        if (process)
            kill(process, SIGSTOP);
        usleep(LONG_MS * 1000 * (process ? 2 : 1));
        if (process)
            kill(process, SIGCONT);
        _exit(0);
    }
    return child;
}

/* Every rank is asleep most of the time, but never all at once. */
static void take_turns(void)
{
    for (int turn = 0; turn < 2 * size; turn++) {
        if (turn % size == rank)
            usleep(180000);
        MPI_Barrier(MPI_COMM_WORLD);
    }
}

static void *compute_and_send(void *unused)
{
    compute();
    send_to(rank);
    return unused;
}

static void *read_and_send(void *unused)
{
    int ends[2];
    char byte;
    CHECK_EQUAL(pipe(ends), 0);
    pid_t child = start_child(0);
    close(ends[1]);
    CHECK_EQUAL(read(ends[0], &byte, 1), 0);
    CHECK_EQUAL(waitpid(child, NULL, 0), child);
    send_to(rank);
    return unused;
}

/* The last rank does the work, in its main thread or another, while all wait for it. */
static void work_in(int is_threaded, void *(*work)(void *))
{
    pthread_t thread;
    if (rank == size - 1) {
        if (is_threaded)
            CHECK_EQUAL(pthread_create(&thread, NULL, work, NULL), 0);
        else
            work(NULL);
        receive_from(rank);
        if (is_threaded)
            pthread_join(thread, NULL);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

/* Rank 1 is stopped while it waits. Its message then arrives, and all the others wait for it. */
static void stopped_rank(void)
{
    if (rank == 0) {
        usleep(500000);
        send_to(1);
    } else if (rank == 1) {
        pid_t child = start_child(getpid());
        receive_from(0);
        CHECK_EQUAL(waitpid(child, NULL, 0), child);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

static void *idle(void *lock)
{
    pthread_mutex_lock(lock);
    pthread_mutex_unlock(lock);
    return NULL;
}

static void idle_pool(void)
{
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_t thread;
    pthread_mutex_lock(&lock);
    CHECK_EQUAL(pthread_create(&thread, NULL, idle, &lock), 0);
    work_in(0, compute_and_send);
    pthread_mutex_unlock(&lock);
    pthread_join(thread, NULL);
}

/* The whole job waits for another, which is slow to start and slow to work. */
static void spawned_job(char *program)
{
    MPI_Comm children;
    MPI_Comm_spawn(program, (char *[]){"child", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children,
                   MPI_ERRCODES_IGNORE);
    MPI_Bcast(&word, 1, MPI_INT, 0, children);
    MPI_Comm_disconnect(&children);
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Comm parent;
    if (argc > 1)
        usleep(LONG_MS * 1000);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        usleep(LONG_MS * 1000);
        MPI_Bcast(&word, 1, MPI_INT, MPI_ROOT, parent);
        MPI_Comm_disconnect(&parent);
        return MPI_Finalize();
    }

    char path[] = "stderr-XXXXXX", said[4096] = "";
    int original = dup(STDERR_FILENO), log = mkstemp(path);
    dup2(log, STDERR_FILENO);
    take_turns();
    work_in(0, read_and_send);
    work_in(1, compute_and_send);
    work_in(1, read_and_send);
    idle_pool();
    stopped_rank();
    spawned_job(argv[0]);
    dup2(original, STDERR_FILENO);
    if (pread(log, said, sizeof said - 1, 0) != 0)
        FAIL("the library said: %s", said);
    return MPI_Finalize();
}
