/* An eager message between nodes goes from the buffer that received it to its receive, by way of no heap. Those that
 * pile up while their receiver computes outnumber the buffers, and arrive all the same. */
// run: 2 SKEIN_PRETEND_NODES=2 FI_PROVIDER=tcp
// run: 2 SKEIN_PRETEND_NODES=2 FI_PROVIDER=tcp SKEIN_NETWORK_THREAD=off
// native: it replaces malloc
#include "check.h"

#include <unistd.h>

enum { WORDS = 2001, ROUNDS = 200, COMPUTING_MICROSECONDS = 100000 };

static _Atomic int copies;
static int rank, in[WORDS], out[WORDS];

void *__libc_malloc(size_t bytes);

void *malloc(size_t bytes)
{
    copies += bytes == sizeof in;
    return __libc_malloc(bytes);
}

static void send(int number)
{
    for (int i = 0; i < WORDS; i++)
        out[i] = number * WORDS + i;
    MPI_Send(out, WORDS, MPI_INT, !rank, 0, MPI_COMM_WORLD);
}

static void verify(int number)
{
    for (int i = 0; i < WORDS; i++)
        CHECK_EQUAL(in[i], number * WORDS + i);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request request;
        MPI_Irecv(in, WORDS, MPI_INT, !rank, 0, MPI_COMM_WORLD, &request);
        MPI_Barrier(MPI_COMM_WORLD);
        send(round);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        verify(round);
    }
    CHECK_EQUAL(copies, 0);

    MPI_Barrier(MPI_COMM_WORLD);
    for (int round = 0; round < ROUNDS; round++) {
        if (rank == 0) {
            send(round);
            continue;
        }
        /* The second pause leaves frames that the lane has collected and not consumed. */
        if (round < 2)
            usleep(COMPUTING_MICROSECONDS);
        MPI_Recv(in, WORDS, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        verify(round);
    }
    return MPI_Finalize();
}
