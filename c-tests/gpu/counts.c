/* What buffers cost in calls of the driver, and what the caches hold. Two ranks, with a cache of 3 MiB for mappings. */
#include "../rma/windows.h"
#include "driver.h"

#define WORLD MPI_COMM_WORLD

enum { MIB = 1 << 20 };

/* How many calls of the functions whose names begin so the statement makes. */
#define CALLS(prefix, statement)                \
    ({                                          \
        long before = DRIVER_CALLS(prefix);     \
        statement;                              \
        DRIVER_CALLS(prefix) - before;          \
    })

static void pass(void *data, int count, MPI_Datatype type)
{
    rank ? MPI_Recv(data, count, type, 0, 0, WORLD, MPI_STATUS_IGNORE) : MPI_Send(data, count, type, 1, 0, WORLD);
}

/* Passes bytes that differ from those of the last time. */
static void pass_news(struct block b, int bytes)
{
    static char image[4 * MIB], news;
    news++;
    copy_memory(b.start, memset(image, rank ? 0 : news, bytes), bytes);
    pass(b.start, bytes, MPI_BYTE);
    copy_memory(image, b.start, bytes);
    CHECK(image[0] == news && !memcmp(image, image + 1, bytes - 1));
}

static long slow_calls(void)
{
    return DRIVER_CALLS("cuMemAlloc") + DRIVER_CALLS("cuMemHost") + DRIVER_CALLS("cuIpc") + DRIVER_CALLS("cuStreamCreate")
           + DRIVER_CALLS("cuDevicePrimary");
}

static void one_query_and_no_setting_up_again(void)
{
    for (enum memory memory = 0; memory < MEMORIES; memory++) {
        struct block b = get_block(memory, 2 * MIB), other = get_block(memory, 2 * MIB);
        for (int bytes = 8; bytes <= 2 * MIB; bytes *= 8) {
            int counts[] = {bytes / 2, bytes / 2}, starts[] = {0, bytes / 2};
            for (int turn = 0; turn < 2; turn++) {
                long before = slow_calls();
                CHECK_EQUAL(CALLS("cuPointer", pass_news(b, bytes)), 1);
                CHECK_EQUAL(CALLS("cuPointer", MPI_Allreduce(b.start, other.start, bytes, MPI_BYTE, MPI_BOR, WORLD)), 2);
                CHECK_EQUAL(CALLS("cuPointer", MPI_Alltoallv(b.start, counts, starts, MPI_BYTE, other.start, counts,
                                                             starts, MPI_BYTE, WORLD)), 2);
                CHECK(turn == 0 || slow_calls() == before);
            }
        }
        free_block(b), free_block(other);
    }
}

static void no_call_per_block(void)
{
    enum { BLOCKS = 4096 };
    static int places[BLOCKS];
    struct block b = get_block(IN_DEVICE, 16 * MIB);
    MPI_Datatype types[6], pair, irregular;
    unsigned long chance = 1;
    for (int i = 0; i < BLOCKS; i++)
        places[i] = i * 1237 % BLOCKS * 400 + draw(&chance, 300);
    MPI_Type_vector(BLOCKS, 1, 4, MPI_DOUBLE, &types[0]);
    MPI_Type_vector(BLOCKS, 8, 500, MPI_DOUBLE, &types[1]);
    MPI_Type_indexed(2, (int[]){1, 2}, (int[]){0, 2}, MPI_DOUBLE, &pair);
    MPI_Type_vector(BLOCKS, 1, 2, pair, &types[2]);
    MPI_Type_create_subarray(3, (int[]){4, BLOCKS, 64}, (int[]){2, BLOCKS / 2, 1}, (int[]){1, 1, 1}, MPI_ORDER_C,
                             MPI_DOUBLE, &types[3]);
    MPI_Type_create_indexed_block(BLOCKS, 1, places, MPI_DOUBLE, &types[4]);
    for (int i = 0; i < BLOCKS / 8; i++)
        places[i] = i * 300 + draw(&chance, 200);
    MPI_Type_create_indexed_block(BLOCKS / 8, 1, places, MPI_DOUBLE, &irregular);
    MPI_Type_contiguous(8, irregular, &types[5]);
    for (int i = 0; i < 6; i++) {
        MPI_Type_commit(&types[i]);
        long calls = CALLS("cuMemcpy", CHECK_EQUAL(CALLS("cuPointer", pass(b.start, 1, types[i])), 1));
        if (calls > (i >= 4 ? 16 : 4))
            FAIL("datatype %d took %ld copies", i, calls);
        MPI_Type_free(&types[i]);
    }
    MPI_Type_free(&pair), MPI_Type_free(&irregular);
    free_block(b);
}

