/* A long message arrives while its sender makes no MPI call, and a first probe finds what was sent before it.
 * The standard asks for neither. The first needs CMA, so it is left out where the kernel denies that.
 * The second holds only within a node. */
// run: 2
// run: 2 SKEIN_PRETEND_NODES=2
#define _GNU_SOURCE
#include "check.h"

#include "away.h"
#include <sys/uio.h>

enum { WORDS = 1 << 20, SHORT_MESSAGES = 100 };
static int data[WORDS];

static int can_read(pid_t other, int rank)
{
    int word, works;
    MPI_Aint mine = (MPI_Aint)data, theirs;
    MPI_Sendrecv(&mine, 1, MPI_AINT, !rank, 0, &theirs, 1, MPI_AINT, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    struct iovec local = {&word, sizeof word}, remote = {(void *)theirs, sizeof word};
    works = process_vm_readv(other, &local, 1, &remote, 1, 0) > 0;
    MPI_Allreduce(MPI_IN_PLACE, &works, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return works;
}

static void receive_from_absent_sender(pid_t other, int rank)
{
    MPI_Request request;
    if (rank == 0) {
        for (int index = 0; index < WORDS; index++)
            data[index] = index;
        MPI_Isend(data, WORDS, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
        stay_away();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(data, WORDS, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        call_back(other);
        for (int index = 0; index < WORDS; index++)
            CHECK_EQUAL(data[index], index);
    }
}

static void probe_once(pid_t other, int rank)
{
    int found;
    if (rank == 0) {
        for (int tag = 1; tag <= SHORT_MESSAGES; tag++)
            MPI_Send(data, 100, MPI_INT, 1, tag, MPI_COMM_WORLD);
        call_back(other);
    } else {
        stay_away();
        MPI_Iprobe(0, SHORT_MESSAGES, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        CHECK(found);
        for (int tag = 1; tag <= SHORT_MESSAGES; tag++)
            MPI_Recv(data, 100, MPI_INT, 0, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pid_t other = prepare_absence(rank);
    if (can_read(other, rank))
        receive_from_absent_sender(other, rank);
    if (!getenv("SKEIN_PRETEND_NODES"))
        probe_once(other, rank);
    return MPI_Finalize();
}
