/* A service's name leads to its port from publishing until unpublishing. */
// run: 3
// run: 3 SKEIN_NAME_FOLDER=.
#include "check.h"

int main(void)
{
    const char *service = "../ocean model=100%\n";
    char port[MPI_MAX_PORT_NAME], too_long[MPI_MAX_PORT_NAME + 1] = "";
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        CHECK_CLASS(MPI_Publish_name(service, MPI_INFO_NULL, "a port"), MPI_SUCCESS);
        CHECK_ERROR(MPI_Publish_name(service, MPI_INFO_NULL, "another"), MPI_ERR_SERVICE, "ocean model");
        CHECK_CLASS(MPI_Unpublish_name(service, MPI_INFO_NULL, "another"), MPI_ERR_SERVICE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_CLASS(MPI_Lookup_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
    CHECK(strcmp(port, "a port") == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        CHECK_CLASS(MPI_Unpublish_name(service, MPI_INFO_NULL, "a port"), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_ERROR(MPI_Lookup_name(service, MPI_INFO_NULL, port), MPI_ERR_NAME, "ocean model");
    CHECK_CLASS(MPI_Unpublish_name(service, MPI_INFO_NULL, "a port"), MPI_ERR_SERVICE);

    memset(too_long, 'x', MPI_MAX_PORT_NAME);
    CHECK_CLASS(MPI_Publish_name("service", MPI_INFO_NULL, too_long), MPI_ERR_PORT);
    CHECK_CLASS(MPI_Publish_name("", MPI_INFO_NULL, "a port"), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Lookup_name(NULL, MPI_INFO_NULL, port), MPI_ERR_ARG);
    MPI_Finalize();
    return 0;
}
