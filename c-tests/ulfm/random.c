/* A program drawn from a seed, whose ranks a timer kills at any instruction. It sends messages, runs collectives, makes
 * communicators, windows and files, and replaces its dead. No call may hang, and one that succeeds has the right data.
 * The arguments are the seed and the number of steps. `soak` runs it for many seeds. */
// run: 6 SKEIN_FAULT_TOLERANCE=on 1 40
// run: 5 SKEIN_FAULT_TOLERANCE=on SKEIN_PRETEND_NODES=2 2 24
// slow: 4 SKEIN_FAULT_TOLERANCE=on SKEIN_QUEUE_SLOTS=2 SKEIN_RINGS=1 SKEIN_EAGER_LIMIT=128 3 40
// slow: 5 SKEIN_FAULT_TOLERANCE=on SKEIN_POOL_SIZE=0 SKEIN_CMA=off SKEIN_RINGS=0 4 40
// slow: 5 SKEIN_FAULT_TOLERANCE=on SKEIN_RENDEZVOUS=pipeline SKEIN_COLL_SHARED_AFTER=0 5 40
// slow: 4 SKEIN_FAULT_TOLERANCE=on SKEIN_RENDEZVOUS=cma SKEIN_COLL_SHARED_AFTER=0 SKEIN_DEATH_GRACE=0 6 40
// slow: 4 SKEIN_FAULT_TOLERANCE=on SKEIN_RMA_PATH=messages SKEIN_UNEXPECTED_LIMIT=0 SKEIN_COLL_SELECTION=off 7 40
// slow: 6 SKEIN_FAULT_TOLERANCE=on SKEIN_PRETEND_NODES=3 SKEIN_PRETEND_LAYOUT=cyclic SKEIN_COLL_SHARED_AFTER=0 8 24
// slow: 9 SKEIN_FAULT_TOLERANCE=on SKEIN_COLL_SHARED_AFTER=0 SKEIN_COLL_FLAT_RANKS=2 SKEIN_COLL_FAN_IN=3 9 30
// slow: 4 SKEIN_FAULT_TOLERANCE=on SKEIN_COLL_SHARED_AFTER=0 SKEIN_COLL_CROWDED=off 10 40
// native: valgrind holds signals back
#include "operations.h"
#include <time.h>

static char *program;
static MPI_Comm comm;
static int is_immortal;

/* What a new rank is told. */
static struct {
    uint64_t history; /* The outcomes of all agreements so far, from which the next step is drawn. */
    int steps_left, full_size, founder;
} job;

static void die_soon(void)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec delay = {.it_value.tv_nsec = 1000L * (1 + mix(stream) % (8 << mix(stream + 1) % 10))};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 && timer_settime(timer, 0, &delay, NULL) == 0);
}

/* Gives one rank a few milliseconds at most to live, now and then. */
static void tempt_fate(int odds)
{
    int is_time = draw(odds) == 0, victim = draw(size_of(comm));
    if (is_time && victim == rank_in(comm) && size_of(comm) > 2 && !is_immortal)
        die_soon();
}

