/* The jobs of launcher.sh. In each, rank 0 ends as the first argument says, and then the others as the second does. */
#include "check.h"
#include <mpi-ext.h>
#include <signal.h>
#include <unistd.h>

static void end(const char *how)
{
    int rank, size;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (!strcmp(how, "kill"))
        raise(SIGKILL);
    if (!strcmp(how, "kill_wrapper"))
        kill(getppid(), SIGKILL), raise(SIGSTOP);
    if (!strcmp(how, "crash"))
        raise(SIGSEGV);
    if (!strcmp(how, "exit"))
        exit(3);
    if (!strcmp(how, "abort"))
        MPI_Abort(MPI_COMM_WORLD, 5);
    if (!strcmp(how, "fatal")) {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    if (!strcmp(how, "deadlock"))
        MPI_Recv(NULL, 0, MPI_INT, 1 + rank % (size - 1), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!strcmp(how, "spawn")) {
        MPI_Comm children;
        char *arguments[] = {"-c", "kill -9 $$", NULL};
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        CHECK_CLASS(MPI_Comm_spawn("sh", arguments, 2, MPI_INFO_NULL, 0, MPI_COMM_SELF, &children, MPI_ERRCODES_IGNORE),
                    MPI_ERR_SPAWN);
    }
    MPI_Finalize();
    printf("rank %d has finalised\n", rank);
    exit(strcmp(how, "fail_late") ? 0 : 4);
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank > 0)
        CHECK_CLASS(MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE), MPIX_ERR_PROC_FAILED);
    end(argv[1 + (rank > 0)]);
}
