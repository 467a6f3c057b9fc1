/* A receiver copies a long message straight from a buffer of MPI_Alloc_mem, with no CMA: in an exchange if that is
 * quicker, and always if the sender is away and has no progress thread. It reads variables of Skein's own. */
// run: 2 SKEIN_BACKGROUND_PROGRESS=off
// run: 2 SKEIN_BACKGROUND_PROGRESS=off SKEIN_CMA=off SKEIN_CROWDED=on
// run: 2 SKEIN_BACKGROUND_PROGRESS=off SKEIN_RENDEZVOUS=cma SKEIN_MEMORY_BY_SOCKET=on
// run: 2 SKEIN_BACKGROUND_PROGRESS=off SKEIN_RENDEZVOUS=pipeline never
#include "check.h"

#include "away.h"
#include "network/variables.h"

enum { WORDS = 200000, SKIPPED = 33, ROUNDS = 30 };
static int received[2 * WORDS];

static void fill(int *words, int seed)
{
    for (int index = 0; index < WORDS; index++)
        words[index] = seed + 2 * index;
}

static void verify(int words, int stride, int seed)
{
    for (int index = 0; index < words; index++)
        CHECK_EQUAL(received[stride * index], seed + 2 * index);
}

/* Rank 1 gets the first `words` of the message, `stride` apart, while rank 0 is outside MPI. */
static void send_and_leave(int rank, pid_t other, int *sent, int words, int stride)
{
    if (rank == 0) {
        MPI_Request request;
        fill(sent, words);
        MPI_Isend(sent, WORDS, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
        stay_away();
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        return;
    }
    MPI_Datatype spread;
    MPI_Type_vector(words, 1, stride, MPI_INT, &spread);
    MPI_Type_commit(&spread);
    received[stride * words] = -1;
    CHECK_CLASS(MPI_Recv(received, 1, spread, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                words < WORDS ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
    verify(words, stride, words);
    CHECK_EQUAL(received[stride * words], -1);
    MPI_Type_free(&spread);
    call_back(other);
}

int main(int argc, char **argv)
{
    int rank, provided, *memory, is_allowed = argc == 1;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    pid_t other = prepare_absence(rank);
    struct counter mapped = count("mapped_bytes", MPI_T_PVAR_CLASS_AGGREGATE);
    struct counter by_cma = count("cma_bytes", MPI_T_PVAR_CLASS_AGGREGATE);

    /* The blocks grow, and so lie in different segments. */
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Alloc_mem((SKIPPED + WORDS) * sizeof(int) << round / 6, MPI_INFO_NULL, &memory);
        fill(memory + SKIPPED, round + rank);
        MPI_Sendrecv(memory + SKIPPED, WORDS, MPI_INT, !rank, 0, received, WORDS, MPI_INT, !rank, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        verify(WORDS, 1, round + !rank);
        MPI_Free_mem(memory);
    }
    unsigned long long own = counted(mapped), both;
    MPI_Allreduce(&own, &both, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(both > 0, is_allowed);

    if (is_allowed) {
        MPI_Alloc_mem(WORDS * sizeof(int), MPI_INFO_NULL, &memory);
        send_and_leave(rank, other, memory, WORDS, 1);
        send_and_leave(rank, other, memory, WORDS - 1, 2);
        CHECK_EQUAL(counted(mapped) - own, rank * (2 * WORDS - 1) * sizeof(int));
        MPI_Free_mem(memory);
    }
    CHECK_EQUAL(counted(by_cma), 0);
    MPI_T_finalize();
    return MPI_Finalize();
}
