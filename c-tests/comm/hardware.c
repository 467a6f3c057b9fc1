/* Splits by hardware follow the CPUs that the ranks bind themselves to. */
// run: 2
#define _GNU_SOURCE
#include <sched.h>

#include "check.h"

/* The size of what a split gives, or 0 for the null communicator. */
static int split_size(int type, const char *key, const char *value)
{
    int size = 0;
    MPI_Comm comm;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    MPI_Comm_split_type(MPI_COMM_WORLD, type, 0, info, &comm);
    if (comm != MPI_COMM_NULL)
        MPI_Comm_size(comm, &size), MPI_Comm_free(&comm);
    MPI_Info_free(&info);
    return size;
}

static int is_bound_to_one_thread(void)
{
    char value[8];
    int length = sizeof value, found;
    MPI_Info info;
    MPI_Get_hw_resource_info(&info);
    MPI_Info_get_string(info, "hwloc://PU", &length, value, &found);
    MPI_Info_free(&info);
    CHECK(found);
    return !strcmp(value, "true");
}

static void bind_to(int first, int second)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(first, &set);
    CPU_SET(second, &set);
    CHECK(!sched_setaffinity(0, sizeof set, &set));
}

int main(void)
{
    const char *resource = "mpi_hw_resource_type";
    int rank, cpus[2], cpu = sched_getcpu();
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allgather(&cpu, 1, MPI_INT, cpus, 1, MPI_INT, MPI_COMM_WORLD);

    CHECK_EQUAL(split_size(MPI_COMM_TYPE_HW_GUIDED, resource, "mpi_shared_memory"), 2);
    CHECK_EQUAL(split_size(MPI_COMM_TYPE_HW_GUIDED, resource, "teapot"), 0);
    CHECK_EQUAL(split_size(MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://WORLD"), 2);
    CHECK_EQUAL(split_size(MPI_COMM_TYPE_RESOURCE_GUIDED, "mpi_pset_name", "mpi://SELF"), 1);
    CHECK_EQUAL(split_size(rank ? MPI_UNDEFINED : MPI_COMM_TYPE_SHARED, "no", "hint"), !rank);

    bind_to(cpus[0], cpus[0]);
    CHECK(is_bound_to_one_thread());
    CHECK_EQUAL(split_size(MPI_COMM_TYPE_HW_GUIDED, resource, "hwloc://PU"), 2);
    CHECK_EQUAL(split_size(MPI_COMM_TYPE_HW_UNGUIDED, "no", "hint"), 0);

    /* The launcher gave the ranks different CPUs, unless the machine has only one. */
    if (cpus[0] != cpus[1]) {
        bind_to(cpu, cpu);
        CHECK_EQUAL(split_size(MPI_COMM_TYPE_RESOURCE_GUIDED, resource, " pu "), 1);
        CHECK_EQUAL(split_size(MPI_COMM_TYPE_HW_UNGUIDED, "no", "hint"), 1);
        bind_to(cpus[0], cpus[1]);
        CHECK(!is_bound_to_one_thread());
        CHECK_EQUAL(split_size(MPI_COMM_TYPE_HW_GUIDED, resource, "hwloc://PU"), 0);
    }
    return MPI_Finalize();
}
