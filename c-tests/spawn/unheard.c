/* MPI_Finalize returns though a child has ended without taking what it was sent. MPICH is not asked to. */
// run: 1
// run: 1 SKEIN_MEMORY_BY_SOCKET=on
// run: 2 SKEIN_PRETEND_NODES=2
#include "check.h"

static char data[1 << 20];

int main(int argc, char **argv)
{
    MPI_Comm other;
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) {
        MPI_Request request;
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
        MPI_Isend(data, sizeof data, MPI_CHAR, 0, 0, other, &request);
        MPI_Request_free(&request);
    } else {
        MPI_Comm_remote_size(other, &size);
        for (int parent = 0; parent < size; parent++)
            MPI_Probe(parent, 0, other, MPI_STATUS_IGNORE);
    }
    CHECK_CLASS(MPI_Finalize(), MPI_SUCCESS);
    return 0;
}
