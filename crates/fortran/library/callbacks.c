/* The shells that take a Fortran subroutine: error handlers, operations, generalized requests and representations. */
#include "shell.h"

/* ---- Error handlers ---- */

typedef void handler_function(MPI_Fint *object, MPI_Fint *code);
/* As the C library numbers them. */
enum owner { OF_COMM, OF_FILE, OF_WIN, OF_SESSION };

void skein_errhandler_by_proxy(MPI_Errhandler, void proxy(enum owner, void *, int *, handler_function *));

static void call_handler(enum owner owner, void *handle, int *code, handler_function *function)
{
    MPI_Fint object = owner == OF_COMM   ? PMPI_Comm_c2f(*(MPI_Comm *)handle)
                      : owner == OF_FILE ? PMPI_File_c2f(*(MPI_File *)handle)
                      : owner == OF_WIN  ? PMPI_Win_c2f(*(MPI_Win *)handle)
                                         : PMPI_Session_c2f(*(MPI_Session *)handle);
    function(&object, code);
}

#define CREATE_ERRHANDLER(name, in_c)                                                                          \
    void SHELL(name##_)(void *function, MPI_Fint *errhandler, MPI_Fint *ierror)                                \
    {                                                                                                          \
        MPI_Errhandler made = MPI_ERRHANDLER_NULL;                                                             \
        int code = CALL(in_c)(function, &made);                                                                \
        if (code == MPI_SUCCESS)                                                                               \
            skein_errhandler_by_proxy(made, call_handler);                                                       \
        *errhandler = PMPI_Errhandler_c2f(made);                                                               \
        report(ierror, code);                                                                                  \
    }                                                                                                          \
    ALSO_IN_F08(name)

CREATE_ERRHANDLER(mpi_comm_create_errhandler, MPI_Comm_create_errhandler)
CREATE_ERRHANDLER(mpi_file_create_errhandler, MPI_File_create_errhandler)
CREATE_ERRHANDLER(mpi_session_create_errhandler, MPI_Session_create_errhandler)
CREATE_ERRHANDLER(mpi_win_create_errhandler, MPI_Win_create_errhandler)
ALIAS(mpi_errhandler_create_, mpi_comm_create_errhandler_)

/* ---- Operations ---- */

typedef void user_function(void *in, void *inout, MPI_Fint *count, MPI_Fint *datatype);

void skein_op_by_proxy(MPI_Op, void proxy(void *, void *, int, MPI_Datatype, user_function *));

static void call_operation(void *in, void *inout, int count, MPI_Datatype datatype, user_function *function)
{
    function(in, inout, &count, &(MPI_Fint){PMPI_Type_c2f(datatype)});
}

void SHELL(mpi_op_create_)(void *function, MPI_Fint *commute, MPI_Fint *op, MPI_Fint *ierror)
{
    MPI_Op made = MPI_OP_NULL;
    int code = CALL(MPI_Op_create)(function, *commute, &made);
    if (code == MPI_SUCCESS)
        skein_op_by_proxy(made, call_operation);
    *op = PMPI_Op_c2f(made);
    report(ierror, code);
}
ALSO_IN_F08(mpi_op_create)

/* ---- Generalized requests ---- */

void skein_grequest_in_fortran(MPI_Request);

/* As in MPICH and Open MPI, the callbacks get the program's own variable and may change it. */
void SHELL(mpi_grequest_start_)(void *query, void *release, void *cancel, MPI_Aint *state, MPI_Fint *request,
                                MPI_Fint *ierror)
{
    MPI_Request made = MPI_REQUEST_NULL;
    int code = CALL(MPI_Grequest_start)(query, release, cancel, state, &made);
    if (code == MPI_SUCCESS)
        skein_grequest_in_fortran(made);
    *request = PMPI_Request_c2f(made);
    report(ierror, code);
}
ALSO_IN_F08(mpi_grequest_start)

/* ---- Data representations ---- */

typedef void conversion_function(void *user, MPI_Fint *datatype, void *count, void *file, MPI_Offset *position,
                                 MPI_Aint *state, MPI_Fint *ierror);
typedef void extent_function(MPI_Fint *datatype, MPI_Aint *extent, MPI_Aint *state, MPI_Fint *ierror);

/* A program that is not position-independent has its own address for each form of a function's name. */
extern EXPORTED conversion_function mpi_conversion_fn_null, mpi_conversion_fn_null_, mpi_conversion_fn_null__,
    mpi_conversion_fn_null_c, mpi_conversion_fn_null_c_, mpi_conversion_fn_null_c__;
#define IS_FORM_OF(name, function) (function == name || function == name##_ || function == name##__)

/* It lasts as long as the process, like the representation. */
struct datarep {
    conversion_function *read, *write;
    extent_function *extent;
    MPI_Aint state;
};

static int call_extent(MPI_Datatype datatype, MPI_Aint *extent, void *state)
{
    struct datarep *datarep = state;
    MPI_Fint code = MPI_SUCCESS;
    datarep->extent(&(MPI_Fint){PMPI_Type_c2f(datatype)}, extent, &datarep->state, &code);
    return code;
}

#define CONVERSION(way, integer)                                                                               \
    static int way##_##integer(void *user, MPI_Datatype datatype, integer count, void *file,                   \
                               MPI_Offset position, void *state)                                               \
    {                                                                                                          \
        struct datarep *datarep = state;                                                                       \
        MPI_Fint code = MPI_SUCCESS, handle = PMPI_Type_c2f(datatype);                                         \
        datarep->way(user, &handle, &count, file, &position, &datarep->state, &code);                          \
        return code;                                                                                           \
    }

#define REGISTER_DATAREP(symbol, in_c, integer, null)                                                          \
    CONVERSION(read, integer)                                                                                  \
    CONVERSION(write, integer)                                                                                 \
    void SHELL(symbol)(char *name, conversion_function *read, conversion_function *write,                      \
                       extent_function *extent, MPI_Aint *state, MPI_Fint *ierror, text_length name_length)    \
    {                                                                                                          \
        struct datarep *datarep = allocate(sizeof *datarep);                                                   \
        *datarep = (struct datarep){read, write, extent, *state};                                              \
        char *c_name = c_text(name, name_length);                                                              \
        int code = CALL(in_c)(c_name, IS_FORM_OF(null, read) ? NULL : read_##integer,                          \
                              IS_FORM_OF(null, write) ? NULL : write_##integer, call_extent, datarep);         \
        free(c_name);                                                                                          \
        if (code != MPI_SUCCESS)                                                                               \
            free(datarep);                                                                                     \
        report(ierror, code);                                                                                  \
    }

REGISTER_DATAREP(mpi_register_datarep_, MPI_Register_datarep, MPI_Fint, mpi_conversion_fn_null)
ALSO_IN_F08(mpi_register_datarep)

/* ---- Large counts, which only mpi_f08 has ---- */

#ifndef SKEIN_OPENMPI_ABI

REGISTER_DATAREP(mpi_register_datarep_c_f08_, MPI_Register_datarep_c, MPI_Count, mpi_conversion_fn_null_c)

/* The subroutine takes just what a C function does. */
void SHELL(mpi_op_create_c_f08_)(MPI_User_function_c *function, MPI_Fint *commute, MPI_Op *op, MPI_Fint *ierror)
{
    report(ierror, CALL(MPI_Op_create_c)(function, *commute, op));
}

#endif
