/* What every shell uses to turn Fortran's arguments into C's.
 *
 * A file of shells is compiled twice. With PROFILING it defines the pmpi_ names, which call C's PMPI_ names.
 * Whatever a shell needs besides its one call goes to a PMPI_ name, so a profiler sees that call alone. */
#ifndef SHELL_H
#define SHELL_H

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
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

#define ALSO_IN_F08(name) ALIAS(name##_f08_, name##_)

/* The length of a string, which Fortran passes after the arguments. Some callers fill only half of its register. */
typedef unsigned text_length;

#ifdef SKEIN_OPENMPI_ABI

#define BLOCK_NAME(name, ending) mpi_fortran_##name##ending
/* Open MPI has no automatic buffers, so for it the variable is like any other. */
#define HAS_AUTOMATIC_BUFFERS false
#define MPI_BUFFER_AUTOMATIC NULL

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

#define BLOCK_NAME(name, ending) skein_##name##ending
#define HAS_AUTOMATIC_BUFFERS true

/* A handle is the same integer in both languages. */
#define TAKE_HANDLES(type, stem, name, length) type *c_##name = name
#define UPDATE_HANDLES(stem, name)
#define DROP_HANDLES(name)

#endif

/* The common blocks of sentinels.inc. A program may hold its own copies, so they are bound by the loader.
 * A compiler's flags decide whether their names end in no, one or two underscores. */
#define EACH_SENTINEL(DO)                                                                                      \
    DO(MPI_Fint, bottom, 1) DO(MPI_Fint, in_place, 1) DO(MPI_Fint, buffer_automatic, 1)                        \
    DO(MPI_Fint, unweighted, 1) DO(MPI_Fint, weights_empty, 1) DO(MPI_Fint, errcodes_ignore, 1)                \
    DO(MPI_Fint, status_ignore, MPI_F_STATUS_SIZE) DO(MPI_Fint, statuses_ignore, MPI_F_STATUS_SIZE)            \
    DO(char, argv_null, 1) DO(char, argvs_null, 1)
#define DECLARE(type, name, length)                                                                            \
    extern EXPORTED type BLOCK_NAME(name, )[length], BLOCK_NAME(name, _)[length], BLOCK_NAME(name, __)[length];
EACH_SENTINEL(DECLARE)

#define SENTINEL(name) BLOCK_NAME(name, _)
#define IS_SENTINEL(address, name)                                                                             \
    ((void *)address == BLOCK_NAME(name, _) || (void *)address == BLOCK_NAME(name, ) ||                        \
     (void *)address == BLOCK_NAME(name, __))

/* By some bits of an address, whether a sentinel's has them too. So one load rules all of them out. */
extern __attribute__((visibility("hidden"))) bool sentinel_places[1024];
#define SENTINEL_PLACE(address) sentinel_places[(uintptr_t)(address) / 8 % sizeof sentinel_places]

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
    if (__builtin_expect(!SENTINEL_PLACE(buffer), true))
        return buffer;
    if (HAS_AUTOMATIC_BUFFERS && IS_SENTINEL(buffer, buffer_automatic))
        return MPI_BUFFER_AUTOMATIC;
    return IS_SENTINEL(buffer, in_place) ? MPI_IN_PLACE : IS_SENTINEL(buffer, bottom) ? MPI_BOTTOM : buffer;
}

/* A status, or an array of them, has one layout in both languages. */
static inline MPI_Status *c_status(MPI_Fint *status)
{
    bool ignored = SENTINEL_PLACE(status) && (IS_SENTINEL(status, status_ignore) || IS_SENTINEL(status, statuses_ignore));
    return ignored ? MPI_STATUS_IGNORE : (MPI_Status *)status;
}

static inline int *c_weights(MPI_Fint *weights)
{
    if (IS_SENTINEL(weights, unweighted))
        return MPI_UNWEIGHTED;
    return IS_SENTINEL(weights, weights_empty) ? MPI_WEIGHTS_EMPTY : weights;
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
