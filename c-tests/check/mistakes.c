/* Makes the mistake that its argument names, on 3 ranks. mistakes.sh looks at the reports. */
#include "check.h"

static const char *mistake;
static int rank, ints[64], more[64];
static const int COUNTS[] = {1, 1, 1}, DISPLS[] = {0, 4, 8};
static MPI_Comm world;
static MPI_Request request;

static int is(const char *name)
{
    return !strcmp(mistake, name);
}

static void finish(void)
{
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static MPI_Datatype pair_of(MPI_Datatype first, MPI_Datatype second)
{
    MPI_Datatype pair;
    MPI_Type_create_struct(2, COUNTS, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){first, second}, &pair);
    MPI_Type_commit(&pair);
    return pair;
}

/* Rank 2 is the odd one. */
static void in_collectives(int odd)
{
    int counts[] = {1, 1 + odd, 1};
    MPI_Datatype type = odd ? MPI_FLOAT : MPI_INT;
    MPI_Comm comm, half;
    if (is("call"))
        odd ? MPI_Barrier(world) : MPI_Allreduce(ints, more, 1, MPI_INT, MPI_SUM, world);
    if (is("form"))
        odd ? (MPI_Ibarrier(world, &request), finish()) : (void)MPI_Barrier(world);
    if (is("finalize") && odd)
        MPI_Bcast(ints, 1, MPI_INT, 2, world);
    if (is("constructor"))
        odd ? MPI_Comm_split(world, 0, 0, &comm) : MPI_Comm_dup(world, &comm);
    if (is("root"))
        MPI_Bcast(ints, 1, MPI_INT, 2 * odd, world);
    if (is("op"))
        MPI_Allreduce(ints, more, 1, MPI_INT, odd ? MPI_MAX : MPI_SUM, world);
    if (is("count"))
        MPI_Allreduce(ints, more, 1 + odd, MPI_INT, MPI_SUM, world);
    if (is("type"))
        MPI_Bcast(ints, 2, type, 0, world);
    if (is("nonblocking"))
        MPI_Ireduce(ints, more, 1, MPI_INT, odd ? MPI_MIN : MPI_SUM, 0, world, &request), finish();
    if (is("persistent"))
        MPI_Allgather_init(ints, 1, type, more, 1, type, world, MPI_INFO_NULL, &request), MPI_Start(&request), finish();
    if (is("gatherv"))
        MPI_Gatherv(ints, !odd, MPI_INT, more, COUNTS, DISPLS, MPI_INT, 1, world);
    if (is("scatterv"))
        MPI_Scatterv(ints, COUNTS, DISPLS, MPI_INT, more, 1, type, 0, world);
    if (is("alltoallv"))
        MPI_Alltoallv(ints, COUNTS, DISPLS, MPI_INT, more, counts, DISPLS, MPI_INT, world);
    if (is("shares"))
        MPI_Reduce_scatter(ints, more, (int[]){1, 1 + odd, 2 - odd}, MPI_INT, MPI_SUM, world);
    if (is("neighbor")) {
        MPI_Cart_create(world, 1, (int[]){3}, (int[]){0}, 0, &comm);
        MPI_Comm_set_name(comm, "line");
        MPI_Neighbor_allgather(ints, 1, MPI_INT, more, 1, type, comm);
    }
    if (is("inter")) {
        MPI_Comm_split(world, rank > 0, 0, &half);
        MPI_Intercomm_create(half, 0, world, !rank, 0, &comm);
        MPI_Bcast(ints, 1, MPI_INT, rank ? MPI_ROOT : 0, comm);
    }
}

/* Rank 0 sends to rank 1. */
static void as_sender(void)
{
    if (is("recv") || is("mprobe"))
        MPI_Send(ints, 3, MPI_INT, 1, 7, world);
    if (is("struct"))
        MPI_Isend(ints, 1, pair_of(MPI_INT, MPI_DOUBLE), 1, 7, world, &request), finish();
    if (is("bsend")) {
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend(ints, 3, MPI_INT, 1, 7, world);
    }
    if (is("self"))
        MPI_Sendrecv(ints, 1, MPI_INT, 0, 7, more, 1, MPI_FLOAT, 0, 7, world, MPI_STATUS_IGNORE);
    if (is("posted")) {
        MPI_Irecv(more, 1, MPI_FLOAT, 0, 7, world, &request);
        MPI_Send(ints, 1, MPI_INT, 0, 7, world);
    }
    if (is("changed")) {
        MPI_Isend(ints, 3, MPI_INT, 1, 7, world, &request);
        ints[2]++;
        for (int done = 0, index; !done;)
            MPI_Testany(1, &request, &index, &done, MPI_STATUS_IGNORE);
    }
    if (is("restarted")) {
        MPI_Send_init(ints, 3, MPI_INT, 1, 7, world, &request);
        MPI_Start(&request);
        ints[0]++;
        finish();
    }
    if (is("freed")) {
        char *data = calloc(1, 1 << 20);
        MPI_Isend(data, 1 << 20, MPI_CHAR, 1, 7, world, &request);
        MPI_Recv(NULL, 0, MPI_INT, 1, 7, world, MPI_STATUS_IGNORE);
        free(data);
        finish();
    }
}

