/* Counts the registrations of long messages. The argument says whether the library's memory is `kept` registered,
 * is `not`, or is `crowded` out since little may be pinned. */
#include "check.h"
#include "strict_fabric.h"

enum { BLOCK = 4 << 20, MESSAGE = 100000, ROUNDS = 8 };

static int rank;

/* Gives the registrations of twice that many messages, each from another place in the block. */
static long bounce(char *block, int rounds, int bytes)
{
    long before = strict_records()->registrations, reads = strict_records()->reads;
    for (int round = 0; round < rounds; round++) {
        char *data = block + round * 1001;
        for (int sender = 0; sender < 2; sender++) {
            memset(data, rank == sender ? round + 1 : 0, bytes);
            if (rank == sender)
                MPI_Send(data, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
            else
                MPI_Recv(data, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK(data[0] == round + 1 && data[bytes - 1] == round + 1);
        }
    }
    CHECK_EQUAL(strict_records()->reads - reads, rounds);
    return strict_records()->registrations - before;
}

int main(int argc, char **argv)
{
    char *block, *private = malloc(BLOCK);
    MPI_Win window;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    long pinned = strict_records()->registered_bytes;
    for (int rounds = ROUNDS; rounds <= 4 * ROUNDS; rounds *= 2) {
        long expected = strcmp(argv[1], "not") ? 1 : 2 * rounds;
        MPI_Alloc_mem(BLOCK, MPI_INFO_NULL, &block);
        CHECK_EQUAL(bounce(block, rounds, MESSAGE), expected);
        CHECK_EQUAL(bounce(private, rounds, MESSAGE), 2 * rounds);
        CHECK_EQUAL(bounce(private, 1, BLOCK), 2);
        CHECK_EQUAL(strict_records()->registered_bytes - pinned, strcmp(argv[1], "kept") ? 0 : BLOCK);
        MPI_Free_mem(block);
        MPI_Win_allocate(BLOCK, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &block, &window);
        CHECK_EQUAL(bounce(block, rounds, MESSAGE), expected);
        MPI_Win_free(&window);
        CHECK_EQUAL(strict_records()->registered_bytes, pinned);
    }
    /* A block that cannot be pinned as a whole is like any other memory. */
    MPI_Alloc_mem(4 * BLOCK, MPI_INFO_NULL, &block);
    CHECK_EQUAL(bounce(block, ROUNDS, MESSAGE), strcmp(argv[1], "kept") ? 2 * ROUNDS : 1);
    MPI_Free_mem(block);
    free(private);
    return MPI_Finalize();
}
