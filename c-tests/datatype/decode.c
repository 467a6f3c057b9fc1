/* Decoding returns what the constructors were given, in the arrays that the standard names. */
// run: 1
#include "check.h"

static void large_constructors(void)
{
    MPI_Count sizes[] = {1LL << 32, 6}, subsizes[] = {3, 2}, starts[] = {1LL << 31, 4};
    MPI_Count integers, addresses, larges, datatypes, large[6], lb, extent;
    MPI_Datatype subarray, old;
    int combiner, integer[2], ignored;
    MPI_Type_create_subarray_c(2, sizes, subsizes, starts, MPI_ORDER_C, MPI_INT, &subarray);
    MPI_Type_get_true_extent_c(subarray, &lb, &extent);
    CHECK_EQUAL(lb, ((6LL << 31) + 4) * 4);
    CHECK_EQUAL(extent, 14 * 4);

    MPI_Type_get_envelope_c(subarray, &integers, &addresses, &larges, &datatypes, &combiner);
    CHECK(integers == 2 && addresses == 0 && larges == 6 && datatypes == 1 && combiner == MPI_COMBINER_SUBARRAY);
    MPI_Type_get_contents_c(subarray, 2, 0, 6, 1, integer, NULL, large, &old);
    CHECK(integer[0] == 2 && integer[1] == MPI_ORDER_C && old == MPI_INT);
    CHECK(large[0] == sizes[0] && large[3] == subsizes[1] && large[4] == starts[0]);
    CHECK(MPI_Type_get_envelope(subarray, &ignored, &ignored, &ignored, &ignored) != MPI_SUCCESS);
    MPI_Type_free(&subarray);
}

static void a_freed_member_comes_back(void)
{
    MPI_Datatype inner, outer, again;
    MPI_Aint stride;
    int integer[2], size;
    MPI_Type_contiguous(3, MPI_SHORT, &inner);
    MPI_Type_create_hvector(2, 5, -100, inner, &outer);
    MPI_Type_free(&inner);
    MPI_Type_get_contents(outer, 2, 1, 1, integer, &stride, &again);
    MPI_Type_free(&outer);
    CHECK(integer[0] == 2 && integer[1] == 5 && stride == -100);
    MPI_Type_size(again, &size);
    CHECK_EQUAL(size, 6);
    MPI_Type_free(&again);
}

static void fortran_kinds_and_pairs(void)
{
    MPI_Datatype real, same, pair;
    int size, integers, addresses, datatypes, combiner, integer[2];
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &real);
    MPI_Type_create_f90_real(10, MPI_UNDEFINED, &same);
    MPI_Type_size(real, &size);
    CHECK(real == same && size == 8);
    MPI_Type_get_envelope(real, &integers, &addresses, &datatypes, &combiner);
    CHECK(integers == 2 && addresses == 0 && datatypes == 0 && combiner == MPI_COMBINER_F90_REAL);
    MPI_Type_get_contents(real, 2, 0, 0, integer, NULL, NULL);
    CHECK(integer[0] == 10 && integer[1] == MPI_UNDEFINED);
    double one = 1, sum = 2;
    MPI_Reduce_local(&one, &sum, 1, real, MPI_SUM);
    CHECK(sum == 3);

    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &pair);
    CHECK(pair == MPI_DOUBLE_INT);
    MPI_Type_get_value_index(MPI_BYTE, MPI_DOUBLE, &pair);
    CHECK(pair == MPI_DATATYPE_NULL);
}

#ifdef MPICH
static void runs_are_listed(void)
{
    MPI_Datatype vector;
    MPI_Count runs, bytes;
    MPIX_Iov iov[4];
    MPI_Type_vector(5, 2, 3, MPI_INT, &vector);
    MPI_Type_commit(&vector);
    MPIX_Type_iov_len(vector, 100, &runs, &bytes);
    CHECK(runs == 5 && bytes == 40);
    MPIX_Type_iov_len(vector, 20, &runs, &bytes);
    CHECK(runs == 2 && bytes == 16);
    MPIX_Type_iov(vector, 3, iov, 4, &runs);
    CHECK(runs == 2 && (MPI_Aint)iov[1].iov_base == 48 && iov[1].iov_len == 8);
    MPI_Type_free(&vector);
}
#endif

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    large_constructors();
    a_freed_member_comes_back();
    fortran_kinds_and_pairs();
#ifdef MPICH
    runs_are_listed();
#endif
    return MPI_Finalize();
}
