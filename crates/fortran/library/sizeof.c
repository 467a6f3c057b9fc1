/* Open MPI's MPI_Sizeof, which has a procedure for each type. The script `aliases` adds the names for arrays. */
#include "shell.h"

#define SIZEOF(type, bytes)                                                                                    \
    void SHELL(mpi_sizeof_##type##_scalar_)(void *variable, MPI_Fint *size, MPI_Fint *ierror)                  \
    {                                                                                                          \
        (void)variable;                                                                                        \
        *size = bytes;                                                                                         \
        report(ierror, MPI_SUCCESS);                                                                           \
    }

SIZEOF(character, 1)
SIZEOF(logical, sizeof(MPI_Fint))
SIZEOF(int8, 1)
SIZEOF(int16, 2)
SIZEOF(int32, 4)
SIZEOF(int64, 8)
SIZEOF(real32, 4)
SIZEOF(real64, 8)
SIZEOF(real128, 16)
/* These are named by the bits of one part. */
SIZEOF(complex32, 8)
SIZEOF(complex64, 16)
SIZEOF(complex128, 32)
