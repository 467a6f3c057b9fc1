/* A correct program that comes close to each mistake. correct.sh sees that checking it reports nothing. */
#include <pthread.h>

#include "check.h"

enum { MOST = 8, THREADS = 3 };
static int rank, size, right, left;
static MPI_Comm world;

static void exchange(void *out, int count, MPI_Datatype type, void *in, int room, MPI_Datatype as)
{
    MPI_Sendrecv(out, count, type, right, 0, in, room, as, left, 0, world, MPI_STATUS_IGNORE);
}

static void equal_signatures(void)
{
    struct { int index; double value; } out[3] = {{1, 2}, {3, 4}, {5, 6}}, in[4];
    int ints[4] = {1, 2, 3, 4}, got[8], position = 0;
    char packed[64];
    MPI_Datatype one, two;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &one);
    MPI_Type_contiguous(2, one, &two);
    MPI_Type_commit(&one);
    MPI_Type_commit(&two);
    exchange(out, 3, one, in, 2, two);
    CHECK(in[2].value == 6);
    exchange(ints, 1, MPI_INT, in, 2, two);
    exchange(ints, 0, MPI_FLOAT, got, 1, MPI_INT);
    exchange(ints, 2, MPI_2INT, got, 8, MPI_INT);
    exchange(ints, 4, MPI_INT32_T, got, 4, MPI_INT);
    exchange(ints, 16, MPI_BYTE, got, 4, MPI_INT);
    exchange(out, 1, two, packed, sizeof packed, MPI_PACKED);
    MPI_Pack(out, 2, one, packed, sizeof packed, &position, world);
    exchange(packed, position, MPI_PACKED, in, 1, two);
    MPI_Sendrecv_replace(out, 1, two, right, 0, left, 0, world, MPI_STATUS_IGNORE);
    rank ? MPI_Bcast(in, 2, one, 0, world) : MPI_Bcast_c(packed, position, MPI_PACKED, 0, world);
    rank ? MPI_Bcast(in, 2, one, 0, world) : MPI_Bcast(out, 1, two, 0, world);
    CHECK(in[1].value == 4);
    MPI_Type_free(&one);
    MPI_Type_free(&two);
}

static void buffers_change_between_sends(void)
{
    int out = 0, in, done = 0;
    MPI_Request send, receive;
    MPI_Send_init(&out, 1, MPI_INT, right, 1, world, &send);
    for (out = 1; out < 4; out++) {
        MPI_Start(&send);
        MPI_Recv(&in, 1, MPI_INT, left, 1, world, MPI_STATUS_IGNORE);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        CHECK_EQUAL(in, out);
    }
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    MPI_Request_free(&send);

    MPI_Irecv(&in, 1, MPI_INT, left, 2, world, &receive);
    MPI_Isend(&out, 1, MPI_INT, right, 2, world, &send);
    while (!done)
        MPI_Request_get_status(send, &done, MPI_STATUS_IGNORE);
    out++;
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);

    /* The label of a cancelled message must not stick to the next. */
    MPI_Isend(&out, 1, MPI_FLOAT, right, 3, world, &send);
    MPI_Cancel(&send);
    MPI_Wait(&send, MPI_STATUS_IGNORE);
    MPI_Bcast(&out, 1, MPI_INT, 0, world);

    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend(&out, 1, MPI_INT, right, 4, world);
    out++;
    MPI_Recv(&in, 1, MPI_INT, left, 4, world, MPI_STATUS_IGNORE);
    CHECK_EQUAL(in, out - 1);
}