/* Whether all have succeeded and none has died. Ranks whose histories differ notice it here. */
static int agree(int has_succeeded)
{
    int history = (int)(job.history >> 34 << 1), flag = history | has_succeeded, code;
    if (draw(2)) {
        code = MPIX_Comm_agree(comm, &flag);
    } else {
        MPI_Request request;
        CHECK_CLASS(MPIX_Comm_iagree(comm, &flag, &request), MPI_SUCCESS);
        code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    CHECK(code == MPI_SUCCESS || class_of(code) == MPIX_ERR_PROC_FAILED);
    CHECK_EQUAL(flag & ~1, history);
    CHECK(has_succeeded || !(flag & 1));
    stream = job.history = mix(job.history + 2 * (flag & 1) + (code == MPI_SUCCESS));
    return flag & 1 && code == MPI_SUCCESS;
}

/* The same, where ranks that have failed may have left others waiting. */
static int settle(int has_succeeded)
{
    uint64_t history = job.history;
    if (!has_succeeded)
        CHECK_CLASS(MPIX_Comm_revoke(comm), MPI_SUCCESS);
    stream = mix(~history);
    return agree(has_succeeded);
}

static void shrink_either_way(void)
{
    tempt_fate(6);
    if (draw(2)) {
        shrink(&comm);
    } else {
        MPI_Comm old = comm;
        MPI_Request request;
        CHECK_CLASS(MPIX_Comm_ishrink(old, &comm, &request), MPI_SUCCESS);
        CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
        MPI_Comm_free(&old);
    }
    stream = job.history = mix(job.history + size_of(comm));
}

static void discard(MPI_Comm *other)
{
    if (*other != MPI_COMM_NULL) {
        CHECK_CLASS(MPIX_Comm_revoke(*other), MPI_SUCCESS);
        CHECK_CLASS(MPI_Comm_free(other), MPI_SUCCESS);
    }
}

/* Spawns ranks in the place of the dead. Those that do not get as far as the broadcast kill themselves. */
static int replenish(void)
{
    MPI_Comm children = MPI_COMM_NULL, whole = MPI_COMM_NULL;
    int missing = job.full_size - size_of(comm), root = draw(size_of(comm));
    tempt_fate(4);
    int code = MPI_Comm_spawn(program, MPI_ARGV_NULL, missing, MPI_INFO_NULL, root, comm, &children, MPI_ERRCODES_IGNORE);
    int is_whole = settle(class_of(code) != MPI_ERR_SPAWN && OK(code));
    if (is_whole) {
        tempt_fate(4);
        int is_merged = OK(MPI_Intercomm_merge(children, 0, &whole));
        if (!is_merged)
            MPIX_Comm_revoke(children);
        is_whole = settle(is_merged);
    }
    if (!is_whole) {
        discard(&children);
        discard(&whole);
        return 0;
    }
    MPI_Comm_free(&children);
    MPI_Comm_free(&comm);
    comm = whole;
    __typeof__(job) copy = job;
    return settle(OK(MPI_Bcast(&copy, sizeof copy, MPI_BYTE, 0, comm)));
}

static void recover(void)
{
    do
        shrink_either_way();
    while (size_of(comm) < job.full_size && draw(3) == 0 && !replenish());
}

static int derive(MPI_Comm *derived)
{
    int rank = rank_in(comm), size = size_of(comm), periodic = 1, cut = 1 + draw(size);
    MPI_Group all, some;
    MPI_Request request;
    switch (draw(7)) {
    case 0: return OK(MPI_Comm_dup(comm, derived));
    case 1:
        if (OK(MPI_Comm_idup(comm, derived, &request)) && finish(comm, 1, &request))
            return 1;
        *derived = MPI_COMM_NULL;
        return 0;
    case 2: return OK(MPI_Comm_split(comm, rank < cut, -rank, derived));
    case 3: return OK(MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, derived));
    case 4: return OK(MPI_Cart_create(comm, 1, &size, &periodic, 0, derived));
    }
    MPI_Comm_group(comm, &all);
    MPI_Group_range_incl(all, 1, (int[][3]){{0, cut - 1, 1}}, &some);
    int code = draw(2) ? MPI_Comm_create(comm, some, derived) : MPI_Comm_create_group(comm, some, 7, derived);
    MPI_Group_free(&some);
    MPI_Group_free(&all);
    return OK(code);
}

static int use_communicator(void)
{
    MPI_Comm derived = MPI_COMM_NULL;
    int is_made = settle(derive(&derived)), is_good = 1;
    if (is_made) {
        tempt_fate(8);
        is_good = derived == MPI_COMM_NULL || burst(derived);
    }
    if (!is_made || !is_good)
        discard(&derived);
    else if (derived != MPI_COMM_NULL)
        CHECK_CLASS(MPI_Comm_free(&derived), MPI_SUCCESS);
    return is_made && settle(is_good);
}

