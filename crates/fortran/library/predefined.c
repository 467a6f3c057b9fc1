/* The predefined callbacks, which programs may also call themselves. */
#include "shell.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define CALLBACKS(name, integer)                                                                               \
    EXPORTED void name##_dup_fn_(MPI_Fint *object, MPI_Fint *keyval, integer *state, integer *value,           \
                                 integer *copy, MPI_Fint *flag, MPI_Fint *ierror)                              \
    {                                                                                                          \
        *copy = *value, *flag = true, *ierror = MPI_SUCCESS;                                                   \
    }                                                                                                          \
    EXPORTED void name##_null_copy_fn_(MPI_Fint *object, MPI_Fint *keyval, integer *state, integer *value,     \
                                       integer *copy, MPI_Fint *flag, MPI_Fint *ierror)                        \
    {                                                                                                          \
        *flag = false, *ierror = MPI_SUCCESS;                                                                  \
    }                                                                                                          \
    EXPORTED void name##_null_delete_fn_(MPI_Fint *object, MPI_Fint *keyval, integer *value, integer *state,   \
                                         MPI_Fint *ierror)                                                     \
    {                                                                                                          \
        *ierror = MPI_SUCCESS;                                                                                 \
    }

CALLBACKS(mpi_comm, MPI_Aint)
CALLBACKS(mpi_type, MPI_Aint)
CALLBACKS(mpi_win, MPI_Aint)
CALLBACKS(mpi, MPI_Fint)

/* Only their addresses matter. */
EXPORTED void mpi_conversion_fn_null_(void) {}
EXPORTED void mpi_conversion_fn_null_c_(void) {}

/* The call alone makes the compiler store and reload the argument. */
EXPORTED void mpi_f_sync_reg_(void *buffer) {}
EXPORTED void pmpi_f_sync_reg_(void *buffer) {}
