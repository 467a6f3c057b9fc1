/* Times the calls of fault tolerance, and at the end the death of the last rank. `recovery` runs it.
 * Each line is a name and the nanoseconds that the slowest rank took. All ranks share one clock. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

enum { ROUNDS = 200, LEAD_NANOSECONDS = 2000000 };

static MPI_Comm comm;
static int rank, size;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e9 * time.tv_sec + time.tv_nsec;
}

static double slowest(double nanoseconds)
{
    MPI_Allreduce(MPI_IN_PLACE, &nanoseconds, 1, MPI_DOUBLE, MPI_MAX, comm);
    return nanoseconds;
}

static void print(const char *name, double nanoseconds)
{
    if (rank == 0)
        printf("%s %.0f\n", name, nanoseconds);
}

/* The last rank returns at a moment that all know, by which the others are waiting for it. */
static double appoint(void)
{
    double moment = slowest(now()) + LEAD_NANOSECONDS;
    while (rank == size - 1 && now() < moment)
        continue;
    return moment;
}

static void wait_in_vain(MPI_Comm on)
{
    if (MPI_Recv(NULL, 0, MPI_INT, size - 1, 0, on, MPI_STATUS_IGNORE) == MPI_SUCCESS)
        MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(void)
{
    MPI_Comm other;
    double revoking = 0, start;
    int flag = 1;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);

    for (int round = -ROUNDS / 10; round < ROUNDS; round++) {
        MPI_Comm_dup(comm, &other);
        start = appoint();
        if (rank == size - 1)
            MPIX_Comm_revoke(other);
        else
            wait_in_vain(other);
        revoking = (round > 0) * revoking + slowest(now() - start);
        MPI_Comm_free(&other);
    }
    print("revoke", revoking / ROUNDS);

    for (int round = -ROUNDS; round < ROUNDS; round++) {
        start = round == 0 ? now() : start;
        MPIX_Comm_agree(comm, &flag);
    }
    print("agree", slowest(now() - start) / ROUNDS);

    for (int round = -ROUNDS; round < ROUNDS; round++) {
        start = round == 0 ? now() : start;
        MPIX_Comm_shrink(comm, &other);
        MPI_Comm_free(&other);
    }
    print("shrink", slowest(now() - start) / ROUNDS);

    start = appoint();
    if (rank == size - 1)
        raise(SIGKILL);
    wait_in_vain(comm);
    double noticed = now();
    MPIX_Comm_revoke(comm);
    MPIX_Comm_agree(comm, &flag);
    MPIX_Comm_shrink(comm, &other);
    double recovered = now();
    comm = other;
    noticed = slowest(noticed);
    print("death_to_error", noticed - start);
    print("revoke_agree_shrink_after_death", slowest(recovered) - noticed);
    fflush(stdout);
    MPI_Finalize();
    return 0;
}
