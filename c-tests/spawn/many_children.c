/* A parent outlives more children than it has rings, and does not keep their memory.
 * Every other child sends its last message and ends without disconnecting. */
// run: 1
#include "check.h"

enum { CHILDREN = 36, BYTES = 2 << 20, LAST_BYTES = 4000 };
static char data[BYTES];

static long shared_kib(void)
{
    char line[256];
    long kib = -1;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        sscanf(line, "RssShmem: %ld", &kib);
    fclose(status);
    CHECK(kib >= 0);
    return kib;
}

int main(int argc, char **argv)
{
    MPI_Comm other;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        memset(data, 'x', BYTES);
        MPI_Send(data, BYTES, MPI_CHAR, 0, 0, other);
        MPI_Send(data, LAST_BYTES, MPI_CHAR, 0, 0, other);
        if (argc > 1)
            MPI_Comm_disconnect(&other);
    } else {
        for (int child = 0; child < CHILDREN; child++) {
            char *arguments[] = {child % 2 ? "disconnect" : NULL, NULL};
            MPI_Comm_spawn(argv[0], arguments, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other, MPI_ERRCODES_IGNORE);
            MPI_Recv(data, BYTES, MPI_CHAR, 0, 0, other, MPI_STATUS_IGNORE);
            data[LAST_BYTES - 1] = 0;
            MPI_Recv(data, LAST_BYTES, MPI_CHAR, 0, 0, other, MPI_STATUS_IGNORE);
            CHECK_EQUAL(data[LAST_BYTES - 1], 'x');
            (child % 2 ? MPI_Comm_disconnect : MPI_Comm_free)(&other);
        }
        CHECK(shared_kib() < CHILDREN * (BYTES >> 10) / 2);
    }
    MPI_Finalize();
    return 0;
}
