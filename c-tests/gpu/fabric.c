/* Long messages between nodes, through a provider that has FI_HMEM. With `direct` they skip the host, and with `staged`
 * they must not. Two ranks, with a cache of 3 MiB for registrations. */
#include "../network/strict_fabric.h"
#include "../rma/windows.h"
#include "driver.h"

enum { MIB = 1 << 20 };

static int is_direct;

/* Passes new data, and gives the registrations that it took. */
static long pass(struct block b, int expects_rdma)
{
    static char image[MIB], news;
    copy_memory(b.start, memset(image, rank ? (++news, 0) : ++news, MIB), MIB);
    long registrations = strict_records()->registrations, reads = strict_records()->reads;
    long copies = DRIVER_CALLS("cuMemcpy");
    if (rank)
        MPI_Recv(b.start, MIB, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    else
        MPI_Send(b.start, MIB, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    CHECK_EQUAL(strict_records()->reads > reads, rank && expects_rdma && is_direct);
    CHECK_EQUAL(DRIVER_CALLS("cuMemcpy") > copies, !(expects_rdma && is_direct) && b.memory != IN_HOST);
    copy_memory(image, b.start, MIB);
    CHECK(image[0] == news && !memcmp(image, image + 1, MIB - 1));
    return strict_records()->registrations - registrations;
}

int main(int argc, char **argv)
{
    struct block many[5];
    CHECK(argc == 2);
    is_direct = !strcmp(argv[1], "direct");
    /* A libfabric that knows CUDA has loaded the driver by the time that its endpoint is opened. */
    load_driver();
    begin();
    start_driver(rank);
    /* Each takes the addresses of the last. */
    for (int turn = 0; turn < 3; turn++) {
        struct block b = get_block(IN_DEVICE, MIB + turn % 2);
        long first = pass(b, 1);
        CHECK(!is_direct || first == 1);
        CHECK_EQUAL(pass(b, 1), 0);
        free_block(b);
    }
    long others = strict_records()->registered_bytes - is_direct * MIB;
    for (int i = 0; i < 5; i++) {
        pass(many[i] = get_block(IN_DEVICE, i == 4 ? 4 * MIB : MIB), 1);
        CHECK(strict_records()->registered_bytes - others <= (i < 4 ? 3 : 3 + 4) * MIB);
    }
    CHECK_EQUAL(pass(many[1], 1) + pass(many[4], 1), 0);
    pass(get_block(IN_POOL, MIB), 0);
    for (int side = 0; side < 2 * is_direct; side++)
        pass(rank == side ? get_block(IN_HOST, MIB) : many[1], 1);
    return MPI_Finalize();
}
