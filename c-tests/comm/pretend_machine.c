/* Each argument is RESOURCE=RANKS: a split by that resource gives runs of so many ranks, or none for 0. The resource
 * `unguided:NAME` is an unguided split that must choose NAME. MPICH looks at the real binding. */
#include "check.h"

static int rank;

static void split_by(const char *resource, int ranks)
{
    const char *key = "mpi_hw_resource_type", *chosen = strchr(resource, ':');
    char name[64], value[64] = "false";
    int size = 0, first, found, length = sizeof value;
    MPI_Comm comm;
    MPI_Info info;
    snprintf(name, sizeof name, "hwloc://%s", chosen ? chosen + 1 : resource);

    MPI_Get_hw_resource_info(&info);
    MPI_Info_get_string(info, name, &length, value, &found);
    MPI_Info_free(&info);
    CHECK(!strcmp(value, ranks ? "true" : "false"));

    MPI_Info_create(&info);
    if (!chosen)
        MPI_Info_set(info, key, name);
    MPI_Comm_split_type(MPI_COMM_WORLD, chosen ? MPI_COMM_TYPE_HW_UNGUIDED : MPI_COMM_TYPE_HW_GUIDED, 0, info, &comm);
    length = sizeof value;
    MPI_Info_get_string(info, key, &length, value, &found);
    CHECK(found && !strcmp(value, name));
    MPI_Info_free(&info);
    if (comm != MPI_COMM_NULL) {
        MPI_Comm_size(comm, &size);
        MPI_Allreduce(&rank, &first, 1, MPI_INT, MPI_MIN, comm);
        CHECK_EQUAL(first, rank - rank % size);
        MPI_Comm_free(&comm);
    }
    if (size != ranks)
        FAIL("%s has %d ranks, not %d", resource, size, ranks);
}

int main(int argc, char **argv)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 1; i < argc; i++) {
        const char *resource = strtok(argv[i], "=");
        split_by(resource, atoi(strtok(NULL, "")));
    }
    return MPI_Finalize();
}