static void long_messages_skip_the_host(void)
{
    struct block b = get_block(IN_DEVICE, MIB);
    MPI_Request request;
    MPI_Win win;
    /* The receiver needs no help from its sender. */
    if (rank == 0) {
        CHECK_EQUAL(CALLS("cuMemcpy", MPI_Isend(b.start, MIB, MPI_BYTE, 1, 0, WORLD, &request); await_mark("read", 0);
                          MPI_Wait(&request, MPI_STATUS_IGNORE)), 0);
    } else {
        CHECK_EQUAL(CALLS("cuMemcpy", pass(b.start, MIB, MPI_BYTE)), 1);
        mark("read", 0);
    }
    CHECK_EQUAL(CALLS("cuMemcpy", MPI_Ibcast(b.start, MIB, MPI_BYTE, 0, WORLD, &request);
                      MPI_Wait(&request, MPI_STATUS_IGNORE)), rank);
    /* Often enough that the communicator has its shared memory. An exchange copies the rank's own block too. */
    struct block other = get_block(IN_DEVICE, MIB);
    for (int turn = 0; turn < 40; turn++) {
        CHECK_EQUAL(CALLS("cuMemcpy", MPI_Bcast(b.start, MIB, MPI_BYTE, 0, WORLD)), rank);
        CHECK_EQUAL(CALLS("cuMemcpy", MPI_Alltoall(b.start, MIB / 2, MPI_BYTE, other.start, MIB / 2, MPI_BYTE, WORLD)), 2);
        CHECK_EQUAL(CALLS("cuMemcpy", MPI_Allgather(b.start, MIB / 2, MPI_BYTE, other.start, MIB / 2, MPI_BYTE, WORLD)), 2);
    }
    free_block(other);
    MPI_Win_create(b.start, MIB, 1, MPI_INFO_NULL, WORLD, &win);
    CHECK_EQUAL(CALLS("cuMemcpy", MPI_Win_fence(0, win); if (rank == 0) MPI_Put(b.start, MIB, MPI_BYTE, 1, 0, MIB, MPI_BYTE, win);
                      MPI_Win_fence(0, win)), rank);
    MPI_Win_free(&win);
    free_block(b);
}

static void mappings_stay_right_and_bounded(void)
{
    struct block many[6];
    /* Each takes the addresses of the last, which the receiver still has open. */
    for (int turn = 0; turn < 6; turn++) {
        struct block shift = get_block(IN_DEVICE, 1 + turn % 3 * MIB / 4), b = get_block(IN_DEVICE, MIB >> turn % 2);
        CHECK_EQUAL(CALLS("cuIpcOpen", pass_news(b, MIB / 2)), rank);
        free_block(b), free_block(shift);
    }
    for (int i = 0; i < 6; i++) {
        pass_news(many[i] = get_block(IN_DEVICE, i == 5 ? 4 * MIB : MIB), MIB);
        CHECK(DRIVER_BYTES(opened) <= (i < 5 ? 3 : 3 + 4) * MIB);
    }
    CHECK_EQUAL(CALLS("cuIpcOpen", pass_news(many[5], MIB); pass_news(many[4], MIB); pass_news(many[2], MIB)), 0);
    /* One that exceeds the bound alone makes way for the next such. */
    struct block huge = get_block(IN_DEVICE, 5 * MIB);
    pass_news(huge, MIB);
    CHECK(rank == 0 || DRIVER_BYTES(opened) == (3 + 5) * MIB);
    free_block(huge);
    CHECK_EQUAL(CALLS("cuIpcOpen", pass_news(many[0], MIB)), rank);
    for (int i = 0; i < 6; i++)
        free_block(many[i]);

    /* A barrier closes what has been freed, and nothing else. */
    struct block kept = get_block(IN_DEVICE, MIB), freed = get_block(IN_DEVICE, MIB);
    pass_news(kept, MIB), pass_news(freed, MIB);
    free_block(freed), freed = get_block(IN_DEVICE, MIB);
    MPI_Barrier(WORLD);
    CHECK_EQUAL(DRIVER_BYTES(opened), rank * MIB);
    CHECK_EQUAL(CALLS("cuIpc", pass_news(kept, MIB)), 0);
    free_block(kept), free_block(freed);

    /* A refusal is remembered. */
    struct block b = get_block(IN_DEVICE, MIB);
    DRIVER_FAILS("cuIpcOpenMemHandle_v2", 0, -1);
    pass_news(b, MIB);
    CHECK_EQUAL(CALLS("cuIpcOpen", pass_news(b, MIB)), 0);
    DRIVER_FAILS("cuIpcOpenMemHandle_v2", 0, 0);
    free_block(b);
}

/* Our streams, registrations and mappings go with the context. */
static void a_device_may_be_reset(void)
{
    for (int turn = 0; turn < 2; turn++) {
        CU(cuDevicePrimaryCtxReset_v2, (int), driver.device);
        start_driver(rank);
        struct block b = get_block(IN_DEVICE, MIB);
        pass_news(b, 8), pass_news(b, MIB);
        CHECK(DRIVER_BYTES(registered) > 0);
    }
}

int main(void)
{
    begin();
    start_driver(rank);
    one_query_and_no_setting_up_again();
    no_call_per_block();
    long_messages_skip_the_host();
    mappings_stay_right_and_bounded();
    a_device_may_be_reset();
    CHECK_EQUAL(DRIVER_BYTES(opened), rank * MIB);
    MPI_Finalize();
    CHECK_EQUAL(DRIVER_BYTES(opened), 0);
}
