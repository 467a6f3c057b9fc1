/* Info objects: truncation, limits, bytes that are not text, and the environment. */
// run: 2 one two
#include "check.h"

static void expect(MPI_Info info, const char *key, const char *expected)
{
    char value[MPI_MAX_INFO_VAL + 1];
    int flag, length = sizeof value;
    MPI_Info_get_string(info, key, &length, value, &flag);
    if (!flag || strcmp(value, expected))
        FAIL("%s is %s, not %s", key, flag ? value : "missing", expected);
}

int main(int argc, char **argv)
{
    char value[2 * MPI_MAX_INFO_VAL] = "";
    int flag, length = 0;
    MPI_Info info, environment = MPI_INFO_ENV;

    MPI_Info_create_env(argc, argv, &info);
    expect(info, "command", argv[0]);
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    expect(MPI_INFO_ENV, "argv", "one two");
    expect(MPI_INFO_ENV, "maxprocs", "2");
    CHECK_CLASS(MPI_Info_free(&environment), MPI_ERR_INFO);

    MPI_Info_set(info, "caf\xe9", "na\xefve");
    expect(info, "caf\xe9", "na\xefve");
    MPI_Info_get_string(info, "caf\xe9", &length, NULL, &flag);
    CHECK(flag && length == 6);
    MPI_Info_get(info, "caf\xe9", 2, value, &flag);
    CHECK(flag && !strcmp(value, "na"));
#ifdef MPICH
    MPIX_Info_set_hex(info, "bytes", "\x01\xab", 2);
    expect(info, "bytes", "01ab");
#endif

    memset(value, 'x', sizeof value - 1);
    CHECK_CLASS(MPI_Info_set(info, value, "long key"), MPI_ERR_INFO_KEY);
    CHECK_CLASS(MPI_Info_set(info, "", "empty key"), MPI_ERR_INFO_KEY);
    CHECK_CLASS(MPI_Info_set(info, "long value", value), MPI_ERR_INFO_VALUE);
    CHECK_CLASS(MPI_Info_delete(info, "missing"), MPI_ERR_INFO_NOKEY);
    CHECK_CLASS(MPI_Info_get_nthkey(info, 99, value), MPI_ERR_ARG);
    MPI_Info_free(&info);
    CHECK(info == MPI_INFO_NULL);
    return MPI_Finalize();
}
