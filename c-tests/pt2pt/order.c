/* Messages do not overtake (MPI 4.1 §3.5), for all four patterns of wildcards, through deep queues, across the move
 * from inbox to ring, and when short and long messages mix. */
// run: 2
// run: 2 SKEIN_PRETEND_NODES=2
// run: 2 SKEIN_QUEUE_SLOTS=2
// run: 2 SKEIN_UNEXPECTED_LIMIT=4KiB
#include "check.h"

enum { MESSAGES = 3000, TAGS = 100, LONG_WORDS = 20000, MARKER = TAGS };

static int tag_of(int number) { return number * 37 % TAGS; }

/* The pattern of the nth receive. Each leaves enough messages for those that follow, as the model checks. */
static void choose(int nth, const char *taken, int *source, int *tag, int *expected)
{
    int candidate = nth * 1237 % MESSAGES;
    while (taken[candidate])
        candidate = (candidate + 1) % MESSAGES;
    *source = nth % 2 ? 1 : MPI_ANY_SOURCE;
    *tag = nth % 7 < 2 ? MPI_ANY_TAG : tag_of(candidate);
    for (*expected = 0; taken[*expected] || (*tag != MPI_ANY_TAG && tag_of(*expected) != *tag);)
        ++*expected;
}

static void send_all(MPI_Comm comm)
{
    static int numbers[MESSAGES + LONG_WORDS];
    static MPI_Request requests[MESSAGES + 1];
    for (int number = 0; number < MESSAGES; number++)
        numbers[number] = number;
    for (int number = 0; number < MESSAGES; number++) {
        int words = number % 100 == 50 ? LONG_WORDS : number % 10 == 5 ? 100 : 1;
        MPI_Isend(&numbers[number], words, MPI_INT, 0, tag_of(number), comm, &requests[number]);
    }
    MPI_Isend(NULL, 0, MPI_INT, 0, MARKER, comm, &requests[MESSAGES]);
    for (int number = 0; number <= MESSAGES; number++)
        MPI_Wait(&requests[number], MPI_STATUS_IGNORE);
}

static void receive_all(MPI_Comm comm, int post_first)
{
    static int expected[MESSAGES];
    static MPI_Request requests[MESSAGES];
    char taken[MESSAGES] = {0};
    int(*buffers)[LONG_WORDS] = malloc(MESSAGES * sizeof *buffers);
    if (!post_first) {
        MPI_Barrier(comm);
        MPI_Recv(NULL, 0, MPI_INT, 1, MARKER, comm, MPI_STATUS_IGNORE);
    }
    for (int nth = 0, source, tag; nth < MESSAGES; nth++) {
        choose(nth, taken, &source, &tag, &expected[nth]);
        taken[expected[nth]] = 1;
        MPI_Irecv(buffers[nth], LONG_WORDS, MPI_INT, source, tag, comm, &requests[nth]);
    }
    if (post_first) {
        MPI_Barrier(comm);
        MPI_Recv(NULL, 0, MPI_INT, 1, MARKER, comm, MPI_STATUS_IGNORE);
    }
    for (int nth = 0; nth < MESSAGES; nth++) {
        MPI_Wait(&requests[nth], MPI_STATUS_IGNORE);
        CHECK_EQUAL(buffers[nth][0], expected[nth]);
    }
    free(buffers);
}

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int post_first = 0; post_first < 2; post_first++) {
        if (rank == 0) {
            receive_all(MPI_COMM_WORLD, post_first);
        } else {
            MPI_Barrier(MPI_COMM_WORLD);
            send_all(MPI_COMM_WORLD);
        }
    }
    return MPI_Finalize();
}
