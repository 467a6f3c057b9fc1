/* The helper thread exists only while a window needs it, takes none of the program's signals, and does not run while
 * nothing is asked of it. */
// run: 2 SKEIN_CMA=off
// unemulated: it counts threads, and qemu has one of its own
#include <dirent.h>
#include <signal.h>

#include "windows.h"

/* A thread that has been joined stays in /proc a little longer. */
static void expect_threads(long threads)
{
    for (int tries = 0; tries < 10000 && proc_number("/proc/self/status", "Threads:") != threads; tries++)
        usleep(1000);
    CHECK_EQUAL(proc_number("/proc/self/status", "Threads:"), threads);
}

/* How often the other thread has lost its CPU. */
static long helper_switches(void)
{
    char path[300] = "";
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));)
        if (atoi(task->d_name) && atoi(task->d_name) != getpid())
            snprintf(path, sizeof path, "/proc/self/task/%s/status", task->d_name);
    closedir(tasks);
    return proc_number(path, "voluntary_ctxt_switches:") + proc_number(path, "nonvoluntary_ctxt_switches:");
}

/* It must come to rest for longer than any timeout of the library's, while ordinary messages come and go. */
static void expect_rest(void)
{
    for (int tries = 0, is_resting = 0; !is_resting; tries++) {
        long before = helper_switches();
        CHECK(tries < 20);
        for (int i = 0; i < 30; i++) {
            usleep(10000);
            MPI_Barrier(MPI_COMM_WORLD);
        }
        is_resting = helper_switches() == before;
        MPI_Allreduce(MPI_IN_PLACE, &is_resting, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    }
}

/* If the helper had the signal unblocked, it would die of it. */
static void expect_signal_to_wait(void)
{
    sigset_t signals;
    int signal;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    CHECK(sigprocmask(SIG_BLOCK, &signals, NULL) == 0 && kill(getpid(), SIGUSR1) == 0);
    CHECK(sigwait(&signals, &signal) == 0 && signal == SIGUSR1);
}

int main(void)
{
    MPI_Win lopsided;
    int value = 3;
    begin();
    struct window direct = open_window(ALLOCATED, 8);
    expect_threads(1);

    MPI_Win_create(&value, rank == 1 ? sizeof value : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &lopsided);
    expect_threads(rank == 1 ? 2 : 1);
    struct window dynamic = open_window(DYNAMIC, 8);
    expect_threads(2);
    if (rank == 0) {
        await_mark("left", 1);
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, lopsided);
        MPI_Put(&rank, 1, MPI_INT, 1, 0, 1, MPI_INT, lopsided);
        MPI_Win_unlock(1, lopsided);
        mark("done", 1);
    } else {
        mark("left", 1);
        await_mark("done", 1);
    }
    expect_rest();
    expect_signal_to_wait();
    MPI_Win_free(&lopsided);
    CHECK_EQUAL(value, rank == 1 ? 0 : 3);
    expect_threads(2);
    close_window(&dynamic);
    expect_threads(1);
    close_window(&direct);
    return MPI_Finalize();
}
