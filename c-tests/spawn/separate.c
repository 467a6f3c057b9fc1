/* One of two jobs that find each other by name. The arguments are its role and the other's size. */
#include "traffic.h"
#include <unistd.h>

int main(int argc, char **argv)
{
    char port[MPI_MAX_PORT_NAME] = "";
    int rank;
    MPI_Comm other;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(argv[1], "server") == 0) {
        if (rank == 0) {
            MPI_Open_port(MPI_INFO_NULL, port);
            MPI_Publish_name("ocean", MPI_INFO_NULL, port);
        }
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
        if (rank == 0) {
            MPI_Unpublish_name("ocean", MPI_INFO_NULL, port);
            MPI_Close_port(port);
        }
    } else {
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        while (rank == 0 && MPI_Lookup_name("ocean", MPI_INFO_NULL, port) != MPI_SUCCESS)
            usleep(10000);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    }
    check_traffic(other, atoi(argv[2]));
    MPI_Comm_disconnect(&other);
    MPI_Finalize();
    return 0;
}
