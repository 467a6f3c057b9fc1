/* Prints the value and size of each constant named in constants.inc, then the layout of every type. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* An address is printed as its symbol. */
static void print_number(const char *name, size_t size, intptr_t value)
{
    Dl_info place;
    if (dladdr((void *)value, &place) && place.dli_sname)
        printf("%s %zu %s\n", name, size, place.dli_sname);
    else
        printf("%s %zu %jd\n", name, size, (intmax_t)value);
}

#define CONSTANT(name) print_number(#name, sizeof(1 ? (name) : (name)), (intptr_t)(name));
#define TEXT(name) printf("text(%s) %s\n", #name, name)
#define TYPE(type) printf("type(%s) %zu %zu\n", #type, sizeof(type), _Alignof(type))
#define FIELD(type, field) printf("offset(%s.%s) %zu\n", #type, #field, offsetof(type, field))

int main(void)
{
#include "constants.inc"

#ifdef MPICH
    TEXT(MPI_AINT_FMT_DEC_SPEC);
    TEXT(MPI_AINT_FMT_HEX_SPEC);
#endif
    TYPE(MPI_Aint);
    TYPE(MPI_Count);
    TYPE(MPI_Offset);
#ifndef MPI_ABI_VERSION
    TYPE(MPI_Fint);
#endif
    TYPE(MPI_Comm);
    TYPE(MPI_Datatype);
    TYPE(MPI_Errhandler);
    TYPE(MPI_File);
    TYPE(MPI_Group);
    TYPE(MPI_Info);
    TYPE(MPI_Message);
    TYPE(MPI_Op);
    TYPE(MPI_Request);
    TYPE(MPI_Session);
    TYPE(MPI_Win);
    TYPE(MPI_Status);
#ifndef MPI_ABI_VERSION
    TYPE(MPI_F08_status);
#endif
    TYPE(MPI_T_enum);
    TYPE(MPI_T_cvar_handle);
    TYPE(MPI_T_pvar_handle);
    TYPE(MPI_T_pvar_session);
#ifndef OPEN_MPI
    TYPE(MPI_T_event_instance);
    TYPE(MPI_T_event_registration);
    TYPE(MPI_T_cb_safety);
    TYPE(MPI_T_source_order);
#endif
#ifdef MPICH
    TYPE(MPIX_Iov);
    TYPE(MPIX_Stream);
    TYPE(MPIX_Async_thing);
    TYPE(MPIX_Grequest_class);
#endif
    FIELD(MPI_Status, MPI_SOURCE);
    FIELD(MPI_Status, MPI_TAG);
    FIELD(MPI_Status, MPI_ERROR);
#ifndef MPI_ABI_VERSION
    FIELD(MPI_F08_status, MPI_SOURCE);
    FIELD(MPI_F08_status, MPI_TAG);
    FIELD(MPI_F08_status, MPI_ERROR);
#endif
#ifdef MPICH
    FIELD(MPIX_Iov, iov_base);
    FIELD(MPIX_Iov, iov_len);
#endif
    return 0;
}
