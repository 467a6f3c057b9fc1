/* Every kind of call leaves the same bytes in buffers on a GPU as in host memory, gaps included. Each scene runs once on
 * the host, and again with other kinds of memory. The last of more than two ranks never loads the driver, unless an
 * argument has all load it before MPI_Init. */
#include "driver.h"

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

enum { MOST_RANKS = 8, MARGIN = 64 };

static int rank, size, next, previous;
static MPI_Comm line, sides;
static MPI_Op own_op;

/* A scene's buffers have a block of `count` of `type` for each rank, and one more. Each block takes `block` bytes. */
static char *in, *out;
static int count;
static MPI_Datatype type;
static MPI_Aint block;
static int counts[MOST_RANKS], starts[MOST_RANKS];

#define BOTH in, count, type, out, count, type
#define WAIT(call, ...) do { MPI_Request r; call(__VA_ARGS__, &r); MPI_Wait(&r, IGNORE); } while (0)

static void run_twice(int requests, MPI_Request *r)
{
    MPI_Status statuses[2];
    for (int turn = 0; turn < 2; turn++) {
        MPI_Startall(requests, r);
        MPI_Waitall(requests, r, statuses);
    }
    for (int i = 0; i < requests; i++)
        MPI_Request_free(&r[i]);
}

static void modes(void)
{
    int (*sends[])(const void *, int, MPI_Datatype, int, int, MPI_Comm) = {MPI_Send, MPI_Ssend, MPI_Rsend};
    for (int i = 0; i < COUNT(sends); i++) {
        MPI_Request r;
        MPI_Irecv(out + i * block, count, type, previous, 0, WORLD, &r);
        MPI_Barrier(WORLD);
        sends[i](in, count, type, next, 0, WORLD);
        MPI_Wait(&r, IGNORE);
    }
}

/* The attached buffer is never touched, so it may be anywhere too. */
static void buffered(void)
{
    int bytes;
    void *attached;
    MPI_Message message;
    MPI_Buffer_attach(in + block, size * block + MPI_BSEND_OVERHEAD);
    MPI_Bsend(in, count, type, next, 0, WORLD);
    MPI_Mprobe(previous, 0, WORLD, &message, IGNORE);
    MPI_Mrecv(out, count + 1, type, &message, IGNORE);
    MPI_Buffer_detach(&attached, &bytes);
}

static void exchanges(void)
{
    MPI_Request r;
    MPI_Sendrecv(in, count, type, next, 0, out, count, type, previous, 0, WORLD, IGNORE);
    MPI_Sendrecv_replace(out, count, type, next, 0, previous, 0, WORLD, IGNORE);
    MPI_Sendrecv(in, count, type, rank, 0, out + block, count, type, rank, 0, WORLD, IGNORE);
    MPI_Irecv(out + 2 * block, count, type, rank, 0, WORLD, &r);
    MPI_Send(out, count, type, rank, 0, WORLD);
    MPI_Wait(&r, IGNORE);
}

static void persistent(void)
{
    MPI_Request r[2];
    MPI_Send_init(in, count, type, next, 0, WORLD, &r[0]);
    MPI_Recv_init(out, count, type, previous, 0, WORLD, &r[1]);
    run_twice(2, r);
    MPI_Allgather_init(out, count, type, in, count, type, WORLD, MPI_INFO_NULL, r);
    run_twice(1, r);
    MPI_Allreduce_init(MPI_IN_PLACE, out, count, type, own_op, WORLD, MPI_INFO_NULL, r);
    run_twice(1, r);
}

static void partitioned(void)
{
    MPI_Request r[2];
    MPI_Status statuses[2];
    MPI_Psend_init(in, 2, count, type, next, 0, WORLD, MPI_INFO_NULL, &r[0]);
    MPI_Precv_init(out, 1, 2 * count, type, previous, 0, WORLD, MPI_INFO_NULL, &r[1]);
    MPI_Startall(2, r);
    MPI_Pready(1, r[0]);
    MPI_Pready(0, r[0]);
    MPI_Waitall(2, r, statuses);
    MPI_Request_free(&r[0]), MPI_Request_free(&r[1]);
}

