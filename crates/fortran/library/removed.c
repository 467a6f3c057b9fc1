/* The shells of what MPI 3.0 removed (MPI 4.1 §17.1), for old programs. Their addresses are default integers. */
#include "shell.h"

static MPI_Aint *widen(const MPI_Fint *narrow, int count)
{
    MPI_Aint *wide = allocate((count > 0 ? count : 0) * sizeof *wide);
    for (int at = 0; at < count; at++)
        wide[at] = narrow[at];
    return wide;
}

/* Only the low half fits, which still gives the right differences within one variable or common block. */
void SHELL(mpi_address_)(void *location, MPI_Fint *address, MPI_Fint *ierror)
{
    MPI_Aint wide = 0;
    *ierror = CALL(MPI_Address)(c_buffer(location), &wide);
    *address = (MPI_Fint)wide;
}

/* What does not fit is MPI_UNDEFINED, as in MPI_Type_size. */
#define MEASURE(symbol, in_c)                                                                                  \
    void SHELL(symbol)(MPI_Fint *datatype, MPI_Fint *result, MPI_Fint *ierror)                                 \
    {                                                                                                          \
        MPI_Aint wide = 0;                                                                                     \
        *ierror = CALL(in_c)(PMPI_Type_f2c(*datatype), &wide);                                                 \
        *result = wide == (MPI_Fint)wide ? wide : MPI_UNDEFINED;                                               \
    }

MEASURE(mpi_type_extent_, MPI_Type_extent)
MEASURE(mpi_type_lb_, MPI_Type_lb)
MEASURE(mpi_type_ub_, MPI_Type_ub)

void SHELL(mpi_type_hvector_)(MPI_Fint *count, MPI_Fint *length, MPI_Fint *stride, MPI_Fint *old, MPI_Fint *new,
                              MPI_Fint *ierror)
{
    MPI_Datatype made = MPI_DATATYPE_NULL;
    *ierror = CALL(MPI_Type_hvector)(*count, *length, *stride, PMPI_Type_f2c(*old), &made);
    *new = PMPI_Type_c2f(made);
}

void SHELL(mpi_type_hindexed_)(MPI_Fint *count, MPI_Fint *lengths, MPI_Fint *displacements, MPI_Fint *old,
                               MPI_Fint *new, MPI_Fint *ierror)
{
    MPI_Datatype made = MPI_DATATYPE_NULL;
    MPI_Aint *wide = widen(displacements, *count);
    *ierror = CALL(MPI_Type_hindexed)(*count, lengths, wide, PMPI_Type_f2c(*old), &made);
    free(wide);
    *new = PMPI_Type_c2f(made);
}

void SHELL(mpi_type_struct_)(MPI_Fint *count, MPI_Fint *lengths, MPI_Fint *displacements, MPI_Fint *types,
                             MPI_Fint *new, MPI_Fint *ierror)
{
    MPI_Datatype made = MPI_DATATYPE_NULL;
    MPI_Aint *wide = widen(displacements, *count);
    TAKE_HANDLES(MPI_Datatype, Type, types, *count);
    *ierror = CALL(MPI_Type_struct)(*count, lengths, wide, c_types, &made);
    DROP_HANDLES(types);
    free(wide);
    *new = PMPI_Type_c2f(made);
}

void SHELL(mpi_errhandler_set_)(MPI_Fint *comm, MPI_Fint *errhandler, MPI_Fint *ierror)
{
    *ierror = CALL(MPI_Errhandler_set)(PMPI_Comm_f2c(*comm), PMPI_Errhandler_f2c(*errhandler));
}

void SHELL(mpi_errhandler_get_)(MPI_Fint *comm, MPI_Fint *errhandler, MPI_Fint *ierror)
{
    MPI_Errhandler found = MPI_ERRHANDLER_NULL;
    *ierror = CALL(MPI_Errhandler_get)(PMPI_Comm_f2c(*comm), &found);
    *errhandler = PMPI_Errhandler_c2f(found);
}
