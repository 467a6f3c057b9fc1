/* Freed, stale and rubbish handles give an error class: no crash, and no answer about another object.
 * The standard does not demand this, and MPICH does not pass. */
// run: 1
#include "check.h"

#ifdef OPEN_MPI
#define MPI_ERR_ERRHANDLER MPI_ERR_ARG
#endif

static void freed_and_stale(void)
{
    int number = 0, sent = 0;
    MPI_Datatype type, old_type;
    MPI_Comm comm, old_comm;
    MPI_Request request, old_request;

    MPI_Type_contiguous(3, MPI_INT, &type);
    old_type = type;
    MPI_Type_free(&type);
    CHECK_ERROR(MPI_Type_size(old_type, &number), MPI_ERR_TYPE, "has been freed");
    MPI_Type_contiguous(100, MPI_INT, &type);
    CHECK_CLASS(MPI_Type_size(old_type, &number), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Type_free(&old_type), MPI_ERR_TYPE);
    CHECK_EQUAL(number, 0);

    /* The one exception: among a struct's members, as on MPICH, it stands for the type that took its place. */
    MPI_Datatype outer;
    MPI_Type_create_struct(1, (int[]){1}, (MPI_Aint[]){0}, &old_type, &outer);
    MPI_Type_size(outer, &number);
    CHECK_EQUAL(number, 100 * sizeof(int));
    MPI_Type_free(&outer);

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    old_comm = comm;
    MPI_Comm_free(&comm);
    CHECK_CLASS(MPI_Barrier(old_comm), MPI_ERR_COMM);
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    CHECK_CLASS(MPI_Comm_size(old_comm, &number), MPI_ERR_COMM);
#if MPI_VERSION >= 4
    CHECK_ERROR(MPI_Comm_size(MPI_Comm_fromint(MPI_Type_toint(type)), &number), MPI_ERR_COMM, "is no communicator");
#endif

    MPI_Irecv(&number, 1, MPI_INT, 0, 0, comm, &request);
    MPI_Send(&sent, 1, MPI_INT, 0, 0, comm);
    old_request = request;
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_CLASS(MPI_Wait(&old_request, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    MPI_Irecv(&number, 1, MPI_INT, 0, 0, comm, &request);
    CHECK_CLASS(MPI_Wait(&old_request, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    MPI_Send(&sent, 1, MPI_INT, 0, 0, comm);

    /* A request that is in an array twice is stale by its second turn. */
    MPI_Request twice[2] = {request, request};
    MPI_Status statuses[2];
    CHECK(MPI_Waitall(2, twice, statuses) != MPI_SUCCESS);

    MPI_Type_free(&type);
    MPI_Comm_free(&comm);
}

static void rubbish(int byte)
{
    int number;
    struct {
        MPI_Comm comm;
        MPI_Datatype type;
        MPI_Request request;
        MPI_Message message;
        MPI_Info info;
        MPI_Errhandler handler;
        int keyval;
    } bad;
    memset(&bad, byte, sizeof bad);
    CHECK_CLASS(MPI_Comm_size(bad.comm, &number), MPI_ERR_COMM);
    CHECK_CLASS(MPI_Type_size(bad.type, &number), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Test(&bad.request, &number, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Mrecv(&number, 1, MPI_INT, &bad.message, MPI_STATUS_IGNORE), MPI_ERR_REQUEST);
    CHECK_CLASS(MPI_Info_get_nkeys(bad.info, &number), MPI_ERR_INFO);
    CHECK_CLASS(MPI_Errhandler_free(&bad.handler), MPI_ERR_ERRHANDLER);
    CHECK_CLASS(MPI_Comm_delete_attr(MPI_COMM_WORLD, bad.keyval), MPI_ERR_KEYVAL);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    freed_and_stale();
    for (int byte = 0; byte < 256; byte++)
        rubbish(byte);
    return MPI_Finalize();
}
