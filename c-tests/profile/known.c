/* A program whose calls and traffic are known, and whose names try to be markup. For files.sh and page.sh. */
#include <unistd.h>

#include "check.h"

int main(int argc, char **argv)
{
    static char out[4096], in[4096];
    int rank, size, flag;
    MPI_Comm comm;
    MPI_Request request;
    MPI_Win window;
    MPI_Init(&argc, &argv);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, "</script><img id=injected src=x>\"\\\n\xff PROFILE_DATA");
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    int right = (rank + 1) % size, left = (rank + size - 1) % size;

    /* 3,300 bytes go to the right, and 16 are fetched from there. */
    for (int i = 0; i < 3; i++)
        MPI_Sendrecv(out, 1000, MPI_CHAR, right, 5, in, 1000, MPI_CHAR, left, 5, comm, MPI_STATUS_IGNORE);
    MPI_Send_init(out, 150, MPI_CHAR, right, 6, comm, &request);
    for (int i = 0; i < 2; i++) {
        MPI_Start(&request);
        MPI_Recv(in, 150, MPI_CHAR, left, 6, comm, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
    MPI_Win_create(out, sizeof out, 1, MPI_INFO_NULL, comm, &window);
    MPI_Win_fence(0, window);
    MPI_Get(in, 16, MPI_CHAR, right, 0, 16, MPI_CHAR, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);

    MPI_Pcontrol(0);
    MPI_Sendrecv(out, 4000, MPI_CHAR, right, 5, in, 4000, MPI_CHAR, left, 5, comm, MPI_STATUS_IGNORE);
    MPI_Pcontrol(1);

    for (int i = 0; i < 1000; i++)
        MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    if (rank == 0)
        usleep(20000);
    MPI_Allreduce(MPI_IN_PLACE, in, 2, MPI_INT, MPI_BOR, comm);
    MPI_Comm_free(&comm);

    MPI_Comm_get_parent(&comm);
    if (argc > 1 && !strcmp(argv[1], "spawn"))
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &comm, MPI_ERRCODES_IGNORE);
    if (comm != MPI_COMM_NULL)
        MPI_Comm_disconnect(&comm);
    return MPI_Finalize();
}
