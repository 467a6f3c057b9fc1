/* A spawn that cannot work gives every rank an error, and the job goes on. MPICH's launcher ends the job instead. */
// run: 1
// run: 3
#include "check.h"

static MPI_Comm children;
static int codes[2];

static int spawn(const char *command, char **arguments, int count, const char *key, const char *value)
{
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, key, value);
    children = MPI_COMM_SELF;
    codes[0] = codes[1] = MPI_SUCCESS;
    int *wanted = count == 2 ? codes : MPI_ERRCODES_IGNORE;
    int code = MPI_Comm_spawn(command, arguments, count, hints, 0, MPI_COMM_WORLD, &children, wanted);
    MPI_Info_free(&hints);
    CHECK(children == MPI_COMM_NULL);
    return code;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK_ERROR(spawn("no-such-program", NULL, 2, "unknown", "hint"), MPI_ERR_SPAWN, "no-such-program");
    CHECK_CLASS(codes[0], MPI_ERR_SPAWN);
    CHECK_CLASS(codes[1], MPI_ERR_SPAWN);
    CHECK_ERROR(spawn("/dev/null", NULL, 2, "a", "b"), MPI_ERR_SPAWN, "not an executable");
    CHECK_ERROR(spawn(argv[0], NULL, 2, "wdir", "/no/such/folder"), MPI_ERR_SPAWN, "/no/such/folder");
    CHECK_ERROR(spawn(NULL, NULL, 2, "a", "b"), MPI_ERR_ARG, "command");
    CHECK_ERROR(spawn(argv[0], NULL, -1, "a", "b"), MPI_ERR_ARG, "maxprocs is -1");
    CHECK_ERROR(spawn(argv[0], NULL, 0, "a", "b"), MPI_ERR_ARG, "maxprocs");
    CHECK_CLASS(MPI_Comm_spawn(argv[0], NULL, 1, MPI_INFO_NULL, 9, MPI_COMM_WORLD, &children, codes), MPI_ERR_ROOT);

    /* These are found out by our own launcher. */
    if (argc == 1) {
        char *failing[] = {"-c", "exit 3", NULL};
        CHECK_ERROR(spawn("sh", failing, 2, "a", "b"), MPI_ERR_SPAWN, "status 3");
        CHECK_ERROR(spawn("true", NULL, 2, "a", "b"), MPI_ERR_SPAWN, "MPI_Init");
        CHECK_ERROR(spawn(argv[0], NULL, 2, "host", "elsewhere.invalid"), MPI_ERR_SPAWN, "elsewhere.invalid");
        CHECK_ERROR(spawn(argv[0], NULL, 1 << 30, "a", "b"), MPI_ERR_SPAWN, "at most");
    }
    MPI_Finalize();
    return 0;
}