static void truncated(void)
{
    MPI_Request r;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Isend(in, 2 * count, type, next, 0, WORLD, &r);
    CHECK_CLASS(MPI_Recv(out, count, type, previous, 0, WORLD, IGNORE), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Wait(&r, IGNORE), MPI_SUCCESS);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void rooted(void)
{
    MPI_Gather(rank ? in : MPI_IN_PLACE, count, type, out, count, type, 0, WORLD);
    MPI_Scatter(out, count, type, rank ? in : MPI_IN_PLACE, count, type, 0, WORLD);
    WAIT(MPI_Ibcast, in + block, count, type, 1, WORLD);
    MPI_Bcast(in + 2 * block, count, type, 0, WORLD);
}

static void in_place(void)
{
    MPI_Allgather(MPI_IN_PLACE, 0, type, out, count, type, WORLD);
    MPI_Alltoall(MPI_IN_PLACE, 0, type, in, count, type, WORLD);
    WAIT(MPI_Ialltoall, MPI_IN_PLACE, 0, type, out, count, type, WORLD);
}

static void varied(void)
{
    MPI_Gatherv(in, counts[rank], type, out, counts, starts, type, 0, WORLD);
    WAIT(MPI_Iscatterv, out, counts, starts, type, in, counts[rank], type, 1, WORLD);
    MPI_Allgatherv(in, counts[rank], type, out, counts, starts, type, WORLD);
}

static void typed(void)
{
    int even[MOST_RANKS], bytes[MOST_RANKS];
    MPI_Datatype types[MOST_RANKS];
    for (int i = 0; i < size; i++)
        even[i] = count, bytes[i] = i * block, types[i] = type;
    MPI_Alltoallw(in, even, bytes, types, out, even, bytes, types, WORLD);
    MPI_Alltoallv(out, even, starts, type, in, even, starts, type, WORLD);
    WAIT(MPI_Ialltoallv, in, even, starts, type, out, even, starts, type, WORLD);
}

/* The ends of the line leave a block alone. */
static void neighbors(void)
{
    MPI_Neighbor_alltoall(BOTH, line);
    WAIT(MPI_Ineighbor_allgather, out, count, type, in + block, count, type, line);
}

static void between_groups(void)
{
    MPI_Alltoall(BOTH, sides);
    MPI_Bcast(in, count, type, rank % 2 ? 0 : rank ? MPI_PROC_NULL : MPI_ROOT, sides);
    MPI_Allreduce(in, out + size * block, count, type, own_op, sides);
}

static void reductions(MPI_Op op)
{
    MPI_Allreduce(in, out, count, type, op, WORLD);
    WAIT(MPI_Iscan, in, out + block, count, type, op, WORLD);
    MPI_Exscan(in, out + 2 * block, count, type, op, WORLD);
    MPI_Reduce_local(out, in, count, type, op);
    MPI_Reduce(rank ? in : MPI_IN_PLACE, in, count, type, op, 0, WORLD);
    MPI_Reduce_scatter(in, out + 2 * block, counts, type, op, WORLD);
}

static void sums(void) { reductions(MPI_SUM); }
static void own_operation(void) { reductions(own_op); }

static void packing(void)
{
    int position = 8;
    MPI_Aint far = 0;
    MPI_Pack(in, count, type, out, 2 * block, &position, WORLD);
    position = 0;
    MPI_Unpack(out, 2 * block, &position, in + block, count, type, WORLD);
    MPI_Pack_external("external32", in, count, type, out + 2 * block, block, &far);
    far = 0;
    MPI_Unpack_external("external32", out + 2 * block, block, &far, in + 2 * block, count, type);
}

/* One datatype over the stack and both buffers. */
static void absolute(void)
{
    double header = rank;
    MPI_Aint addresses[3];
    MPI_Datatype all;
    MPI_Get_address(&header, &addresses[0]), MPI_Get_address(in, &addresses[1]), MPI_Get_address(out, &addresses[2]);
    MPI_Type_create_struct(3, (int[]){1, count, count}, addresses, (MPI_Datatype[]){MPI_DOUBLE, type, type}, &all);
    MPI_Type_commit(&all);
    MPI_Sendrecv_replace(MPI_BOTTOM, 1, all, next, 0, previous, 0, WORLD, IGNORE);
    CHECK(header == previous);
    MPI_Bcast(MPI_BOTTOM, 1, all, 0, WORLD);
    CHECK(header == size - 1);
    MPI_Type_free(&all);
}

static void access_next(MPI_Win win, MPI_Aint start)
{
    MPI_Win_fence(0, win);
    MPI_Put(in, count, type, next, start, count, type, win);
    MPI_Get(in + block, count, type, rank, start + block, count, type, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
    MPI_Get_accumulate(in, count, type, in + block, count, type, next, start + block, count, type, MPI_SUM, win);
    WAIT(MPI_Rget, in + 2 * block, count, type, next, start, count, type, win);
    MPI_Fetch_and_op(in - 8, in - 16, MPI_INT64_T, next, start + 2 * block, MPI_BXOR, win);
    MPI_Win_flush(next, win);
    MPI_Compare_and_swap(in - 24, in - 16, in - 32, MPI_INT64_T, next, start + 2 * block, win);
    MPI_Win_unlock(next, win);
    MPI_Barrier(WORLD);
}

static void window(void)
{
    MPI_Win win;
    MPI_Win_create(out, 3 * block, 1, MPI_INFO_NULL, WORLD, &win);
    access_next(win, 0);
    MPI_Win_free(&win);
}

static int convert(void *user, MPI_Datatype of, int elements, void *file, MPI_Offset position, void *writes)
{
    int at = 0, bytes = 8 * elements, each;
    CHECK_EQUAL(position, 0);
    MPI_Type_size(of, &each);
    /* The CPU must be able to read what a callback is given. */
    CHECK(*(volatile double *)user == *(volatile double *)user);
    return writes ? MPI_Pack(user, bytes / each, of, file, bytes, &at, WORLD)
                  : MPI_Unpack(file, bytes, &at, user, bytes / each, of, WORLD);
}

static int convert_read(void *user, MPI_Datatype of, int elements, void *file, MPI_Offset position, void *state)
{
    return (void)state, convert(user, of, elements, file, position, NULL);
}

static int extent_in_file(MPI_Datatype of, MPI_Aint *extent, void *state)
{
    return (void)of, (void)state, *extent = 8, MPI_SUCCESS;
}

static void files(void)
{
    const char *representations[] = {"native", "external32", "ours"};
    MPI_File file;
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    for (int i = 0; i < COUNT(representations); i++) {
        MPI_Datatype mine;
        MPI_Type_create_resized(MPI_DOUBLE, 0, 8 * size, &mine);
        MPI_Type_commit(&mine);
        MPI_File_set_view(file, 8 * rank, MPI_DOUBLE, i ? MPI_DOUBLE : mine, representations[i], MPI_INFO_NULL);
        if (i == 0) {
            MPI_File_write_at_all(file, 0, in, count, type, IGNORE);
            MPI_File_read_at_all(file, 0, out, count, type, IGNORE);
        } else {
            WAIT(MPI_File_iwrite_at, file, rank * block, in, count, type);
            MPI_File_read_at(file, rank * block, out + i * block, count, type, IGNORE);
        }
        MPI_Type_free(&mine);
    }
    MPI_File_close(&file);
}

/* It is neither commutative nor exact, and reaches its operands by the CPU. */
static void mix(void *left, void *right, int *len, MPI_Datatype *of)
{
    MPI_Aint lb, extent;
    MPI_Type_get_extent(*of, &lb, &extent);
    for (MPI_Aint at = 0; at < *len * extent / 8; at += extent / 8)
        ((double *)right)[at] = ((double *)left)[at] / 3 + ((double *)right)[at];
}

/* Each has a double at offset 0, and none below. */
static MPI_Datatype make_type(int which)
{
    MPI_Datatype made, inner;
    switch (which) {
    case 0: return MPI_DOUBLE;
    case 1: MPI_Type_create_resized(MPI_DOUBLE, 0, 24, &made); break;
    case 2: MPI_Type_indexed(3, (int[]){1, 2, 1}, (int[]){5, 0, 3}, MPI_DOUBLE, &made); break;
    default:
        MPI_Type_vector(9, 2, -40, MPI_DOUBLE, &inner);
        MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){8 * 40 * 8}, inner, &made);
        MPI_Type_free(&inner);
    }
    MPI_Type_commit(&made);
    return made;
}

