/* The buffers of mpi_f08, which may be array sections with gaps (MPI 4.1 §19.1.12).
 *
 * A count and datatype apply to a section as if its elements lay side by side. Where one datatype can say the same
 * of the memory as it is, C gets that. Otherwise C gets a copy, which lasts until the operation is complete. */
#ifndef SECTION_H
#define SECTION_H

#include "shell.h"

#include <stddef.h>

#define MOST_DIMENSIONS 15

/* Equal runs of contiguous bytes. A contiguous array is one run, and has no dimensions. */
struct shape {
    char *base;
    ptrdiff_t run, bytes;
    int rank;
    struct {
        ptrdiff_t extent, stride;
    } dimension[MOST_DIMENSIONS];
};

/* What a call does with a buffer. */
enum {
    BOUND_TO_C = 1, /* the descriptor is the standard's, even from gfortran */
    WRITTEN = 2,
    MAY_COPY = 4,
    SPLIT = 8, /* a split collective, whose keeper is the file */
};

/* A call, whose error handler is that of `owner`. It is not made once `code` tells of an error. */
struct call {
    const char *name;
    MPI_Fint owner;
    int code;
};

/* What C gets for a buffer. */
struct section {
    void *address;
    MPI_Count count;
    MPI_Datatype datatype;
    bool owns_datatype;
    struct copy *copy;
};

/* The datatype is null if the count is not the whole buffer's, or if the call needs the datatype as it is. */
void open_section(struct section *, struct call *, const char *name, const void *descriptor, int uses, MPI_Count count,
                  MPI_Datatype datatype);
/* `keeper` is the request or file whose operation goes on using the buffer, or null. */
void close_section(struct section *, const MPI_Fint *keeper);

/* Both kinds of descriptor start with the address. */
static inline void *first_element(const void *descriptor)
{
    return c_buffer(*(void *const *)descriptor);
}

static inline void store_detached(void **place, void *buffer)
{
    *place = HAS_AUTOMATIC_BUFFERS && buffer == MPI_BUFFER_AUTOMATIC ? SENTINEL(buffer_automatic) : buffer;
}

/* ---- Copies ---- */

struct copy *make_copy(const struct shape *, int uses, void **address);
void close_copy(struct copy *, const MPI_Fint *keeper);

/* After a split collective has ended. */
void end_copies(MPI_Fint file);

#endif
