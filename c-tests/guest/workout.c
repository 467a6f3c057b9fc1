/* A correct program that takes many paths of the library, with buffers fresh from the heap, and frees all it makes.
 * The library must be a good guest in it: the arguments add interruptions, floating-point traps and child processes.
 * The scripts beside this file run it under checkers and in confined surroundings. */
// run: 3 signals traps children
// run: 3 SKEIN_PRETEND_NODES=2 signals traps children
// slow: 3 SKEIN_CMA=off SKEIN_MEMORY_BY_SOCKET=on signals traps children
// slow: 3 SKEIN_RENDEZVOUS=cma signals traps children
// native: valgrind checks a long write for longer than the signals allow; valgrind.sh runs it without them
#define _GNU_SOURCE
#include "check.h"

#include <errno.h>
#include <fenv.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { TRAPS = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW };

static int rank, size, left, right;
static volatile sig_atomic_t interruptions;

static void count(int number) { interruptions += number == SIGALRM; }

static void sleep_ms(int milliseconds)
{
    struct timespec rest = {0, milliseconds * 1000000L};
    for (double end = MPI_Wtime() + milliseconds / 1000.0; MPI_Wtime() < end;)
        nanosleep(&rest, NULL);
}

static double *filled(int words, int owner)
{
    double *data = malloc(words * sizeof *data);
    for (int i = 0; i < words; i++)
        data[i] = owner + i;
    return data;
}

/* Checks data that nothing but the library has written, and frees it. */
static void check_and_free(double *data, int words, int first, int step)
{
    for (int i = 0; i < words; i++)
        CHECK(data[i] == first + (double)step * i);
    free(data);
}

