/* A child on another node that has left is not missed, and holds up no call. It has either `disconnected`, and is then
 * silent for longer than the time limit, or it has ended, and a send to it is `cancelled`, which MPICH cannot do. */
// run: 2 SKEIN_PRETEND_NODES=2 SKEIN_NETWORK_TIMEOUT=0 cancelled
// run: 2 SKEIN_PRETEND_NODES=2 SKEIN_NETWORK_TIMEOUT=2s disconnected
// limit: 60
#include "stop.h"

#include <unistd.h>

enum { BYTES = 100000, LATE_MICROSECONDS = 500000, SILENT_SECONDS = 4 };

static void cancel_late(MPI_Comm child)
{
    static char data[BYTES];
    int is_cancelled;
    MPI_Request request;
    MPI_Status status;
    MPI_Isend(data, BYTES, MPI_BYTE, 0, 0, child, &request);
    /* An earlier cancellation would leave the child waiting in its probe. */
    MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, child, MPI_STATUS_IGNORE);
    usleep(LATE_MICROSECONDS);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &is_cancelled);
    CHECK(is_cancelled);
}

int main(int argc, char **argv)
{
    MPI_Comm other;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    int is_child = other != MPI_COMM_NULL, rank, parents;
    if (!is_child)
        MPI_Comm_spawn(argv[0], argv + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Comm_rank(other, &rank);
    (is_child ? MPI_Comm_remote_size : MPI_Comm_size)(other, &parents);
    /* The last of the parents is on another node than the child. */
    int is_off_node = !is_child && rank == parents - 1;
    if (!strcmp(argv[1], "disconnected")) {
        if (is_off_node)
            MPI_Send(NULL, 0, MPI_BYTE, 0, 0, other);
        else if (is_child)
            MPI_Recv(NULL, 0, MPI_BYTE, parents - 1, 0, other, MPI_STATUS_IGNORE);
        MPI_Comm_disconnect(&other);
        if (is_child)
            stop_for(SILENT_SECONDS);
    } else if (is_off_node) {
        cancel_late(other);
    } else if (is_child) {
        MPI_Probe(parents - 1, 0, other, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_BYTE, parents - 1, 0, other);
    }
    return MPI_Finalize();
}
