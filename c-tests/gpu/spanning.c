/* Buffers that are more than one array, and blocks that a collective must leave alone. Two ranks. */
#include "../rma/windows.h"
#include "driver.h"

#define WORLD MPI_COMM_WORLD

enum { LONG = 128 << 10 };

static char image[LONG];

static struct block filled(enum memory memory, int byte)
{
    return block_of(memory, memset(image, byte, LONG), LONG);
}

static void check_filled(const char *start, int bytes, int byte)
{
    copy_memory(image, start, bytes);
    CHECK_EQUAL(image[0], byte);
    CHECK(!memcmp(image, image + 1, bytes - 1));
}

/* `bytes` of each of the blocks, from `base`. */
static MPI_Datatype joining(int count, const MPI_Aint *starts, int bytes, MPI_Aint base)
{
    MPI_Aint displacements[3];
    MPI_Datatype type;
    for (int i = 0; i < count; i++)
        displacements[i] = MPI_Aint_diff(starts[i], base);
    MPI_Type_create_hindexed_block(count, bytes, displacements, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    return type;
}

/* The last two may touch, and then are one run of bytes. The datatype has the blocks from `first` on. */
static void one_datatype(int first, int is_absolute)
{
    struct block blocks[3];
    MPI_Aint starts[3];
    for (int i = 0; i < 3; i++)
        MPI_Get_address((blocks[i] = filled(i ? IN_DEVICE : IN_HOST, rank ? 0 : 1 + i)).start, &starts[i]);
    MPI_Datatype type = joining(3 - first, starts + first, LONG, is_absolute ? 0 : starts[first]);
    void *base = is_absolute ? MPI_BOTTOM : blocks[first].start;
    rank ? MPI_Recv(base, 1, type, 0, 0, WORLD, MPI_STATUS_IGNORE) : MPI_Send(base, 1, type, 1, 0, WORLD);
    for (int i = 0; i < 3; i++)
        check_filled(blocks[i].start, LONG, rank && i < first ? 0 : 1 + i), free_block(blocks[i]);
    MPI_Type_free(&type);
}

/* One operation on a region in host memory and one on a GPU. */
static void attached_regions(int bytes)
{
    static char data[2 * LONG];
    struct block blocks[] = {filled(IN_HOST, 0), filled(IN_DEVICE, 0)};
    MPI_Aint starts[2];
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    for (int i = 0; i < 2; i++)
        MPI_Win_attach(win, blocks[i].start, LONG), MPI_Get_address(blocks[i].start, &starts[i]);
    MPI_Sendrecv_replace(starts, 2, MPI_AINT, !rank, 0, !rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Datatype type = joining(2, starts, bytes, starts[0]);
    MPI_Win_fence(0, win);
    MPI_Put(memset(data, 5, sizeof data), 2 * bytes, MPI_BYTE, !rank, starts[0], 1, type, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win), MPI_Type_free(&type);
    for (int i = 0; i < 2; i++)
        check_filled(blocks[i].start, bytes, 5), free_block(blocks[i]);
}

/* A block for the other rank in an allocation of its own, which is freed and takes the same addresses again. */
static void displaced_into_another_allocation(void)
{
    struct block own = filled(IN_DEVICE, 0), all = get_block(IN_DEVICE, LONG);
    for (int turn = 1; turn <= 2; turn++) {
        MPI_Request request;
        struct block second = filled(IN_DEVICE, turn);
        int counts[] = {LONG, LONG}, from[] = {0, second.start - own.start};
        MPI_Iscatterv(own.start, counts, from, MPI_BYTE, all.start, LONG, MPI_BYTE, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        check_filled(all.start, LONG, rank * turn);
        free_block(second);
    }
    free_block(own), free_block(all);
}

/* The program writes the halo at the end of the line meanwhile. */
static void missing_neighbors(void)
{
    struct block from = filled(IN_DEVICE, 1 + rank), to = filled(IN_DEVICE, 0);
    MPI_Comm line;
    MPI_Request request;
    MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &line);
    if (rank == 1)
        MPI_Barrier(WORLD);
    MPI_Ineighbor_alltoall(from.start, 8, MPI_BYTE, to.start, 8, MPI_BYTE, line, &request);
    copy_memory(to.start + 8 * rank, "\7\7\7\7\7\7\7\7", 8);
    if (rank == 0)
        MPI_Barrier(WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_filled(to.start + 8 * rank, 8, 7), check_filled(to.start + 8 * !rank, 8, 1 + !rank);

    MPI_Neighbor_allgatherv(from.start, 8, MPI_BYTE, to.start + 64, (int[]){8, 8}, (int[]){0, 0}, MPI_BYTE, line);
    check_filled(to.start + 64, 8, 1 + !rank);
    MPI_Comm_free(&line), free_block(from), free_block(to);
}

int main(void)
{
    begin();
    start_driver(rank);
    for (int way = 0; way < 4; way++)
        one_datatype(way % 2, way / 2);
    attached_regions(8), attached_regions(LONG);
    displaced_into_another_allocation();
    missing_neighbors();
    return MPI_Finalize();
}