static void messages(MPI_Comm comm, int words)
{
    double *out = filled(words, rank), *in = malloc(words * sizeof *in);
    MPI_Request request;
    MPI_Isend(out, words, MPI_DOUBLE, right, 0, comm, &request);
    /* The receiver of a long message fetches it meanwhile. */
    sleep_ms(rank == 0 ? 5 : 0);
    MPI_Recv(in, words, MPI_DOUBLE, left, 0, comm, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_and_free(in, words, left, 1);

    MPI_Datatype every_other;
    MPI_Type_vector(words / 2, 1, 2, MPI_DOUBLE, &every_other);
    MPI_Type_commit(&every_other);
    in = malloc(words * sizeof *in);
    MPI_Sendrecv(out, 1, every_other, right, 0, in, words / 2, MPI_DOUBLE, left, 0, comm, MPI_STATUS_IGNORE);
    check_and_free(in, words / 2, left, 2);
    MPI_Type_free(&every_other);

    /* Sending what was never written is no error, and must not taint what comes next. */
    double *blank = malloc(words * sizeof *blank);
    MPI_Sendrecv_replace(blank, words, MPI_DOUBLE, right, 0, left, 0, comm, MPI_STATUS_IGNORE);
    MPI_Bcast(blank, words, MPI_DOUBLE, 0, comm);
    free(blank);
    free(out);
}

static void fortran_kinds(void)
{
    MPI_Datatype integer[2], real[2], complex_type[2];
    for (int i = 0; i < 2; i++) {
        MPI_Type_create_f90_integer(3, &integer[i]);
        MPI_Type_create_f90_real(6, MPI_UNDEFINED, &real[i]);
        MPI_Type_create_f90_complex(MPI_UNDEFINED, 30, &complex_type[i]);
    }
    CHECK(integer[0] == integer[1] && real[0] == real[1] && complex_type[0] == complex_type[1]);
}

static void collectives(MPI_Comm comm, int words)
{
    double *out = filled(words, rank), *in = malloc(words * sizeof *in);
    MPI_Request request;
    MPI_Allreduce(out, in, words, MPI_DOUBLE, MPI_SUM, comm);
    check_and_free(in, words, size * (size - 1) / 2, size);
    in = malloc(words * sizeof *in);
    MPI_Iallreduce(out, in, words, MPI_DOUBLE, MPI_MAX, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_and_free(in, words, size - 1, 1);
    in = rank == 1 ? filled(words, 1) : malloc(words * sizeof *in);
    MPI_Bcast(in, words, MPI_DOUBLE, 1, comm);
    check_and_free(in, words, 1, 1);
    in = malloc(size * words * sizeof *in);
    MPI_Allgather(out, words, MPI_DOUBLE, in, words, MPI_DOUBLE, comm);
    check_and_free(in, words, 0, 1);
    free(out);
}

/* The target sleeps while its memory is written. */
static void one_sided(MPI_Comm comm, int words, int is_dynamic)
{
    double *out = filled(words, rank), *exposed = malloc(words * sizeof *out), *back = malloc(words * sizeof *out);
    MPI_Aint own = 0, theirs;
    MPI_Win win;
    if (is_dynamic) {
        MPI_Win_create_dynamic(MPI_INFO_NULL, comm, &win);
        MPI_Win_attach(win, exposed, words * sizeof *out);
        MPI_Get_address(exposed, &own);
    } else {
        MPI_Win_create(exposed, words * sizeof *out, 1, MPI_INFO_NULL, comm, &win);
    }
    MPI_Sendrecv(&own, 1, MPI_AINT, left, 0, &theirs, 1, MPI_AINT, right, 0, comm, MPI_STATUS_IGNORE);
    sleep_ms(rank == 1 ? 10 : 0);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, win);
    MPI_Put(out, words, MPI_DOUBLE, right, theirs, words, MPI_DOUBLE, win);
    MPI_Win_flush(right, win);
    MPI_Get_accumulate(out, words, MPI_DOUBLE, back, words, MPI_DOUBLE, right, theirs, words, MPI_DOUBLE, MPI_SUM, win);
    MPI_Win_unlock(right, win);
    MPI_Barrier(comm);
    if (is_dynamic)
        MPI_Win_detach(win, exposed);
    MPI_Win_free(&win);
    check_and_free(exposed, words, 2 * left, 2);
    check_and_free(back, words, rank, 1);
    free(out);
}

static void files(MPI_Comm comm, int words)
{
    double *out = filled(words, rank), *in = malloc(words * sizeof *in);
    MPI_Offset bytes = words * sizeof *in;
    MPI_File file;
    MPI_File_open(comm, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_atomicity(file, 1);
    MPI_File_write_at_all(file, rank * bytes, out, words, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_Barrier(comm);
    MPI_File_read_at_all(file, left * bytes, in, words, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    check_and_free(in, words, left, 1);
    free(out);
}

/* A child that runs the exit handlers, with a send of its parent's under way, harms nothing. */
static void children(MPI_Comm comm)
{
    enum { WORDS = 100000 };
    double *out = filled(WORDS, rank), *in = malloc(WORDS * sizeof *in);
    MPI_Request request;
    int status = -1;
    MPI_Isend(out, WORDS, MPI_DOUBLE, right, 0, comm, &request);
    pid_t child = fork();
    if (child == 0) {
        memset(out, 0, WORDS * sizeof *out);
        exit(3);
    }
    while (waitpid(child, &status, 0) < 0)
        CHECK_EQUAL(errno, EINTR);
    CHECK_EQUAL(WEXITSTATUS(status), 3);
    CHECK_EQUAL(system("! ls -l /proc/self/fd | grep memfd:skein"), 0);
    MPI_Recv(in, WORDS, MPI_DOUBLE, left, 0, comm, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_and_free(in, WORDS, left, 1);
    free(out);
}

struct signals {
    void (*handlers[NSIG])(int);
    char is_blocked[NSIG];
};

static void note_signals(struct signals *state, const struct signals *earlier)
{
    sigset_t mask;
    memset(state, 0, sizeof *state);
    sigprocmask(SIG_BLOCK, NULL, &mask);
    for (int number = 1; number < SIGRTMAX; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        /* The library takes the signals of a crash if nobody has them. */
        int is_crash = number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE || number == SIGABRT;
        state->handlers[number] = is_crash && earlier && earlier->handlers[number] == SIG_DFL ? SIG_DFL : action.sa_handler;
        state->is_blocked[number] = sigismember(&mask, number) == 1;
    }
}

static int has(char **arguments, const char *word)
{
    return *arguments && (!strcmp(*arguments, word) || has(arguments + 1, word));
}

int main(int argc, char **argv)
{
    struct signals before, after;
    MPI_Comm comm;
    if (has(argv, "signals")) {
        /* Without SA_RESTART, so that every slow system call fails. */
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = count}, NULL);
        sigaction(SIGTERM, &(struct sigaction){.sa_handler = count}, NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
    }
    if (has(argv, "traps"))
        feenableexcept(TRAPS);
    int traps = fegetexcept();
    note_signals(&before, NULL);

    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    for (int words = 2; words < 200000; words *= 16) {
        messages(comm, words);
        for (int round = 0; round < (words < 1000 ? 20 : 2); round++)
            collectives(comm, words);
        one_sided(comm, words, 0);
        one_sided(comm, words, 1);
        files(comm, words);
    }
    fortran_kinds();
    if (has(argv, "children"))
        children(comm);
    /* The others wait long enough to describe themselves. */
    sleep_ms(rank == 0 ? 400 : 0);
    MPI_Comm_free(&comm);
    MPI_Finalize();

    note_signals(&after, &before);
    CHECK(!memcmp(&before, &after, sizeof before));
    CHECK_EQUAL(fegetexcept(), traps);
    CHECK_EQUAL(interruptions > 0, has(argv, "signals"));
    return 0;
}
