/* The shells of keyvals and attributes. Fortran's attributes are integers, which the C library keeps apart from C's
 * pointers (MPI 4.1 §19.3.7), so they go through its private entry points. */
#include "shell.h"

/* How an attribute is set or read. */
enum { AS_ADDRESS = 1, AS_INTEGER = 3 };

/* The integers behind the `void *` are MPI_Aint, or MPI_Fint for MPI-1's keyvals. */
typedef void copy_function(MPI_Fint *object, MPI_Fint *keyval, void *state, void *value, void *copy, MPI_Fint *flag,
                           MPI_Fint *ierror);
typedef void delete_function(MPI_Fint *object, MPI_Fint *keyval, void *value, void *state, MPI_Fint *ierror);
typedef int copy_proxy(copy_function *, MPI_Fint object, int keyval, MPI_Aint state, int way, MPI_Aint value,
                       MPI_Aint *copy, int *flag);
typedef int delete_proxy(delete_function *, MPI_Fint object, int keyval, int way, MPI_Aint value, MPI_Aint state);

void skein_keyval_by_proxy(int keyval, copy_proxy *, delete_proxy *);

#define PROXIES(integer)                                                                                       \
    static int copy_##integer(copy_function *function, MPI_Fint object, int keyval, MPI_Aint state, int way,   \
                              MPI_Aint value, MPI_Aint *copy, int *flag)                                       \
    {                                                                                                          \
        integer result = 0;                                                                                    \
        MPI_Fint code = MPI_SUCCESS;                                                                           \
        function(&object, &keyval, &(integer){state}, &(integer){value}, &result, flag, &code);                \
        (void)way;                                                                                             \
        *copy = result;                                                                                        \
        return code;                                                                                           \
    }                                                                                                          \
    static int delete_##integer(delete_function *function, MPI_Fint object, int keyval, int way,               \
                                MPI_Aint value, MPI_Aint state)                                                \
    {                                                                                                          \
        MPI_Fint code = MPI_SUCCESS;                                                                           \
        function(&object, &keyval, &(integer){value}, &(integer){state}, &code);                               \
        (void)way;                                                                                             \
        return code;                                                                                           \
    }

PROXIES(MPI_Aint)
PROXIES(MPI_Fint)

#define ATTRIBUTES(create, set, get, set_name, get_name, kind, stem, integer, way)                             \
    void SHELL(create##_)(void *copy, void *delete, MPI_Fint *keyval, integer *state, MPI_Fint *ierror)        \
    {                                                                                                          \
        int code = PMPI_##stem##_create_keyval(copy, delete, keyval, (void *)(MPI_Aint)state[0]);              \
        if (code == MPI_SUCCESS)                                                                               \
            skein_keyval_by_proxy(*keyval, copy_##integer, delete_##integer);                                  \
        report(ierror, code);                                                                                  \
    }                                                                                                          \
    void SHELL(set##_)(MPI_Fint *object, MPI_Fint *keyval, integer *value, MPI_Fint *ierror)                   \
    {                                                                                                          \
        report(ierror, skein_##kind##_set_attr(set_name, PMPI_##stem##_f2c(*object), *keyval, *value, way));   \
    }                                                                                                          \
    void SHELL(get##_)(MPI_Fint *object, MPI_Fint *keyval, integer *value, MPI_Fint *flag, MPI_Fint *ierror)   \
    {                                                                                                          \
        MPI_Aint found;                                                                                        \
        int code = skein_##kind##_get_attr(get_name, PMPI_##stem##_f2c(*object), *keyval, &found, flag, way);  \
        if (code == MPI_SUCCESS && *flag)                                                                      \
            *value = found;                                                                                    \
        report(ierror, code);                                                                                  \
    }

#define ATTRIBUTES_OF(kind, type, stem)                                                                        \
    int skein_##kind##_set_attr(const char *call, type, int keyval, MPI_Aint value, int way);                  \
    int skein_##kind##_get_attr(const char *call, type, int keyval, MPI_Aint *value, int *flag, int way);      \
    ATTRIBUTES(mpi_##kind##_create_keyval, mpi_##kind##_set_attr, mpi_##kind##_get_attr,                       \
               "MPI_" #stem "_set_attr", "MPI_" #stem "_get_attr", kind, stem, MPI_Aint, AS_ADDRESS)           \
    ALSO_IN_F08(mpi_##kind##_create_keyval)                                                                    \
    ALSO_IN_F08(mpi_##kind##_set_attr)                                                                         \
    ALSO_IN_F08(mpi_##kind##_get_attr)

ATTRIBUTES_OF(comm, MPI_Comm, Comm)
ATTRIBUTES_OF(type, MPI_Datatype, Type)
ATTRIBUTES_OF(win, MPI_Win, Win)
ATTRIBUTES(mpi_keyval_create, mpi_attr_put, mpi_attr_get, "MPI_Attr_put", "MPI_Attr_get", comm, Comm, MPI_Fint, AS_INTEGER)
