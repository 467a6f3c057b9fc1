/* A failure of the driver is an error of the call or request that met it, and the library goes on. Two ranks. */
#include "../rma/windows.h"
#include "driver.h"
#include <mpi-ext.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

enum { LONG = 1 << 20 };

static struct block gpu, pool;
static char host[LONG];

/* The call must name itself, the block and the driver's words when `function` fails after so many passes. */
#define CHECK_FAILURE(function, passes, block, name, ...)                                          \
    do {                                                                                           \
        char text[128];                                                                            \
        DRIVER_FAILS(function, passes, 1);                                                         \
        int code = name(__VA_ARGS__);                                                              \
        snprintf(text, sizeof text, "at %p: %s failed with CUDA error 999: unknown error", block.start, function); \
        CHECK_ERROR(code, MPI_ERR_OTHER, text);                                                    \
        CHECK_ERROR(code, MPI_ERR_OTHER, #name);                                                   \
    } while (0)

static void send(void)
{
    CHECK_FAILURE("cuMemcpyAsync", 0, gpu, MPI_Send, gpu.start, 8, MPI_BYTE, 1, 0, WORLD);
    CHECK_FAILURE("cuStreamSynchronize", 0, gpu, MPI_Send, gpu.start, 20000, MPI_BYTE, 1, 0, WORLD);
    CHECK_FAILURE("cuMemcpyAsync", 2, pool, MPI_Send, pool.start, LONG, MPI_BYTE, 1, 0, WORLD);
    for (int bytes = 8; bytes <= LONG; bytes *= 50)
        CHECK_CLASS(MPI_Send(host, bytes, MPI_BYTE, 1, 0, WORLD), MPI_SUCCESS);
    for (int turn = 0; turn < 2; turn++)
        CHECK_CLASS(MPI_Send(gpu.start, LONG, MPI_BYTE, 1, 0, WORLD), MPI_SUCCESS);
}

static void receive(void)
{
    /* The first two have not left at all. */
    CHECK_ERROR(MPI_Recv(host, LONG, MPI_BYTE, 0, 0, WORLD, IGNORE), MPI_ERR_OTHER, "the sender could not read");
    for (int bytes = 8; bytes <= LONG; bytes *= 50)
        CHECK_FAILURE("cuMemcpyAsync", 0, gpu, MPI_Recv, gpu.start, bytes, MPI_BYTE, 0, 0, WORLD, IGNORE);
    CHECK_FAILURE("cuStreamQuery", 0, gpu, MPI_Recv, gpu.start, LONG, MPI_BYTE, 0, 0, WORLD, IGNORE);
    /* What cannot go from GPU to GPU goes through the host. */
    DRIVER_FAILS("cuMemcpyAsync", 0, 1);
    CHECK_CLASS(MPI_Recv(gpu.start, LONG, MPI_BYTE, 0, 0, WORLD, IGNORE), MPI_SUCCESS);
}

static int iallreduce(void *from, void *to)
{
    MPI_Request request;
    CHECK_CLASS(MPI_Iallreduce(from, to, 8, MPI_INT, MPI_SUM, WORLD, &request), MPI_SUCCESS);
    return MPI_Wait(&request, IGNORE);
}

static void other_calls(void)
{
    int position = 0;
    MPI_File file;
    CHECK_FAILURE("cuMemcpyAsync", 0, gpu, MPI_Allreduce, gpu.start, host, 8, MPI_INT, MPI_SUM, WORLD);
    CHECK_FAILURE("cuMemcpyAsync", 0, gpu, MPI_Allreduce, host, gpu.start, 8, MPI_INT, MPI_SUM, WORLD);
    DRIVER_FAILS("cuMemcpyAsync", 0, 1);
    CHECK_ERROR(iallreduce(host, gpu.start), MPI_ERR_OTHER, "cannot write the GPU buffer of 32 bytes");
    CHECK_FAILURE("cuMemcpyAsync", 0, gpu, MPI_Pack, host, 8, MPI_BYTE, gpu.start, 8, &position, WORLD);
    CHECK_FAILURE("cuCtxPushCurrent_v2", 0, gpu, MPI_Reduce_local, host, gpu.start, 8, MPI_INT, MPI_SUM);

    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    CHECK_FAILURE("cuMemcpyAsync", 0, gpu, MPI_File_write, file, gpu.start, 8, MPI_BYTE, IGNORE);
    MPI_File_close(&file);

    for (enum kind kind = CREATED; kind <= ALLOCATED; kind += ALLOCATED) {
        struct window w = open_window(kind, 64);
        MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
        MPI_Win_lock_all(0, w.win);
        CHECK_FAILURE("cuMemcpyAsync", 0, gpu, MPI_Put, gpu.start, 8, MPI_BYTE, !rank, 0, 8, MPI_BYTE, w.win);
        MPI_Win_unlock_all(w.win);
        close_window(&w);
    }

    /* The driver knows that this passes the end of the allocation. */
    CHECK_ERROR(MPI_Send(pool.start + LONG - 4, 8, MPI_BYTE, !rank, 0, WORLD), MPI_ERR_OTHER, "invalid argument");

    /* With no answer, what the CPU can read is still good. */
    DRIVER_FAILS("cuPointerGetAttributes", 0, -1);
    CHECK_CLASS(MPI_Bcast(host, 8, MPI_BYTE, 0, WORLD), MPI_SUCCESS);
    CHECK_ERROR(MPI_Bcast(gpu.start, 8, MPI_BYTE, 0, WORLD), MPI_ERR_OTHER, "cannot tell where buffer");
    DRIVER_FAILS("cuPointerGetAttributes", 0, 0);
}

/* A send that is revoked after it has been matched is no failure of the driver. */
static void revoke_matched_send(void)
{
    MPI_Comm comm;
    MPI_Request request;
    int class;
    MPI_Comm_dup(WORLD, &comm);
    if (rank == 1)
        MPI_Irecv(host, LONG, MPI_BYTE, 0, 0, comm, &request);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        MPI_Isend(gpu.start, LONG, MPI_BYTE, 1, 0, comm, &request);
        MPIX_Comm_revoke(comm);
    }
    MPI_Error_class(MPI_Wait(&request, IGNORE), &class);
    CHECK(class == MPI_SUCCESS || class == MPIX_ERR_REVOKED);
    MPI_Comm_free(&comm);
}

int main(void)
{
    begin();
    start_driver(rank);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    gpu = get_block(IN_DEVICE, LONG), pool = get_block(IN_POOL, LONG);
    rank ? receive() : send();
    other_calls();
    revoke_matched_send();
    CHECK_CLASS(iallreduce(gpu.start, pool.start), MPI_SUCCESS);
    return MPI_Finalize();
}
