/* A child's buffered and freed sends reach a parent that receives late, though the child never disconnects. */
// run: 1
// run: 1 SKEIN_CMA=off
#include "check.h"

#include <unistd.h>

enum { BYTES = 1 << 20, LATE_MICROSECONDS = 300000 };
static char data[BYTES], space[BYTES + MPI_BSEND_OVERHEAD];

int main(int argc, char **argv)
{
    MPI_Comm other;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        MPI_Request request;
        memset(data, 'x', BYTES);
        MPI_Buffer_attach(space, sizeof space);
        MPI_Bsend(data, BYTES, MPI_CHAR, 0, 0, other);
        MPI_Isend(data, BYTES, MPI_CHAR, 0, 1, other, &request);
        MPI_Request_free(&request);
    } else {
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other, MPI_ERRCODES_IGNORE);
        usleep(LATE_MICROSECONDS);
        for (int tag = 0; tag < 2; tag++) {
            memset(data, 0, BYTES);
            MPI_Recv(data, BYTES, MPI_CHAR, 0, tag, other, MPI_STATUS_IGNORE);
            CHECK_EQUAL(data[0], 'x');
            CHECK_EQUAL(data[BYTES - 1], 'x');
        }
    }
    MPI_Finalize();
    return 0;
}
