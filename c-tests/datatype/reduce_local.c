/* Predefined operations agree with C's own arithmetic at every vector width, and users' functions get their state. */
// run: 1
// run: 1 SKEIN_SIMD=avx2
// run: 1 SKEIN_SIMD=portable
#include "check.h"

#include <complex.h>

enum { COUNT = 131 };

#define AGREES(type, datatype, op, input, formula)                                                                     \
    do {                                                                                                               \
        type in[COUNT], inout[COUNT], before[COUNT];                                                                   \
        for (int i = 0; i < 2 * COUNT; i++)                                                                            \
            *(i % 2 ? &in[i / 2] : &before[i / 2]) = (type)(input);                                                    \
        memcpy(inout, before, sizeof before);                                                                          \
        MPI_Reduce_local(in, inout, COUNT, datatype, op);                                                              \
        for (int i = 0; i < COUNT; i++) {                                                                              \
            type a = in[i], b = before[i];                                                                             \
            CHECK(inout[i] == (type)(formula));                                                                        \
        }                                                                                                              \
    } while (0)

static void predefined(void)
{
    AGREES(signed char, MPI_SIGNED_CHAR, MPI_MAX, i * 37, a > b ? a : b);
    AGREES(unsigned short, MPI_UNSIGNED_SHORT, MPI_MIN, i * 7919, a < b ? a : b);
    AGREES(unsigned, MPI_UNSIGNED, MPI_PROD, i * 2654435761u, a * b);
    AGREES(long, MPI_LONG, MPI_LXOR, i % 3, !a != !b);
    AGREES(float, MPI_FLOAT, MPI_SUM, 1.0 / (i + 1), a + b);
    AGREES(double, MPI_DOUBLE, MPI_MIN, i % 7 - 3.5, a < b ? a : b);
    AGREES(long double, MPI_LONG_DOUBLE, MPI_SUM, 1.0L / (i + 1), a + b);
    AGREES(double complex, MPI_C_DOUBLE_COMPLEX, MPI_PROD, i + (3 - i) * I, a * b);
    AGREES(long double complex, MPI_C_LONG_DOUBLE_COMPLEX, MPI_PROD, i + (3 - i) * I, a * b);
}

static void padded_pairs(void)
{
    struct {
        long double value;
        int index;
    } in[] = {{1, 7}, {2, 7}, {3, 7}}, inout[] = {{2, 1}, {2, 9}, {2, 1}};
    MPI_Reduce_local(in, inout, 3, MPI_LONG_DOUBLE_INT, MPI_MAXLOC);
    CHECK(inout[0].index == 1 && inout[1].index == 7 && inout[2].index == 7 && inout[2].value == 3);
}

#ifdef MPICH
static void scale_and_add(void *in, void *inout, MPI_Count count, MPI_Datatype datatype, void *factor)
{
    CHECK(datatype == MPI_INT);
    for (MPI_Count i = 0; i < count; i++)
        ((int *)inout)[i] += *(int *)factor * ((int *)in)[i];
}

static void forget(void *factor)
{
    *(int *)factor = 0;
}

static void with_state(void)
{
    int factor = 10, in[] = {1, 2}, inout[] = {3, 4}, commutes;
    MPI_Op op;
    MPIX_Op_create_x(scale_and_add, forget, 0, &factor, &op);
    MPI_Op_commutative(op, &commutes);
    MPI_Reduce_local(in, inout, 2, MPI_INT, op);
    CHECK(!commutes && inout[0] == 13 && inout[1] == 24);
    MPI_Op_free(&op);
    CHECK(op == MPI_OP_NULL && factor == 0);
}
#endif

int main(void)
{
    MPI_Init(NULL, NULL);
    predefined();
    padded_pairs();
#ifdef MPICH
    with_state();
#endif
    return MPI_Finalize();
}
