/* A send or a receive of any kind finishes while its partner stays outside MPI. */
// run: 2
// run: 2 SKEIN_CMA=off SKEIN_RINGS=0 SKEIN_CROWDED=on
// run: 2 SKEIN_PRETEND_NODES=2
// slow: 2 SKEIN_PRETEND_NODES=2 SKEIN_NETWORK_RDMA=off
// slow: 2 SKEIN_CHECK=on
// slow: 2 SKEIN_BIASED_LOCK=off SKEIN_UNEXPECTED_LIMIT=0
#include "away.h"

enum { LONG = 1 << 18, PARTITIONS = 4, FLOOD = 1500 };
enum mode { STANDARD, SYNCHRONOUS, PERSISTENT, BUFFERED, PARTITIONED, EXCHANGE, MODES };

static int out[2 * LONG], in[2 * LONG];
static enum mode mode;
static int length, stride, is_wild, round_number;

static void start(MPI_Request *request)
{
    int source = is_wild ? MPI_ANY_SOURCE : !rank, tag = is_wild ? MPI_ANY_TAG : 1;
    MPI_Datatype type;
    MPI_Type_create_resized(MPI_INT, 0, stride * sizeof(int), &type);
    MPI_Type_commit(&type);
    if (mode == EXCHANGE) {
        MPI_Isendrecv(out, length, type, !rank, 1, in, length, type, source, tag, WORLD, request);
    } else if (mode == PARTITIONED) {
        if (rank == 0)
            MPI_Psend_init(out, PARTITIONS, length / PARTITIONS, type, 1, 1, WORLD, MPI_INFO_NULL, request);
        else
            MPI_Precv_init(in, PARTITIONS, length / PARTITIONS, type, 0, 1, WORLD, MPI_INFO_NULL, request);
        MPI_Start(request);
        for (int partition = PARTITIONS - 1; rank == 0 && partition >= 0; partition--)
            MPI_Pready(partition, *request);
    } else if (rank == 1) {
        (mode == PERSISTENT ? MPI_Recv_init : MPI_Irecv)(in, length, type, source, tag, WORLD, request);
    } else if (mode == BUFFERED) {
        MPI_Bsend(out, length, type, 1, 1, WORLD);
    } else {
        (mode == PERSISTENT ? MPI_Send_init : mode == STANDARD ? MPI_Isend : MPI_Issend)(out, length, type, 1, 1, WORLD,
                                                                                         request);
    }
    if (mode == PERSISTENT)
        MPI_Start(request);
    MPI_Type_free(&type);
}

static void transfer(int waiter)
{
    round_number++;
    for (int i = 0; i < length; i++)
        out[i * stride] = i + round_number;
    is_wild = round_number % 3 == 0;
    finish_alone(waiter, round_number % 5 < 2, round_number % 7 < 3, start);
    for (int i = 0; (rank == 1 || mode == EXCHANGE) && i < length; i++)
        CHECK_EQUAL(in[i * stride], i + round_number);
    /* It waits for a buffered message, and keeps a wildcard from the next. */
    MPI_Barrier(WORLD);
}

/* More short messages than a queue holds. Nothing tells the receiver who has them. */
static void flood(int waiter)
{
    static MPI_Request requests[FLOOD];
    for (int i = 0; i < FLOOD; i++) {
        out[i] = i, in[i] = -1;
        if (rank == 1)
            MPI_Irecv(&in[i], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[i]);
    }
    meet();
    for (int i = 0; rank == 0 && i < FLOOD; i++)
        MPI_Isend(&out[i], 1, MPI_INT, 1, 0, WORLD, &requests[i]);
    meet();
    MPI_Status *volatile ignored = MPI_STATUSES_IGNORE;
    if (rank == waiter)
        MPI_Waitall(FLOOD, requests, ignored);
    meet();
    MPI_Waitall(FLOOD, requests, ignored);
    for (int i = 0; rank == 1 && i < FLOOD; i++)
        CHECK_EQUAL(in[i], i);
}

/* The sender has long been asleep when its receive is posted. */
static void receive_late(void)
{
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) {
        MPI_Send(out, LONG, MPI_INT, 1, 0, WORLD);
    } else {
        usleep(300000);
        MPI_Irecv(in, LONG, MPI_INT, 0, 0, WORLD, &request);
    }
    meet();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(rank == 0 || memcmp(in, out, LONG * sizeof *in) == 0);
}

int main(void)
{
    static char room[4 * sizeof out];
    begin_at(MPI_THREAD_SINGLE);
    MPI_Buffer_attach(room, sizeof room);
    receive_late();
    for (mode = 0; mode < MODES; mode++)
        for (length = PARTITIONS; length <= LONG; length *= 256)
            for (stride = 1; stride <= 2; stride++)
                transfer(0), transfer(1);
    flood(0), flood(1);
    return MPI_Finalize();
}
