/* A call that waits is not harmed when another thread frees its objects and makes new ones in their place.
 * Rank 0 makes the call. Rank 1 joins only when the other thread of rank 0 has done that. */
// run: 2 SKEIN_COLL_SHARED_AFTER=0
// run: 2 SKEIN_COLL_SHARED_MEMORY=0
// run: 2 SKEIN_COLL_SHARED_AFTER=0 SKEIN_COLL_FLAT_RANKS=1
#define _GNU_SOURCE
#include "check.h"
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

enum { N = 100, EXTENT = 2 * N - 1, SUCCESSORS = 16 };
enum call { BCAST, ALLGATHER, ALLTOALL, ALLTOALLV, GATHER, ALLREDUCE, RECV, CREATE, CREATE_GROUP, READ_ALL, CALLS };

static int rank, in[2 * N], out[2 * EXTENT];
static MPI_Datatype type;
static MPI_Op op;
static MPI_Group group;
static MPI_Comm comm, side;
static MPI_File file;
static MPI_Request sentinel;
static pthread_t caller;
static atomic_int is_waiting;

static void keep_left(void *left, void *right, int *count, MPI_Datatype *datatype)
{
    (void)datatype;
    for (int k = 0; k < *count * EXTENT; k += 2)
        ((int *)right)[k] = ((int *)left)[k];
}

/* The sentinel's operation runs only when its thread makes progress, which shows that the call has begun to wait. */
static void note_wait(void *left, void *right, int *count, MPI_Datatype *datatype)
{
    (void)left, (void)right, (void)count, (void)datatype;
    if (rank == 0 && pthread_equal(pthread_self(), caller))
        is_waiting = 1;
}

static void *free_objects(void *frees_comm)
{
    MPI_Datatype old_type = type, types[SUCCESSORS];
    MPI_Group old_group = group, groups[SUCCESSORS];
    MPI_Op old_op = op;
    MPI_Comm old_comm = comm;
    while (!is_waiting)
        usleep(1000);
    MPI_Type_free(&old_type);
    MPI_Group_free(&old_group);
    MPI_Op_free(&old_op);
    if (frees_comm)
        MPI_Comm_free(&old_comm);
    for (int k = 0; k < SUCCESSORS; k++) {
        MPI_Group world;
        MPI_Type_vector(N, 1, 1, MPI_SHORT, &types[k]);
        MPI_Comm_group(WORLD, &world);
        MPI_Group_incl(world, 1, &rank, &groups[k]);
        MPI_Group_free(&world);
    }
    MPI_Send(NULL, 0, MPI_INT, 1, 0, side);
    MPI_Recv(NULL, 0, MPI_INT, 1, 0, side, MPI_STATUS_IGNORE);
    for (int k = 0; k < SUCCESSORS; k++) {
        MPI_Type_free(&types[k]);
        MPI_Group_free(&groups[k]);
    }
    return NULL;
}

static void check_made(MPI_Comm made)
{
    int made_rank;
    MPI_Comm_rank(made, &made_rank);
    CHECK_EQUAL(made_rank, 1 - rank);
    MPI_Comm_free(&made);
}

/* Every call that moves data leaves 1 to N in the even places of rank 0's `out`. */
static void make_call(enum call call)
{
    MPI_Comm made;
    switch (call) {
    case BCAST:
        rank ? MPI_Bcast(in, N, MPI_INT, 1, comm) : MPI_Bcast(out, 1, type, 1, comm);
        break;
    case ALLGATHER:
        MPI_Allgather(in, N, MPI_INT, out, 1, type, comm);
        break;
    case ALLTOALL:
        MPI_Alltoall(in, N, MPI_INT, out, 1, type, comm);
        break;
    case ALLTOALLV:
        MPI_Alltoallv(in, (int[]){N, N}, (int[]){0, N}, MPI_INT, out, (int[]){1, 1}, (int[]){0, 1}, type, comm);
        break;
    case GATHER:
        MPI_Gather(in, N, MPI_INT, out, 1, type, 0, comm);
        break;
    case ALLREDUCE:
        for (int k = 0; k < N; k++)
            out[2 * k] = in[k];
        MPI_Allreduce(MPI_IN_PLACE, out, 1, type, op, comm);
        break;
    case RECV:
        rank ? MPI_Send(in, N, MPI_INT, 0, 0, comm) : MPI_Recv(out, 1, type, 1, 0, comm, MPI_STATUS_IGNORE);
        break;
    case READ_ALL:
        MPI_File_read_at_all(file, 0, out, 1, type, MPI_STATUS_IGNORE);
        break;
    default:
        call == CREATE ? MPI_Comm_create(comm, group, &made) : MPI_Comm_create_group(comm, group, 0, &made);
        check_made(made);
        return;
    }
    int blocks = call >= ALLGATHER && call <= GATHER ? 2 : 1;
    for (int k = 0; rank == 0 && k < blocks * EXTENT; k++)
        CHECK_EQUAL(out[k], k % EXTENT % 2 ? 0 : 1 + k % EXTENT / 2);
}

static void check_call(enum call call, MPI_Op noting)
{
    MPI_Group world;
    pthread_t thread;
    int token = 0, frees_comm = call == RECV || call == CREATE_GROUP;
    MPI_Type_vector(N, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Op_create(keep_left, 0, &op);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 2, (int[]){1, 0}, &group);
    MPI_Group_free(&world);
    MPI_Comm_dup(WORLD, &comm);
    /* These claim the shared memory. */
    for (int round = 0; round < 2; round++)
        make_call(call);
    memset(out, 0, sizeof out);

    is_waiting = 0;
    if (rank == 1)
        MPI_Recv(NULL, 0, MPI_INT, 0, 1, side, MPI_STATUS_IGNORE);
    MPI_Iallreduce(MPI_IN_PLACE, &token, 1, MPI_INT, noting, side, &sentinel);
    if (rank == 0) {
        MPI_Send(NULL, 0, MPI_INT, 1, 1, side);
        pthread_create(&thread, NULL, free_objects, frees_comm ? &comm : NULL);
        make_call(call);
        pthread_join(thread, NULL);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, side, MPI_STATUS_IGNORE);
        make_call(call);
        MPI_Send(NULL, 0, MPI_INT, 0, 0, side);
        MPI_Type_free(&type);
        MPI_Group_free(&group);
        MPI_Op_free(&op);
    }
    MPI_Wait(&sentinel, MPI_STATUS_IGNORE);
    if (rank == 1 || !frees_comm)
        MPI_Comm_free(&comm);
}

int main(void)
{
    int level, owner = getpid();
    char name[64];
    MPI_Op noting;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_dup(WORLD, &side);
    MPI_Op_create(note_wait, 1, &noting);
    caller = pthread_self();
    for (int k = 0; k < 2 * N; k++)
        in[k] = 1 + k % N;
    MPI_Bcast(&owner, 1, MPI_INT, 0, WORLD);
    snprintf(name, sizeof name, "/tmp/skein-freed-%d", owner);
    MPI_File_open(WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_File_write_at_all(file, 0, in, N, MPI_INT, MPI_STATUS_IGNORE);
    for (enum call call = 0; call < CALLS; call++)
        check_call(call, noting);
    MPI_File_close(&file);
    MPI_Op_free(&noting);
    MPI_Comm_free(&side);
    return MPI_Finalize();
}
