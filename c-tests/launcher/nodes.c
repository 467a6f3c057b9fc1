/* Checks that the ranks are on the nodes that the argument gives, a letter for each rank, and that all reach all. */
// run: 3 aaa
// run: 3 SKEIN_NODE_MAP=exchange aaa
// run: 5 SKEIN_PRETEND_NODES=2 aaabb
// run: 5 SKEIN_PRETEND_NODES=2 SKEIN_PRETEND_LAYOUT=cyclic SKEIN_MEMORY_BY_SOCKET=on ababa
#define _GNU_SOURCE
#include "check.h"
#include <signal.h>

static void on_signal(int number)
{
    FAIL("signal %d arrived", number);
}

static void check_split(int type, MPI_Info info, const char *nodes, int rank)
{
    MPI_Comm node;
    int members = 1 << rank, expected = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, type, 0, info, &node);
    MPI_Allreduce(MPI_IN_PLACE, &members, 1, MPI_INT, MPI_BOR, node);
    for (int other = 0; nodes[other]; other++)
        expected |= (nodes[other] == nodes[rank]) << other;
    CHECK_EQUAL(members, expected);
    MPI_Comm_free(&node);
}

int main(int argc, char **argv)
{
    const int signals[] = {SIGSEGV, SIGINT, SIGTERM, SIGPIPE, SIGCHLD};
    int rank, size, heard;
    MPI_Info info;
    for (int i = 0; i < 5; i++)
        signal(signals[i], on_signal);
    MPI_Init(&argc, &argv);
    for (int i = 0; i < 5; i++)
        CHECK(signal(signals[i], SIG_DFL) == on_signal);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK_EQUAL(size, (int)strlen(argv[1]));

    for (int step = 1; step < size; step++) {
        int from = (rank + size - step) % size;
        MPI_Sendrecv(&rank, 1, MPI_INT, (rank + step) % size, 0, &heard, 1, MPI_INT, from, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        CHECK_EQUAL(heard, from);
    }
    check_split(MPI_COMM_TYPE_SHARED, MPI_INFO_NULL, argv[1], rank);
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_hw_resource_type", "hwloc://Machine");
    check_split(MPI_COMM_TYPE_HW_GUIDED, info, argv[1], rank);
    MPI_Info_free(&info);
    MPI_Finalize();
    return 0;
}