static char *play(void (*scene)(void), enum memory of_in, enum memory of_out, size_t bytes)
{
    double *image = malloc(2 * bytes);
    for (size_t i = 0; i < 2 * bytes / 8; i++)
        image[i] = 1 / (1.0 + i % 1009) + rank;
    struct block blocks[] = {block_of(of_in, image, bytes), block_of(of_out, (char *)image + bytes, bytes)};
    in = blocks[0].start + MARGIN, out = blocks[1].start + MARGIN;
    scene();
    for (int i = 0; i < 2; i++) {
        copy_memory((char *)image + i * bytes, blocks[i].start, bytes);
        free_block(blocks[i]);
    }
    return (char *)image;
}

static void compare(const char *name, void (*scene)(void), unsigned turn)
{
    size_t bytes = (size + 1) * block + 2 * MARGIN + block / count;
    char *expected = play(scene, IN_HOST, IN_HOST, bytes);
    for (int is_mixed = 0; is_mixed < 2; is_mixed++) {
        enum memory of_in = is_mixed ? (turn + rank) % MEMORIES : IN_DEVICE;
        enum memory of_out = is_mixed ? (turn / 2 + 3 * rank) % MEMORIES : IN_DEVICE;
        char *found = play(scene, of_in, of_out, bytes);
        if (memcmp(found, expected, 2 * bytes))
            FAIL("%s differs for %d elements in %ld bytes, in memory %d and %d", name, count, (long)block, of_in, of_out);
        free(found);
    }
    free(expected);
}

