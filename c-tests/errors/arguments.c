/* Each bad argument gives its error class and a message that names it, and the library works afterwards.
 * The messages are Skein's own, so this does not pass on MPICH. */
// run: 2
#include "check.h"

int main(void)
{
    int rank, flag, data[4] = {1, 2, 3, 4}, room[4] = {0};
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Datatype uncommitted, predefined = MPI_INT;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(world, &rank);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    MPI_Type_vector(2, 1, 2, MPI_INT, &uncommitted);

    CHECK_ERROR(MPI_Send(data, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM, "MPI_Send: comm is MPI_COMM_NULL");
    CHECK_ERROR(MPI_Send(data, 1, MPI_DATATYPE_NULL, 0, 0, world), MPI_ERR_TYPE, "datatype is MPI_DATATYPE_NULL");
    CHECK_ERROR(MPI_Send(data, 1, uncommitted, 0, 0, world), MPI_ERR_TYPE, "has not been committed");
    CHECK_ERROR(MPI_Send(data, 1, MPI_INT, 2, 0, world), MPI_ERR_RANK, "dest is 2, but MPI_COMM_WORLD has ranks 0 to 1");
    CHECK_ERROR(MPI_Send(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, world), MPI_ERR_RANK, "dest is");
    CHECK_ERROR(MPI_Send(data, 1, MPI_INT, 0, MPI_ANY_TAG, world), MPI_ERR_TAG, "tag is");
    CHECK_ERROR(MPI_Send(data, -1, MPI_INT, 0, 0, world), MPI_ERR_COUNT, "count is -1");
#if MPI_VERSION >= 4
    CHECK_ERROR(MPI_Send_c(data, (MPI_Count)1 << 62, MPI_INT, 0, 0, world), MPI_ERR_COUNT, "MPI_Send_c: count is");
#endif
    CHECK_ERROR(MPI_Send(NULL, 1, MPI_INT, 0, 0, world), MPI_ERR_BUFFER, "buf is a null pointer");
    CHECK_ERROR(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, world), MPI_ERR_BUFFER, "buf is MPI_IN_PLACE");
    CHECK_ERROR(MPI_Isend(data, 1, MPI_INT, 0, 0, world, NULL), MPI_ERR_ARG, "request is a null pointer");
    CHECK_ERROR(MPI_Recv(room, 1, MPI_INT, -9, 0, world, &status), MPI_ERR_RANK, "source is -9");
    CHECK_ERROR(MPI_Iprobe(0, -7, world, &flag, &status), MPI_ERR_TAG, "tag is -7");
    CHECK_ERROR(MPI_Mrecv(room, 1, MPI_INT, &message, &status), MPI_ERR_REQUEST, "MPI_MESSAGE_NULL");
    CHECK_ERROR(MPI_Wait(NULL, &status), MPI_ERR_ARG, "request is a null pointer");
    CHECK_ERROR(MPI_Waitall(-1, &request, &status), MPI_ERR_COUNT, "count is -1");
    CHECK_ERROR(MPI_Start(&request), MPI_ERR_REQUEST, "request is MPI_REQUEST_NULL");
    CHECK_ERROR(MPI_Request_free(&request), MPI_ERR_REQUEST, "request is MPI_REQUEST_NULL");
    CHECK_ERROR(MPI_Get_count(MPI_STATUS_IGNORE, MPI_INT, &flag), MPI_ERR_ARG, "MPI_STATUS_IGNORE");
    CHECK_ERROR(MPI_Comm_rank(world, NULL), MPI_ERR_ARG, "rank is a null pointer");
    CHECK_CLASS(MPI_Type_free(&predefined), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Type_contiguous(1 << 30, uncommitted, NULL), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Type_match_size(MPI_TYPECLASS_REAL, 3, &predefined), MPI_ERR_ARG);
    CHECK(predefined == MPI_DATATYPE_NULL);
    CHECK_CLASS(MPI_Bcast(data, 1, MPI_INT, 2, world), MPI_ERR_ROOT);
    CHECK_ERROR(MPI_Allreduce(data, room, 1, MPI_INT, MPI_OP_NULL, world), MPI_ERR_OP, "op is MPI_OP_NULL");
    CHECK_ERROR(MPI_Init(NULL, NULL), MPI_ERR_OTHER, "MPI_Init");
#ifdef MPICH
    CHECK_ERROR(MPIX_Stream_progress(0), MPI_ERR_UNSUPPORTED_OPERATION, "MPIX_Stream_progress");
#endif

    if (rank == 0) {
        MPI_Send(data, 4, MPI_INT, 1, 5, world);
    } else {
        CHECK_CLASS(MPI_Recv(room, 2, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, world, &status), MPI_ERR_TRUNCATE);
        CHECK(status.MPI_SOURCE == 0 && status.MPI_TAG == 5);
        CHECK(room[1] == 2 && room[2] == 0);
    }
    CHECK_CLASS(MPI_Sendrecv(data, 4, MPI_INT, 1 - rank, 0, room, 4, MPI_INT, 1 - rank, 0, world, &status), MPI_SUCCESS);
    CHECK_EQUAL(room[3], 4);

    MPI_Type_commit(&uncommitted);
    CHECK_ERROR(MPI_Sendrecv(data, 3, MPI_CHAR, 1 - rank, 0, room, 1, uncommitted, 1 - rank, 0, world, &status),
                MPI_ERR_TYPE, "end inside an element");
    MPI_Type_free(&uncommitted);
    return MPI_Finalize();
}
