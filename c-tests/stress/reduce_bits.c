/* A floating-point sum has the same bits on every rank, whatever the call, the count and the root.
 * The standard only advises this, and Open MPI and Intel MPI fail it. */
// run: 3
// run: 6
// run: 8
// slow: 4
// slow: 7
#include "check.h"

enum { MANY = 65536, FEW = 64 };

static double terms[MANY], expected[MANY], sums[MANY];

/* Terms of both signs and of very different sizes, so that the order of addition shows. */
static void draw_terms(int rank)
{
    srand48(rank);
    for (int i = 0; i < MANY; i++)
        terms[i] = (drand48() - 0.5) * (1 << lrand48() % 20);
}

static void check_sums(const char *what, int count)
{
    if (memcmp(sums, expected, count * sizeof *sums))
        FAIL("the bits differ: %s", what);
    memset(sums, 0, sizeof sums);
}

int main(void)
{
    int rank, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    draw_terms(rank);

    MPI_Allreduce(terms, expected, MANY, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    memcpy(sums, expected, sizeof sums);
    MPI_Bcast(sums, MANY, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    check_sums("between ranks", MANY);

    MPI_Allreduce(terms, sums, MANY, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    check_sums("when repeated", MANY);

    MPI_Allreduce(terms, sums, FEW, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    check_sums("with a short count", FEW);

    MPI_Request request;
    MPI_Iallreduce(terms, sums, MANY, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    check_sums("from MPI_Iallreduce", MANY);

    for (int root = 0; root < size; root++) {
        MPI_Reduce(terms, sums, MANY, MPI_DOUBLE, MPI_SUM, root, MPI_COMM_WORLD);
        if (rank == root)
            check_sums("from MPI_Reduce", MANY);
    }
    return MPI_Finalize();
}
