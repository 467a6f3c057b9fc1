/* Open MPI's own datatypes and functions. Run by openmpi_extensions.sh, on a described machine. */
#define SKEIN_OPENMPI_ABI 1
#include <mpi-ext.h>

#include "check.h"

static void datatypes(void)
{
    /* 1 + 2i, whose square is -3 + 4i. */
    const unsigned short number[2] = {0x3c00, 0x4000};
    const MPI_Datatype halves[] = {MPIX_C_SHORT_FLOAT_COMPLEX, MPIX_CXX_SHORT_FLOAT_COMPLEX};
    for (int at = 0; at < 2; at++) {
        unsigned short square[2];
        MPI_Allreduce(number, square, 1, halves[at], MPI_PROD, MPI_COMM_WORLD);
        CHECK(square[0] == 0xc200 && square[1] == 0x4400);
    }

    double sent[8] = {1, 2, 3, 4, 5, 6, 7, 8}, got[8] = {0};
    int size, elements;
    MPI_Status status;
    MPI_Sendrecv(sent, 2, MPI_2DOUBLE_COMPLEX, 0, 0, got, 2, MPI_2DOUBLE_COMPLEX, 0, 0, MPI_COMM_SELF, &status);
    MPI_Get_elements(&status, MPI_2DOUBLE_COMPLEX, &elements);
    MPI_Type_size(MPI_2COMPLEX, &size);
    CHECK(memcmp(sent, got, sizeof got) == 0 && elements == 4 && size == 16);
    CHECK_CLASS(MPI_Reduce_local(sent, got, 1, MPI_2COMPLEX, MPI_MAXLOC), MPI_ERR_OP);
}

static void affinity(int rank)
{
    char bound[OMPI_AFFINITY_STRING_MAX], now[OMPI_AFFINITY_STRING_MAX], exists[OMPI_AFFINITY_STRING_MAX];
    OMPI_Affinity_str(OMPI_AFFINITY_LAYOUT_FMT, bound, now, exists);
    CHECK(strcmp(now, rank ? "[../..][BB/BB]" : "[BB/BB][../..]") == 0 && strcmp(bound, now) == 0);
    CHECK(strcmp(exists, "socket 0 has 2 cores and 4 hwts; socket 1 has 2 cores and 4 hwts") == 0);
    OMPI_Affinity_str(OMPI_AFFINITY_RSRC_STRING_FMT, bound, now, exists);
    CHECK(rank == 0 || strcmp(now, "socket 1[core 2[hwt 0-1]], socket 1[core 3[hwt 0-1]]") == 0);
    CHECK_ERROR(OMPI_Affinity_str(7, bound, now, exists), MPI_ERR_ARG, "fmt_type is 7");
    CHECK_ERROR(OMPI_Affinity_str(OMPI_AFFINITY_LAYOUT_FMT, bound, now, NULL), MPI_ERR_ARG, "exists");
}

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    datatypes();
    affinity(rank);

    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    CHECK_CLASS(MPI_Session_set_info(session, MPI_INFO_ENV), MPI_SUCCESS);
    MPI_Session_finalize(&session);
    CHECK(MPI_Session_set_info(session, MPI_INFO_ENV) != MPI_SUCCESS);
    return MPI_Finalize();
}
