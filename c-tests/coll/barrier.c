/* No rank leaves a barrier before the last has entered, in each form of the barrier, blocking and nonblocking.
 * A rank that waits in one keeps up its point-to-point traffic, and is woken if it has gone to sleep.
 * The arguments are the algorithm that must have run, which the counters of MPI_T tell, and the number of rounds. */
// run: 2 shared
// run: 8 shared
// run: 2 SKEIN_COLL_FORCE=barrier=sense sense
// run: 7 SKEIN_COLL_FORCE=barrier=sense sense
// run: 5 SKEIN_COLL_SHARED_MEMORY=0 dissemination
// run: 5 SKEIN_COLL_SELECTION=off dissemination
// run: 6 SKEIN_COLL_FORCE=barrier=tree tree
// run: 5 SKEIN_PRETEND_NODES=2 two_level
// run: 5 SKEIN_PRETEND_NODES=3 SKEIN_PRETEND_LAYOUT=cyclic SKEIN_COLL_SHARED_MEMORY=0 two_level
// run: 6 SKEIN_PRETEND_NODES=4 FI_PROVIDER=sockets FI_SOCKETS_PE_WAITTIME=0 triggered 40
// run: 7 SKEIN_COLL_FLAT_RANKS=1 SKEIN_COLL_FAN_IN=2 SKEIN_COLL_CROWDED=off shared
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "uses.h"

enum { AT_ONCE = 5, LARGE = 1 << 22 };

static int rank, size, rounds = 600;

/* In a file that all ranks map, whatever their pretend nodes: how many times the ranks have entered a barrier, all told. */
static atomic_long *entries;
static long barriers;

static void map_entries(void)
{
    char path[] = "/tmp/skein-barrier-XXXXXX";
    if (rank == 0) {
        int file = mkstemp(path);
        CHECK(file >= 0 && ftruncate(file, sizeof *entries) == 0);
    }
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
    entries = mmap(NULL, sizeof *entries, PROT_READ | PROT_WRITE, MAP_SHARED, open(path, O_RDWR), 0);
    CHECK(entries != MAP_FAILED);
    MPI_Allreduce(MPI_IN_PLACE, &barriers, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    CHECK(rank != 0 || unlink(path) == 0);
}

static void enter(void)
{
    barriers++;
    atomic_fetch_add(entries, 1);
}

static void check_order(void)
{
    for (int round = 0; round < rounds; round++) {
        if (round % 100 == 99 && rank == round / 100 % size)
            usleep(20000);
        enter();
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK(atomic_load(entries) >= barriers * size);
    }
}

static void check_nonblocking(void)
{
    for (int round = 0; round < rounds / AT_ONCE; round++) {
        MPI_Request requests[AT_ONCE];
        for (int k = 0; k < AT_ONCE; k++) {
            enter();
            MPI_Ibarrier(MPI_COMM_WORLD, &requests[k]);
        }
        for (int k = AT_ONCE - 1; k >= 0; k--) {
            MPI_Wait(&requests[k], MPI_STATUS_IGNORE);
            CHECK(atomic_load(entries) >= barriers * size);
        }
    }
}

static void check_not_early(void)
{
    MPI_Request request;
    int done = 0;
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    if (rank == 1) {
        for (int test = 0; test < 100; test++) {
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
            CHECK(!done);
        }
        MPI_Send(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Rank 1 reaches the barrier only if rank 0 receives from inside it. */
static void check_progress(void)
{
    static char data[LARGE];
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0)
        MPI_Irecv(data, LARGE, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &request);
    if (rank == 1) {
        data[LARGE - 1] = 9;
        MPI_Ssend(data, LARGE, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(rank > 1 || data[LARGE - 1] == 9);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 2)
        rounds = atoi(argv[2]);
    map_entries();

    check_order();
    CHECK(uses("barrier", argv[1]) > rounds / 2u);
    check_nonblocking();
    check_not_early();
    check_progress();
    return MPI_Finalize();
}
