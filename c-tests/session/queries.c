/* A session's hints, process sets and error handler, with no world model. */
// run: 2
#include "check.h"

static int calls;
static MPI_Session session, blamed;

static void handler(MPI_Session *which, int *code, ...)
{
    (void)code;
    calls++, blamed = *which;
}

/* Frees the info object. */
static void expect_hint(MPI_Info info, const char *key, const char *expected)
{
    char value[64] = "";
    int length = sizeof value, found;
    MPI_Info_get_string(info, key, &length, value, &found);
    CHECK(!strcmp(value, expected));
    MPI_Info_free(&info);
}

int main(void)
{
    char name[7];
    int count, length = 0;
    MPI_Errhandler errhandler;
    MPI_Group group;
    MPI_Info info;
    MPI_Session_create_errhandler(handler, &errhandler);
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", "many");
    CHECK_ERROR(MPI_Session_init(info, errhandler, &session), MPI_ERR_INFO_VALUE, "\"many\"");
    CHECK(calls == 1 && blamed == MPI_SESSION_NULL);
    MPI_Info_set(info, "thread_level", "mpi_thread_funneled ");
    CHECK_CLASS(MPI_Session_init(info, errhandler, &session), MPI_SUCCESS);
    MPI_Info_free(&info);
    MPI_Session_get_info(session, &info);
    expect_hint(info, "thread_level", "MPI_THREAD_FUNNELED");

    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count);
    CHECK_EQUAL(count, 2);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, &length, NULL);
    CHECK_EQUAL(length, sizeof "mpi://WORLD");
    length = sizeof name;
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &length, name);
    CHECK(!strcmp(name, "mpi://") && length == sizeof "mpi://SELF");
    MPI_Session_get_pset_info(session, "mpi://WORLD", &info);
    expect_hint(info, "mpi_size", "2");
    MPI_Session_get_pset_info(session, "mpi://self", &info);
    expect_hint(info, "mpi_size", "1");

    CHECK_ERROR(MPI_Group_from_session_pset(session, "mpi://MOON", &group), MPI_ERR_ARG, "mpi://MOON");
    CHECK_ERROR(MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 2, &length, name), MPI_ERR_ARG, "n is 2");
    MPI_Session_call_errhandler(session, MPI_ERR_OTHER);
    CHECK(calls == 4 && blamed == session);

    MPI_Comm comm;
    MPI_Group_from_session_pset(session, "mpi://SELF", &group);
    CHECK_ERROR(MPI_Comm_create_from_group(group, "", MPI_INFO_NULL, errhandler, &comm), MPI_ERR_ARG, "errhandler");
    MPI_Group_free(&group), MPI_Errhandler_free(&errhandler);
    return MPI_Session_finalize(&session);
}
