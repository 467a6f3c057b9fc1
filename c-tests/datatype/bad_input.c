/* Each mistake gets its class and a message that names the argument. The messages are ours, so MPICH fails this. */
// run: 1
#include "check.h"

static void constructors(void)
{
    MPI_Datatype type, types[] = {MPI_INT, MPI_DATATYPE_NULL};
    int lengths[] = {1, -4}, ones[] = {1, 1}, fours[] = {4, 4}, defaults[] = {MPI_DISTRIBUTE_DFLT_DARG, 1};
    int blocks[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_BLOCK};
    MPI_Aint places[] = {0, 8};
    CHECK_ERROR(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT, "count is -1");
    CHECK_ERROR(MPI_Type_indexed(2, lengths, ones, MPI_INT, &type), MPI_ERR_ARG, "array_of_blocklengths[1] is -4");
    CHECK_ERROR(MPI_Type_indexed(2, ones, NULL, MPI_INT, &type), MPI_ERR_ARG, "array_of_displacements");
    CHECK_ERROR(MPI_Type_create_struct(2, ones, places, types, &type), MPI_ERR_TYPE, "array_of_types[1]");
    CHECK_ERROR(MPI_Type_contiguous_c(1LL << 61, MPI_DOUBLE, &type), MPI_ERR_ARG, "63 bits");
    CHECK_ERROR(MPI_Type_create_subarray(2, fours, fours, ones, MPI_ORDER_C, MPI_INT, &type), MPI_ERR_ARG, "starts[0]");
    CHECK_ERROR(MPI_Type_create_subarray(2, fours, ones, ones, 99, MPI_INT, &type), MPI_ERR_ARG, "order is 99");
    CHECK_ERROR(MPI_Type_create_darray(2, 0, 2, fours, blocks, defaults, ones, MPI_ORDER_C, MPI_INT, &type),
                MPI_ERR_ARG, "size is 2");
    CHECK_ERROR(MPI_Type_create_darray(1, 0, 2, fours, blocks, defaults, ones, MPI_ORDER_C, MPI_INT, &type),
                MPI_ERR_ARG, "array_of_dargs[1] is 1");
    CHECK_ERROR(MPI_Type_create_f90_integer(99, &type), MPI_ERR_ARG, "r is 99");
    CHECK_ERROR(MPI_Type_match_size(MPI_TYPECLASS_REAL, 3, &type), MPI_ERR_ARG, "size is 3");
}

static void lifetimes(void)
{
    MPI_Datatype type = MPI_INT, stale;
    int data[2] = {0}, packed[2], position = 0, size;
    CHECK_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE, "predefined");
    CHECK_ERROR(MPI_Type_get_contents(MPI_INT, 0, 0, 0, NULL, NULL, NULL), MPI_ERR_TYPE, "MPI_INT");
    MPI_Type_create_f90_integer(3, &type);
    CHECK_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE, "predefined");

    MPI_Type_contiguous(2, MPI_INT, &type);
    CHECK_ERROR(MPI_Pack(data, 1, type, packed, 8, &position, MPI_COMM_SELF), MPI_ERR_TYPE, "MPI_Type_commit");
    CHECK_ERROR(MPI_Type_get_contents(type, 0, 0, 1, NULL, NULL, &stale), MPI_ERR_ARG, "array_of_integers");
    stale = type;
    MPI_Type_free(&type);
    CHECK_ERROR(MPI_Type_size(stale, &size), MPI_ERR_TYPE, "freed");

    /* Among the members of a struct it stands for the very next type, and for no later one. */
    MPI_Datatype next, whole;
    MPI_Type_contiguous(3, MPI_INT, &next);
    MPI_Type_create_struct(1, (int[]){1}, (MPI_Aint[]){0}, &stale, &whole);
    MPI_Type_size(whole, &size);
    CHECK_EQUAL(size, 3 * sizeof(int));
    CHECK_ERROR(MPI_Type_create_struct(1, (int[]){1}, (MPI_Aint[]){0}, &stale, &type), MPI_ERR_TYPE, "freed");
    MPI_Type_free(&whole), MPI_Type_free(&next);
    for (int made = 0; made < 100; made++) {
        MPI_Type_contiguous(3, MPI_INT, &next);
        CHECK_ERROR(MPI_Type_size(stale, &size), MPI_ERR_TYPE, "freed");
        MPI_Type_free(&next);
    }
}

static void packing(void)
{
    int data[2] = {1, 2}, packed[2] = {0}, position = 4;
    MPI_Aint size;
    CHECK_ERROR(MPI_Pack(data, 2, MPI_INT, packed, 8, &position, MPI_COMM_SELF), MPI_ERR_ARG, "outsize is 8");
    CHECK_ERROR(MPI_Unpack(packed, 8, &position, data, 2, MPI_INT, MPI_COMM_SELF), MPI_ERR_TRUNCATE, "insize is 8");
    CHECK(position == 4 && packed[1] == 0 && data[0] == 1);
    position = -1;
    CHECK_ERROR(MPI_Pack(data, 1, MPI_INT, packed, 8, &position, MPI_COMM_SELF), MPI_ERR_ARG, "position is -1");
    CHECK_ERROR(MPI_Pack_external_size("xdr", 1, MPI_INT, &size), MPI_ERR_UNSUPPORTED_DATAREP, "xdr");
}

static void reductions(void)
{
    double in = 1, inout = 2;
    MPI_Op op = MPI_SUM;
    CHECK_ERROR(MPI_Reduce_local(&in, &inout, 1, MPI_DOUBLE, MPI_BAND), MPI_ERR_OP, "MPI_DOUBLE");
    CHECK_ERROR(MPI_Reduce_local(&in, &inout, 1, MPI_DOUBLE, MPI_REPLACE), MPI_ERR_OP, "one-sided");
    CHECK_ERROR(MPI_Reduce_local(&in, &in, 1, MPI_DOUBLE, MPI_SUM), MPI_ERR_BUFFER, "overlap");
    CHECK_ERROR(MPI_Op_free(&op), MPI_ERR_OP, "predefined");
    CHECK_ERROR(MPI_Op_create(NULL, 1, &op), MPI_ERR_ARG, "user_fn");
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    constructors();
    lifetimes();
    packing();
    reductions();
    return MPI_Finalize();
}
