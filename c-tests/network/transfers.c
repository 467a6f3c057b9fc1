/* Messages of every protocol between nodes arrive whole and in order, and take the path that the settings choose.
 * With the argument `shuffled`, some frames must have come before their turn. It reads variables that MPICH lacks. */
// run: 2 SKEIN_PRETEND_NODES=2
// run: 4 SKEIN_PRETEND_NODES=2 SKEIN_PRETEND_LAYOUT=cyclic SKEIN_NETWORK_RDMA=off
// run: 3 SKEIN_PRETEND_NODES=3 SKEIN_NETWORK_THREAD=off SKEIN_UNEXPECTED_LIMIT=4KiB
// run: 2 SKEIN_PRETEND_NODES=2 SKEIN_NETWORK_PROVIDER=sockets
#include "variables.h"

enum { MESSAGES = 300, LONGEST = 300000 };

static int length_of(int message)
{
    static const int lengths[] = {0, 1, 4, 5, 26, 27, 1000, 4084, 4085, 16384, 16385};
    return message % 50 == 49 ? LONGEST : lengths[message % (sizeof lengths / sizeof *lengths)];
}

int main(int argc, char **argv)
{
    int provided, rank, size;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    struct counter rdma = count("rdma_bytes", MPI_T_PVAR_CLASS_AGGREGATE);
    struct counter reordered = count("reordered_frames", MPI_T_PVAR_CLASS_COUNTER);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;

    MPI_Datatype every_other;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &every_other);
    MPI_Type_commit(&every_other);
    int *out = malloc((2 * LONGEST + MESSAGES) * sizeof(int)), *in = malloc(2 * LONGEST * sizeof(int));
    for (int i = 0; i < 2 * LONGEST + MESSAGES; i++)
        out[i] = i * size + rank;

    MPI_Request sends[MESSAGES];
    for (int message = 0; message < MESSAGES; message++)
        (message % 7 ? MPI_Isend : MPI_Issend)(out + message, length_of(message), message % 3 ? MPI_INT : every_other,
                                               next, message, MPI_COMM_WORLD, &sends[message]);
    for (int message = 0; message < MESSAGES; message++) {
        int out_stride = message % 3 ? 1 : 2, in_stride = message % 4 == 1 ? 2 : 1, received;
        MPI_Status status;
        MPI_Recv(in, LONGEST, in_stride == 1 ? MPI_INT : every_other, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        MPI_Get_count(&status, MPI_INT, &received);
        CHECK_EQUAL(status.MPI_TAG, message);
        CHECK_EQUAL(received, length_of(message));
        for (int i = 0; i < received; i++)
            CHECK_EQUAL(in[i * in_stride], (message + i * out_stride) * size + previous);
    }
    MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE);

    CHECK_EQUAL(counted(rdma) >= LONGEST * sizeof(int), !getenv("SKEIN_NETWORK_RDMA"));
    CHECK(argc == 1 || counted(reordered) > 0);
    MPI_Type_free(&every_other);
    free(in);
    free(out);
    MPI_Finalize();
    return MPI_T_finalize();
}
