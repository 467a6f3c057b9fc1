/* What every shell uses to turn Fortran's arguments into C's.
 *
 * A file of shells is compiled twice. With PROFILING it defines the pmpi_ names, which call C's PMPI_ names.
 * Whatever a shell needs besides its one call goes to a PMPI_ name, so a profiler sees that call alone. */
#ifndef SHELL_H
#define SHELL_H

#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>

#define EXPORTED __attribute__((visibility("default")))

#ifdef PROFILING
#define SHELL(name) EXPORTED p##name
#define CALL(name) P##name
#define ALIAS(name, of) extern EXPORTED __typeof__(p##of) p##name __attribute__((alias("p" #of)));
#else
#define SHELL(name) EXPORTED name
#define CALL(name) name
#define ALIAS(name, of) extern EXPORTED __typeof__(of) name __attribute__((alias(#of)));
#endif

#ifdef SKEIN_OPENMPI_ABI

#define SENTINEL(name) mpi_fortran_##name##_
#define ALSO_IN_F08(name)

/* C's handles are pointers, so an array of them is converted into c_NAME. */
#define FEW_HANDLES 32
#define TAKE_HANDLES(type, stem, name, length)                                                                 \
    int name##_count = (length);                                                                               \
    type name##_few[FEW_HANDLES];                                                                              \
    type *c_##name = name##_count <= FEW_HANDLES ? name##_few : allocate(name##_count * sizeof(type));         \
    c_##name[0] = PMPI_##stem##_f2c(0);                                                                        \
    for (int at = 0; at < name##_count; at++)                                                                  \
    c_##name[at] = PMPI_##stem##_f2c(name[at])
#define UPDATE_HANDLES(stem, name)                                                                             \
    for (int at = 0; at < name##_count; at++)                                                                  \
    update(&name[at], PMPI_##stem##_c2f(c_##name[at]))
#define DROP_HANDLES(name) free(c_##name == name##_few ? NULL : c_##name)

int count_peers(const MPI_Fint *comm);
int count_neighbors(const MPI_Fint *comm, bool outgoing);

#else

#define SENTINEL(name) skein_##name##_
#define ALSO_IN_F08(name) ALIAS(name##_f08_, name##_)

/* A handle is the same integer in both languages. */
#define TAKE_HANDLES(type, stem, name, length) type *c_##name = name
#define UPDATE_HANDLES(stem, name)
#define DROP_HANDLES(name)

extern EXPORTED MPI_Fint SENTINEL(buffer_automatic)[];

#endif

/* The common blocks of sentinels.inc. A program may hold its own copies, so they are bound by the loader. */
extern EXPORTED MPI_Fint SENTINEL(bottom)[], SENTINEL(in_place)[], SENTINEL(unweighted)[], SENTINEL(weights_empty)[],
    SENTINEL(errcodes_ignore)[], SENTINEL(status_ignore)[], SENTINEL(statuses_ignore)[];
extern EXPORTED char SENTINEL(argv_null)[], SENTINEL(argvs_null)[];

/* Room for any string that MPI returns. */
#define LONGEST_TEXT 8192
_Static_assert(MPI_MAX_LIBRARY_VERSION_STRING <= LONGEST_TEXT && MPI_MAX_PORT_NAME <= LONGEST_TEXT, "too short");

/* Ends the job if there is no memory. */
void *allocate(size_t bytes) __attribute__((malloc, returns_nonnull));

/* A new C string without the trailing blanks. A word also loses the leading ones. */
char *c_text(const char *text, size_t length);
char *c_word(const char *text, size_t length);
/* Stores as much of a C string as fits, and pads it with blanks. */
void store_text(char *place, size_t length, const char *text);

void count_from_one(MPI_Fint *indices, int count);

static inline void *c_buffer(void *buffer)
{
#ifndef SKEIN_OPENMPI_ABI
    if (buffer == SENTINEL(buffer_automatic))
        return MPI_BUFFER_AUTOMATIC;
#endif
    return buffer == SENTINEL(bottom) ? MPI_BOTTOM : buffer == SENTINEL(in_place) ? MPI_IN_PLACE : buffer;
}

/* A status, or an array of them, has one layout in both languages. */
static inline MPI_Status *c_status(MPI_Fint *status)
{
    bool ignored = status == SENTINEL(status_ignore) || status == SENTINEL(statuses_ignore);
    return ignored ? MPI_STATUS_IGNORE : (MPI_Status *)status;
}

static inline int *c_weights(MPI_Fint *weights)
{
    return weights == SENTINEL(unweighted) ? MPI_UNWEIGHTED : weights == SENTINEL(weights_empty) ? MPI_WEIGHTS_EMPTY : weights;
}

/* A handle that has not changed may be a constant in read-only memory, as in MPI_Type_commit(MPI_REAL). */
static inline void update(MPI_Fint *handle, MPI_Fint value)
{
    if (*handle != value)
        *handle = value;
}

/* ierror is optional in mpi_f08. */
static inline void report(MPI_Fint *ierror, int code)
{
    if (ierror)
        *ierror = code;
}

#endif