static void collectives(void)
{
    int counts[MOST], mine[MOST], displs[MOST], out[MOST * MOST] = {1}, in[MOST * MOST], sums[3];
    MPI_Request requests[3];
    MPI_Comm ring;
    for (int i = 0; i < size; i++)
        counts[i] = i, mine[i] = rank, displs[i] = MOST * i;
    MPI_Gatherv(rank == 1 ? MPI_IN_PLACE : out, rank, MPI_INT, in, counts, displs, rank == 1 ? MPI_INT : MPI_FLOAT, 1, world);
    MPI_Scatterv(out, counts, displs, MPI_INT, rank == 1 ? MPI_IN_PLACE : in, rank, MPI_INT, 1, world);
    MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, counts, displs, MPI_INT, world);
    MPI_Alltoallv(out, counts, displs, MPI_INT, in, mine, displs, MPI_INT, world);
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 2, MPI_INT, world);
    MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, world);
    MPI_Exscan(out, rank ? in : NULL, 1, MPI_INT, MPI_SUM, world);

    /* A nonblocking collective does not wait for the others: rank 0's message comes after its call. */
    if (rank == 1)
        MPI_Recv(in, 1, MPI_INT, 0, 5, world, MPI_STATUS_IGNORE);
    MPI_Iallreduce(out, &sums[0], 1, MPI_INT, MPI_SUM, world, &requests[0]);
    MPI_Ialltoallv(out, counts, displs, MPI_INT, in, mine, displs, MPI_INT, world, &requests[1]);
    if (rank == 0)
        MPI_Send(out, 1, MPI_INT, 1, 5, world);
    MPI_Barrier(world);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);

    for (int i = 1; i < 3; i++)
        MPI_Allreduce_init(out, &sums[i], 1, MPI_INT, i == 1 ? MPI_SUM : MPI_MAX, world, MPI_INFO_NULL, &requests[i]);
    for (out[0] = 1; out[0] < 3; out[0]++) {
        MPI_Start(&requests[1 + rank % 2]);
        MPI_Start(&requests[2 - rank % 2]);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    }
    CHECK(sums[0] == size && sums[1] == 2 * size && sums[2] == 2);
    MPI_Request_free(&requests[1]);
    MPI_Request_free(&requests[2]);

    /* In the second dimension a rank is both of its own neighbors. */
    MPI_Cart_create(world, 2, (int[]){size, 1}, (int[]){0, 1}, 0, &ring);
    int places[] = {0, 4, 8, 12};
    MPI_Neighbor_alltoallv(out, (int[]){1, 2, 3, 4}, places, MPI_INT, in, (int[]){2, 1, 4, 3}, places, MPI_INT, ring);
    MPI_Comm_free(&ring);
}

/* `is_first` tells the two sides apart. */
static void across(MPI_Comm inter, int is_first)
{
    int place, others, out[MOST] = {1}, in[2 * MOST];
    MPI_Request request;
    MPI_Comm_rank(inter, &place);
    MPI_Comm_remote_size(inter, &others);
    int root = !is_first ? 0 : place ? MPI_PROC_NULL : MPI_ROOT, idle = root == MPI_PROC_NULL;
    MPI_Ibcast(out, idle ? 5 : 1, MPI_INT, root, inter, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Reduce(out, in, idle ? 0 : 1, MPI_INT, idle ? MPI_MAX : MPI_SUM, root, inter);
    CHECK(root != MPI_ROOT || in[0] == others);
    MPI_Gather(out, 2, MPI_INT, in, 2, MPI_INT, root, inter);
    MPI_Scatter(in, 2, MPI_INT, out, 2, MPI_INT, root, inter);
    MPI_Allgather(out, 1 + is_first, is_first ? MPI_INT : MPI_FLOAT, in, 2 - is_first, is_first ? MPI_FLOAT : MPI_INT, inter);
    if (place == 0)
        MPI_Sendrecv(out, 1, MPI_INT, 0, 0, in, 1, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE);
    MPI_Comm_disconnect(&inter);
}

static void *talk(void *argument)
{
    MPI_Comm *comm = argument;
    for (int round = 0, in, sum; round < 50; round++) {
        MPI_Request requests[2];
        MPI_Isend(&round, 1, MPI_INT, right, 0, *comm, &requests[0]);
        MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, 0, *comm, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Allreduce(&in, &sum, 1, MPI_INT, MPI_SUM, *comm);
        CHECK_EQUAL(sum, round * size);
    }
    MPI_Comm_free(comm);
    return NULL;
}

static void threads(void)
{
    MPI_Comm comms[THREADS];
    pthread_t ids[THREADS];
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(world, &comms[i]);
        pthread_create(&ids[i], NULL, talk, &comms[i]);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(ids[i], NULL);
}

static MPI_Comm kept;

/* As a library that cleans up inside MPI_Finalize. */
static int clean_up(MPI_Comm comm, int keyval, void *value, void *state)
{
    (void)comm, (void)keyval, (void)value, (void)state;
    MPI_Barrier(world);
    return MPI_Comm_free(&kept);
}

int main(int argc, char **argv)
{
    int provided, keyval;
    MPI_Comm half, inter;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    world = MPI_COMM_WORLD;
    MPI_Comm_get_parent(&inter);
    if (inter != MPI_COMM_NULL) {
        across(inter, 0);
        return MPI_Finalize();
    }
    MPI_Comm_rank(world, &rank);
    MPI_Comm_size(world, &size);
    right = (rank + 1) % size, left = (rank + size - 1) % size;

    equal_signatures();
    buffers_change_between_sends();
    collectives();
    threads();
    MPI_Comm_split(world, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, world, !(rank % 2), 0, &inter);
    MPI_Comm_free(&half);
    across(inter, rank % 2 == 0);
    MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, world, &inter, MPI_ERRCODES_IGNORE);
    across(inter, 1);

    MPI_Comm_dup(world, &kept);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, clean_up, &keyval, NULL);
    if (rank == 0)
        MPI_Comm_set_attr(MPI_COMM_SELF, keyval, NULL);
    else
        clean_up(MPI_COMM_SELF, keyval, NULL, NULL);
    return MPI_Finalize();
}