static void as_receiver(void)
{
    MPI_Message message;
    if (is("recv") || is("bsend"))
        MPI_Recv(more, 9, MPI_FLOAT, MPI_ANY_SOURCE, MPI_ANY_TAG, world, MPI_STATUS_IGNORE);
    if (is("mprobe")) {
        MPI_Mprobe(0, 7, world, &message, MPI_STATUS_IGNORE);
        MPI_Mrecv(more, 2, MPI_DOUBLE, &message, MPI_STATUS_IGNORE);
    }
    if (is("struct"))
        MPI_Recv(more, 1, pair_of(MPI_DOUBLE, MPI_INT), 0, 7, world, MPI_STATUS_IGNORE);
    if (is("changed") || is("restarted"))
        MPI_Recv(more, 3, MPI_INT, 0, 7, world, MPI_STATUS_IGNORE);
    if (is("freed")) {
        static char data[1 << 20];
        MPI_Recv(data, sizeof data, MPI_CHAR, 0, 7, world, MPI_STATUS_IGNORE);
        MPI_Send(NULL, 0, MPI_INT, 0, 7, world);
    }
}

/* Each rank receives from itself. The two columns of a matrix interleave, but do not overlap. */
static void overlap(void)
{
    MPI_Datatype column;
    MPI_Request pending[2];
    MPI_Type_vector(4, 1, 2, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Recv_init(more + 1, 1, column, rank, 1, world, &pending[1]);
    for (int round = 0; round < 3; round++) {
        MPI_Irecv(more, 1, column, rank, 0, world, &pending[0]);
        MPI_Start(&pending[1]);
        if (is("overlap") || is("several"))
            MPI_Sendrecv(ints, 1, MPI_INT, rank, 2, more + 7, 1, MPI_INT, rank, 2, world, MPI_STATUS_IGNORE);
        MPI_Irecv(more, 8, MPI_INT, MPI_PROC_NULL, 0, world, &request), finish();
        for (int tag = 0; tag < 2; tag++)
            MPI_Send(ints, 4, MPI_INT, rank, tag, world);
        MPI_Waitall(2, pending, MPI_STATUSES_IGNORE);
    }
    MPI_Request_free(&pending[1]);
    MPI_Type_free(&column);
}

/* Besides the overlap, one mistake at two places, another at one, and a third in two requests. */
static void several(void)
{
    for (int count = 1; count < 4; count++) {
        MPI_Allreduce(ints, more, count, MPI_INT, rank == 2 ? MPI_MAX : MPI_SUM, world);
        MPI_Allreduce(more, ints, count, MPI_INT, rank == 2 ? MPI_MAX : MPI_SUM, world);
        MPI_Sendrecv(ints, count, MPI_INT, (rank + 1) % 3, 7, more, count, MPI_FLOAT, (rank + 2) % 3, 7, world,
                     MPI_STATUS_IGNORE);
        MPI_Request pending[2];
        MPI_Irecv(more, 1, MPI_SHORT, rank, 8, world, &pending[0]);
        MPI_Irecv(more + 1, 1, MPI_SHORT, rank, 8, world, &pending[1]);
        for (int i = 0; i < 2; i++)
            MPI_Send(ints, 2, MPI_CHAR, rank, 8, world);
        MPI_Waitall(2, pending, MPI_STATUSES_IGNORE);
    }
}

static void leak(void)
{
    MPI_Comm comm;
    MPI_Group group;
    MPI_Comm_dup(world, &comm);
    MPI_Comm_set_name(comm, "rows");
    if (rank != 1)
        pair_of(MPI_INT, MPI_INT), pair_of(MPI_INT, MPI_INT);
    if (rank == 1)
        MPI_Comm_group(world, &group), MPI_Irecv(more, 1, MPI_INT, 0, 7, world, &request);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    mistake = argv[1];
    world = MPI_COMM_WORLD;
    MPI_Comm_rank(world, &rank);
    in_collectives(rank == 2);
    if (rank < 2)
        rank ? as_receiver() : as_sender();
    if (is("operand")) {
        MPI_Iallreduce(ints, more, 1, MPI_INT, MPI_SUM, world, &request);
        ints[0]++;
        finish();
    }
    if (is("buffering")) {
        MPI_Send(ints, 1, MPI_INT, (rank + 1) % 3, 7, world);
        MPI_Recv(more, 1, MPI_INT, (rank + 2) % 3, 7, world, MPI_STATUS_IGNORE);
    }
    if (is("overlap") || is("columns") || is("several"))
        overlap();
    if (is("several"))
        several();
    if (is("leaks"))
        leak();
    return MPI_Finalize();
}
