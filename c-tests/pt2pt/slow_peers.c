/* Peers that are outside MPI, with much data waiting for each, leave enough of the pool for a message to another. */
// run: 6
// run: 12
#include "check.h"

#include "away.h"

enum { BYTES = 64 << 10, MESSAGES = 20, MOST_RANKS = 12 };
static unsigned char sent[BYTES], received[BYTES];

int main(void)
{
    int rank, size, pid = getpid(), pids[MOST_RANKS];
    sigset_t set;
    sigemptyset(&set), sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int index = 0; index < BYTES; index++)
        sent[index] = (unsigned char)(index % 251);

    /* A short send is a rank's last call before it stays away. */
    if (rank > 0) {
        MPI_Send(&pid, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        stay_away();
        for (int message = 0; message < (rank < size - 1 ? MESSAGES : 1); message++) {
            MPI_Recv(received, BYTES, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK(memcmp(sent, received, BYTES) == 0);
        }
        return MPI_Finalize();
    }

    MPI_Request requests[MOST_RANKS * MESSAGES];
    int count = 0, has_left;
    for (int other = 1; other < size; other++)
        MPI_Recv(&pids[other], 1, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int other = 1; other < size; other++)
        for (int message = 0; message < (other < size - 1 ? MESSAGES : 1); message++)
            MPI_Isend(sent, BYTES, MPI_BYTE, other, 0, MPI_COMM_WORLD, &requests[count++]);
    MPI_Test(&requests[count - 1], &has_left, MPI_STATUS_IGNORE);
    CHECK(has_left);
    for (int other = 1; other < size; other++)
        call_back(pids[other]);
    while (count > 0)
        MPI_Wait(&requests[--count], MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
