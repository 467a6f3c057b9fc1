/* What the tests of fault tolerance share. Their ranks die by SIGKILL, and any other end of a rank ends the job. */
#ifndef MORTAL_H
#define MORTAL_H

#include "check.h"
#if __has_include(<mpi-ext.h>)
#include <mpi-ext.h>
#endif
#include <signal.h>
#include <unistd.h>

static inline void abort_unless_finalized(void)
{
    int is_finalized;
    MPI_Finalized(&is_finalized);
    if (!is_finalized)
        MPI_Abort(MPI_COMM_WORLD, 1);
}

static inline void on_crash(int signal)
{
    fprintf(stderr, "crashed with signal %d\n", signal);
    abort_unless_finalized();
    _exit(1);
}

static inline void start(int level)
{
    MPI_Init_thread(NULL, NULL, level, &level);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    atexit(abort_unless_finalized);
    const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    for (size_t i = 0; i < sizeof crashes / sizeof *crashes; i++)
        signal(crashes[i], on_crash);
}

static inline int rank_in(MPI_Comm comm)
{
    int rank;
    CHECK_EQUAL(MPI_Comm_rank(comm, &rank), MPI_SUCCESS);
    return rank;
}

static inline int size_of(MPI_Comm comm)
{
    int size;
    CHECK_EQUAL(MPI_Comm_size(comm, &size), MPI_SUCCESS);
    return size;
}

static inline int class_of(int code)
{
    MPI_Error_class(code, &code);
    return code;
}

static inline int count_failed(MPI_Comm comm)
{
    MPI_Group failed;
    int count;
    CHECK_EQUAL(MPIX_Comm_get_failed(comm, &failed), MPI_SUCCESS);
    MPI_Group_size(failed, &count);
    MPI_Group_free(&failed);
    return count;
}

/* Kills a rank once all have come here. The others return when they know of it. */
static inline void lose(MPI_Comm comm, int victim)
{
    int before = count_failed(comm), flag = 1;
    MPIX_Comm_agree(comm, &flag);
    if (rank_in(comm) == victim)
        raise(SIGKILL);
    while (count_failed(comm) == before)
        usleep(1000);
}

/* Replaces a communicator by that of its survivors. */
static inline void shrink(MPI_Comm *comm)
{
    MPI_Comm smaller;
    CHECK_CLASS(MPIX_Comm_shrink(*comm, &smaller), MPI_SUCCESS);
    if (*comm != MPI_COMM_WORLD)
        CHECK_CLASS(MPI_Comm_free(comm), MPI_SUCCESS);
    *comm = smaller;
}

#endif