/* Cuts the communicator in two, bridges the halves, and merges them again. */
static int use_intercommunicator(void)
{
    MPI_Comm half = MPI_COMM_NULL, bridge = MPI_COMM_NULL, whole = MPI_COMM_NULL;
    int cut = 1 + draw(size_of(comm) - 1), is_low = rank_in(comm) < cut, one = 1, others = 0;
    int is_good = settle(OK(MPI_Comm_split(comm, is_low, 0, &half)));
    if (is_good) {
        tempt_fate(4);
        if (!OK(MPI_Intercomm_create(half, 0, comm, is_low ? cut : 0, 9, &bridge)))
            discard(&half);
        is_good = settle(bridge != MPI_COMM_NULL);
    }
    if (is_good) {
        tempt_fate(4);
        if (!OK(MPI_Allreduce(&one, &others, 1, MPI_INT, MPI_SUM, bridge)) || !OK(MPI_Intercomm_merge(bridge, 0, &whole)))
            discard(&bridge);
        else
            CHECK_EQUAL(others + size_of(half), size_of(whole));
        is_good = settle(whole != MPI_COMM_NULL);
    }
    discard(&whole);
    discard(&bridge);
    discard(&half);
    return is_good;
}

static int use_window(void)
{
    MPI_Win win = MPI_WIN_NULL;
    int count = draw_count(), *own = NULL, *base;
    MPI_Aint bytes = (2 * count + 1) * (MPI_Aint)sizeof(int);
    if (draw(2))
        base = own = malloc(bytes);
    int is_made = settle(OK(own ? MPI_Win_create(own, bytes, sizeof(int), MPI_INFO_NULL, comm, &win)
                                : MPI_Win_allocate(bytes, sizeof(int), MPI_INFO_NULL, comm, &base, &win)));
    int is_good = is_made;
    if (win != MPI_WIN_NULL) {
        MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
        if (is_made) {
            tempt_fate(3);
            is_good = epochs(comm, win, base, count);
        }
        is_good &= OK(MPI_Win_free(&win));
        CHECK(win == MPI_WIN_NULL);
    }
    free(own);
    return is_made && settle(is_good);
}

static int use_file(void)
{
    MPI_File file = MPI_FILE_NULL;
    char name[64];
    snprintf(name, sizeof name, "random-%d.data", job.founder);
    int is_made = settle(OK(MPI_File_open(comm, name, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file)));
    int is_good = is_made;
    if (is_made) {
        tempt_fate(3);
        is_good = write_and_read(comm, file);
    }
    if (file != MPI_FILE_NULL) {
        is_good &= OK(MPI_File_close(&file));
        CHECK(file == MPI_FILE_NULL);
    }
    is_good = is_made && settle(is_good);
    if (is_immortal)
        unlink(name);
    return agree(1) && is_good;
}

static int step(void)
{
    tempt_fate(4);
    switch (draw(10)) {
    case 0:
    case 1: return use_communicator();
    case 2: return size_of(comm) < 2 || use_intercommunicator();
    case 3:
    case 4: return use_window();
    case 5: return use_file();
    default: return settle(burst(comm));
    }
}

int main(int argc, char **argv)
{
    MPI_Comm parents;
    program = argv[0];
    start(argc > 1 && atoi(argv[1]) % 5 == 0 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    allocate_buffers();
    MPI_Comm_get_parent(&parents);
    if (parents == MPI_COMM_NULL) {
        CHECK_EQUAL(argc, 3);
        stream = job.history = mix(atoi(argv[1]));
        job.steps_left = atoi(argv[2]), job.full_size = size_of(MPI_COMM_WORLD), job.founder = getpid();
        CHECK(job.full_size <= MOST_RANKS);
        is_immortal = draw(job.full_size) == rank_in(MPI_COMM_WORLD);
        CHECK_CLASS(MPI_Bcast(&job.founder, 1, MPI_INT, 0, MPI_COMM_WORLD), MPI_SUCCESS);
        CHECK_CLASS(MPIX_Comm_shrink(MPI_COMM_WORLD, &comm), MPI_SUCCESS);
    } else {
        MPI_Comm_set_errhandler(parents, MPI_ERRORS_RETURN);
        if (!OK(MPI_Intercomm_merge(parents, 1, &comm)) || !OK(MPI_Bcast(&job, sizeof job, MPI_BYTE, 0, comm)))
            raise(SIGKILL);
        MPI_Comm_free(&parents);
        if (!settle(1))
            recover();
    }
    while (job.steps_left-- > 0)
        if (!step())
            recover();
    tempt_fate(2);
    CHECK_CLASS(MPI_Comm_free(&comm), MPI_SUCCESS);
    CHECK_CLASS(MPI_Finalize(), MPI_SUCCESS);
    return 0;
}
