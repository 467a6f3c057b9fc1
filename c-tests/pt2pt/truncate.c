/* A message that is too long fills the buffer and no more, gives MPI_ERR_TRUNCATE, and harms no later message. */
// run: 1
// run: 2
// run: 2 SKEIN_PRETEND_NODES=2
// run: 2 SKEIN_RENDEZVOUS=cma
#include "check.h"

enum { MOST = 100000 };
static int sent[MOST], received[MOST];

static void truncated(int rank, int size, int words, int room, int post_first)
{
    MPI_Request send, receive;
    MPI_Status status;
    int other = size - 1 - rank, count;
    memset(received, 0, sizeof received);
    if (post_first)
        MPI_Irecv(received, room, MPI_INT, other, 5, MPI_COMM_WORLD, &receive);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Isend(sent, words, MPI_INT, other, 5, MPI_COMM_WORLD, &send);
    if (post_first) {
        CHECK_ERROR(MPI_Wait(&receive, &status), MPI_ERR_TRUNCATE, "tag 5");
    } else {
        MPI_Probe(other, 5, MPI_COMM_WORLD, &status);
        CHECK_ERROR(MPI_Recv(received, room, MPI_INT, other, 5, MPI_COMM_WORLD, &status), MPI_ERR_TRUNCATE, "tag 5");
    }
    CHECK_EQUAL(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK_EQUAL(count, room);
    CHECK_EQUAL(status.MPI_SOURCE, other);
    for (int index = 0; index < MOST; index++)
        CHECK_EQUAL(received[index], index < room ? sent[index] : 0);
}

int main(void)
{
    int rank, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int index = 0; index < MOST; index++)
        sent[index] = index + 1;
    for (int words = 10; words <= MOST; words *= 10)
        for (int post_first = 0; post_first < 2; post_first++) {
            truncated(rank, size, words, 0, post_first);
            truncated(rank, size, words, words / 3, post_first);
            truncated(rank, size, words, words - 1, post_first);
        }
    return MPI_Finalize();
}
