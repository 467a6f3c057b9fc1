/* Every constructor of intracommunicators gives the right members in the right order, in a context of their own. */
// run: 1
// run: 5
#include "check.h"

static int rank, size;

/* The communicator's rank i is the world's first + i * step. It passes a message round, and is freed. */
static void expect(MPI_Comm comm, int count, int first, int step)
{
    int members, me, previous, found;
    MPI_Comm_size(comm, &members), MPI_Comm_rank(comm, &me);
    CHECK_EQUAL(members, count);
    CHECK_EQUAL(first + me * step, rank);
    MPI_Request request;
    MPI_Isend(&rank, 1, MPI_INT, (me + 1) % count, 0, comm, &request);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);
    MPI_Recv(&previous, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(previous, first + (me + count - 1) % count * step);
    MPI_Comm_free(&comm);
    CHECK(comm == MPI_COMM_NULL);
}

static int compare_with_world(MPI_Comm comm)
{
    int result;
    MPI_Comm_compare(comm, MPI_COMM_WORLD, &result);
    return result;
}

static void duplicates(void)
{
    enum { COUNT = 40 };
    MPI_Comm comms[COUNT];
    MPI_Request requests[COUNT];
    for (int i = 0; i < COUNT; i++) {
        requests[i] = MPI_REQUEST_NULL;
        if (i % 17 == 3)
            MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        else
            MPI_Comm_idup(MPI_COMM_WORLD, &comms[i], &requests[i]);
    }
    MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE);
    CHECK_EQUAL(compare_with_world(comms[0]), MPI_CONGRUENT);
    CHECK_EQUAL(compare_with_world(MPI_COMM_WORLD), MPI_IDENT);
    for (int i = 0; i < COUNT; i++)
        expect(comms[i], size, 0, 1);
}

static void subsets(void)
{
    int like_me = (size + !(rank % 2)) / 2, last = rank % 2 + 2 * (like_me - 1);
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &comm);
    expect(comm, like_me, last, -2);
    MPI_Comm_split(MPI_COMM_WORLD, rank ? 7 : MPI_UNDEFINED, 0, &comm);
    rank ? expect(comm, size - 1, 1, 1) : CHECK(comm == MPI_COMM_NULL);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, -rank, MPI_INFO_NULL, &comm);
    CHECK_EQUAL(compare_with_world(comm), size > 1 ? MPI_SIMILAR : MPI_CONGRUENT);
    expect(comm, size, size - 1, -1);

    MPI_Group world, half;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_range_incl(world, 1, (int[][3]){{last, 0, -2}}, &half);
    MPI_Comm_create(MPI_COMM_WORLD, half, &comm);
    expect(comm, like_me, last, -2);
    if (rank % 2 == 0) {
        MPI_Comm_create_group(MPI_COMM_WORLD, half, 0, &comm);
        expect(comm, like_me, last, -2);
    }
    MPI_Comm_create(MPI_COMM_WORLD, MPI_GROUP_EMPTY, &comm);
    CHECK(comm == MPI_COMM_NULL);
    MPI_Group_free(&half), MPI_Group_free(&world);
}

static void expect_hint(MPI_Comm comm, const char *key, const char *expected)
{
    char value[64] = "absent";
    int length = sizeof value, found;
    MPI_Info info;
    MPI_Comm_get_info(comm, &info);
    MPI_Info_get_string(info, key, &length, value, &found);
    CHECK(!strcmp(value, expected));
    MPI_Info_free(&info);
}

static void names_and_hints(void)
{
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Comm comm, copy;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Info_set(info, "colour", "green");
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, info, &comm);
    MPI_Comm_set_name(comm, " solver  ");
    MPI_Comm_get_name(comm, name, &length);
    CHECK(!strcmp(name, " solver") && length == 7);
    expect_hint(comm, "mpi_assert_no_any_tag", "true");
    expect_hint(comm, "colour", "absent");

    MPI_Comm_dup(comm, &copy);
    MPI_Comm_get_name(copy, name, &length);
    CHECK_EQUAL(length, 0);
    expect_hint(copy, "mpi_assert_no_any_tag", "false");
    MPI_Comm_get_name(MPI_COMM_NULL, name, &length);
    CHECK(!strcmp(name, "MPI_COMM_NULL"));
    MPI_Comm_free(&copy), MPI_Comm_free(&comm), MPI_Info_free(&info);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size);
    duplicates();
    subsets();
    names_and_hints();
    return MPI_Finalize();
}
