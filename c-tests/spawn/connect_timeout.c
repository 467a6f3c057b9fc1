/* Without a hint, MPI_Comm_connect waits as long as the setting says for a server that never accepts. */
// run: 2 SKEIN_CONNECT_TIMEOUT=100ms
#include "check.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    char port[MPI_MAX_PORT_NAME] = "";
    if (rank == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (rank == 1) {
        MPI_Comm inter;
        double start = MPI_Wtime();
        CHECK_ERROR(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter), MPI_ERR_PORT, "accept");
        CHECK(MPI_Wtime() - start >= 0.09);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        MPI_Close_port(port);
    MPI_Finalize();
    return 0;
}
