/* The parent or its child dies, as the argument says, while the other waits for it. */
#include "check.h"
#include <signal.h>

int main(int argc, char **argv)
{
    MPI_Comm other;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    const char *role = other == MPI_COMM_NULL ? "parent" : "child";
    if (other == MPI_COMM_NULL)
        MPI_Comm_spawn(argv[0], argv + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other, MPI_ERRCODES_IGNORE);
    MPI_Barrier(other);
    if (strcmp(argv[1], role) == 0)
        raise(SIGKILL);
    MPI_Barrier(other);
    FAIL("the barrier ended");
}
