/* A setting, or a parent's hint, chooses the handler that is in force until the program sets one. */
// run: 1 SKEIN_INITIAL_ERRHANDLER=MPI_ERRORS_RETURN
#include "check.h"

static void check_handler(MPI_Comm comm, MPI_Errhandler expected)
{
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(comm, &handler);
    CHECK(handler == expected);
    MPI_Errhandler_free(&handler);
}

int main(int argc, char **argv)
{
    const int is_child = argc > 1;
    const MPI_Errhandler expected = is_child ? MPI_ERRORS_ABORT : MPI_ERRORS_RETURN;
    char value[MPI_MAX_INFO_VAL], *arguments[] = {"child", NULL};
    int length = sizeof value, flag;
    MPI_Comm other;
    MPI_Info hints;
    if (!is_child)
        CHECK_CLASS(MPI_Barrier(MPI_COMM_WORLD), MPI_ERR_OTHER);
    MPI_Init(&argc, &argv);
    check_handler(MPI_COMM_WORLD, expected);
    check_handler(MPI_COMM_SELF, expected);
    MPI_Info_get_string(MPI_INFO_ENV, "mpi_initial_errhandler", &length, value, &flag);
    CHECK(flag && strcmp(value, is_child ? "mpi_errors_abort" : "mpi_errors_return") == 0);
    if (is_child) {
        MPI_Comm_get_parent(&other);
        check_handler(other, expected);
    } else {
        MPI_Info_create(&hints);
        MPI_Info_set(hints, "mpi_initial_errhandler", "lenient");
        CHECK_ERROR(MPI_Comm_spawn(argv[0], arguments, 1, hints, 0, MPI_COMM_SELF, &other, MPI_ERRCODES_IGNORE),
                    MPI_ERR_SPAWN, "lenient");
        MPI_Info_set(hints, "mpi_initial_errhandler", "mpi_errors_abort");
        CHECK_CLASS(MPI_Comm_spawn(argv[0], arguments, 1, hints, 0, MPI_COMM_SELF, &other, MPI_ERRCODES_IGNORE),
                    MPI_SUCCESS);
        MPI_Info_free(&hints);
    }
    MPI_Comm_disconnect(&other);
    MPI_Finalize();
    if (!is_child)
        CHECK_CLASS(MPI_Barrier(MPI_COMM_WORLD), MPI_ERR_OTHER);
    return 0;
}
