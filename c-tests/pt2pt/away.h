/* Lets one rank stay outside MPI until another has finished something, with no clock involved. */
#include <signal.h>
#include <unistd.h>

/* Collective over two ranks. Returns the other's pid. */
static inline pid_t prepare_absence(int rank)
{
    sigset_t set;
    int mine = getpid(), other;
    sigemptyset(&set), sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    MPI_Sendrecv(&mine, 1, MPI_INT, !rank, 0, &other, 1, MPI_INT, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return other;
}

static inline void stay_away(void)
{
    sigset_t set;
    int number;
    sigemptyset(&set), sigaddset(&set, SIGUSR1);
    sigwait(&set, &number);
}

static inline void call_back(pid_t other) { kill(other, SIGUSR1); }
