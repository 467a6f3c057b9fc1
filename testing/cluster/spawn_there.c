/* A parent spawns two children onto the host that its argument names, and exchanges data with them. */
#include "spawn/traffic.h"

int main(int argc, char **argv)
{
    char host[MPI_MAX_PROCESSOR_NAME];
    int length;
    MPI_Comm other;
    MPI_Info hints;
    CHECK_EQUAL(argc, 2);
    MPI_Init(&argc, &argv);
    MPI_Get_processor_name(host, &length);
    MPI_Comm_get_parent(&other);
    int is_child = other != MPI_COMM_NULL;
    CHECK_EQUAL(strcmp(host, argv[1]) == 0, is_child);
    if (!is_child) {
        MPI_Info_create(&hints);
        MPI_Info_set(hints, "host", argv[1]);
        MPI_Comm_spawn(argv[0], argv + 1, 2, hints, 0, MPI_COMM_SELF, &other, MPI_ERRCODES_IGNORE);
        MPI_Info_free(&hints);
    }
    check_traffic(other, is_child ? 1 : 2);
    MPI_Comm_disconnect(&other);
    MPI_Finalize();
    return 0;
}