int main(int argc, char **argv)
{
#define SCENE(name) {#name, name}
    const struct { const char *name; void (*play)(void); } scenes[] = {
        SCENE(modes), SCENE(buffered), SCENE(exchanges), SCENE(persistent), SCENE(partitioned), SCENE(truncated),
        SCENE(rooted), SCENE(in_place), SCENE(varied), SCENE(typed), SCENE(neighbors), SCENE(between_groups),
        SCENE(sums), SCENE(own_operation), SCENE(packing), SCENE(absolute), SCENE(window), SCENE(files)};
    /* A datatype, and its count: for a packet, an eager message and a long one. */
    const int shapes[][2] = {{0, 3}, {0, 1500}, {0, 20001}, {1, 9000}, {2, 2}, {2, 300}, {3, 20}};
    MPI_Comm side;
    if (argc > 1)
        load_driver();
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank), MPI_Comm_size(WORLD, &size);
    CHECK(size >= 2 && size <= MOST_RANKS);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    if (rank < 2 || rank < size - 1)
        start_driver(rank);
    MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &line);
    MPI_Comm_split(WORLD, rank % 2, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, 1 - rank % 2, 0, &sides);
    MPI_Op_create(mix, 0, &own_op);
    MPI_Register_datarep("ours", convert_read, convert, extent_in_file, &rank);

    for (int shape = 0; shape < COUNT(shapes); shape++) {
        MPI_Aint lb;
        type = make_type(shapes[shape][0]), count = shapes[shape][1];
        MPI_Type_get_extent(type, &lb, &block);
        block *= count;
        for (int i = 0; i < size; i++)
            counts[i] = i == 1 ? count / 2 : count, starts[i] = (size - 1 - i) * count;
        for (int i = 0; i < COUNT(scenes); i++)
            compare(scenes[i].name, scenes[i].play, shape + i);
        if (type != MPI_DOUBLE)
            MPI_Type_free(&type);
    }
    MPI_Op_free(&own_op);
    MPI_Comm_free(&line), MPI_Comm_free(&side), MPI_Comm_free(&sides);
    return MPI_Finalize();
}
