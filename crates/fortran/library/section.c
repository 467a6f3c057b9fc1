/* Reads an array's descriptor, and describes a section by a datatype. */
#include "section.h"

#include <stdio.h>

int skein_refuse_buffer(const char *call, const char *reason, MPI_Fint owner);

#ifdef SKEIN_OPENMPI_ABI
/* This ABI has no large counts, in a call or here. */
#define LARGE(function) function
typedef int item_count;
typedef MPI_Aint byte_count;
#else
#define LARGE(function) function##_c
typedef MPI_Count item_count, byte_count;
#endif

/* The standard's CFI_cdesc_t, as gfortran and flang both lay it out. Only the first three members are the same in every
 * compiler. flang passes it to any procedure. */
struct standard_descriptor {
    void *base;
    size_t element_bytes;
    int version;
    signed char rank, type_and_attributes[3];
    struct {
        ptrdiff_t lower, extent, stride;
    } dimension[];
};

/* What gfortran, since version 8, passes to a procedure that is not bind(C). */
struct native_descriptor {
    void *base;
    size_t offset, element_bytes;
    int version;
    signed char rank, type;
    short attribute;
    ptrdiff_t span;
    struct {
        ptrdiff_t stride, lower, upper;
    } dimension[];
};

/* Reads a descriptor of either kind, and joins the dimensions that have no gaps between them. */
static void read_shape(struct shape *shape, const void *descriptor, bool is_bound_to_c)
{
    const struct standard_descriptor *standard = descriptor;
    const struct native_descriptor *native = descriptor;
    /* flang's code for the type, which is never 0, lies where it would make an element of gfortran's a terabyte long. */
    bool is_standard = is_bound_to_c || standard->type_and_attributes[0];
    ptrdiff_t element = is_standard ? standard->element_bytes : native->element_bytes;
    shape->base = first_element(descriptor);
    shape->run = shape->bytes = element;
    shape->rank = 0;
    for (int at = 0; at < (is_standard ? standard->rank : native->rank); at++) {
        ptrdiff_t extent, stride;
        if (is_standard) {
            extent = standard->dimension[at].extent;
            stride = standard->dimension[at].stride;
        } else {
            extent = native->dimension[at].upper - native->dimension[at].lower + 1;
            stride = native->dimension[at].stride * (native->span ? native->span : element);
        }
        /* An empty array has no gaps, nor has one of assumed size, whose last extent is -1. */
        if (extent <= 0 || element == 0) {
            shape->rank = 0;
            return;
        }
        shape->bytes *= extent;
        if (shape->rank == 0 && stride == shape->run) {
            shape->run *= extent;
        } else if (extent > 1) {
            shape->dimension[shape->rank].extent = extent;
            shape->dimension[shape->rank++].stride = stride;
        }
    }
}

/* A datatype for the first `count` items of a section, each run of which holds `per_run` of them. */
static MPI_Datatype describe(const struct shape *shape, MPI_Count per_run, MPI_Count count, MPI_Datatype item)
{
    /* slab[n] is one step along dimension n, which holds items[n] items. */
    MPI_Datatype slab[MOST_DIMENSIONS], parts[MOST_DIMENSIONS + 1], whole;
    MPI_Count items[MOST_DIMENSIONS] = {per_run};
    item_count lengths[MOST_DIMENSIONS + 1];
    byte_count places[MOST_DIMENSIONS + 1] = {0};
    LARGE(PMPI_Type_contiguous)(per_run, item, &slab[0]);
    for (int at = 1; at < shape->rank; at++) {
        MPI_Count extent = shape->dimension[at - 1].extent;
        /* A slab of more items than the count goes unused. */
        item_count steps = extent < count ? extent : count;
        LARGE(PMPI_Type_create_hvector)(steps, 1, shape->dimension[at - 1].stride, slab[at - 1], &slab[at]);
        items[at] = items[at - 1] * extent;
    }

    /* As many of the largest slabs as the count covers, then of the next largest, and at last single items. */
    int used = 0;
    for (int at = shape->rank - 1; at >= 0; at--) {
        MPI_Count steps = count / items[at], stride = shape->dimension[at].stride;
        if (steps > 0) {
            LARGE(PMPI_Type_create_hvector)(steps, 1, stride, slab[at], &parts[used]);
            lengths[used] = 1;
            places[used + 1] = places[used] + steps * stride;
            used++;
        }
        count %= items[at];
        PMPI_Type_free(&slab[at]);
    }
    parts[used] = item;
    lengths[used] = count;
    LARGE(PMPI_Type_create_struct)(used + (count > 0), lengths, places, parts, &whole);
    PMPI_Type_commit(&whole);
    while (used > 0)
        PMPI_Type_free(&parts[--used]);
    return whole;
}

#define REFUSE(call, ...)                                                                                      \
    do {                                                                                                       \
        char reason[256];                                                                                      \
        snprintf(reason, sizeof reason, __VA_ARGS__);                                                          \
        call->code = skein_refuse_buffer(call->name, reason, call->owner);                                     \
    } while (0)

/* Whether a section with a count and datatype is dealt with, so that it needs no copy. */
static bool fit(struct section *section, struct call *call, const char *name, const struct shape *shape)
{
    MPI_Count count = section->count, lb, extent, first, length, span;
    /* The call itself finds fault with a negative count. */
    if (count <= 0)
        return true;
    if ((call->code = PMPI_Type_get_extent_x(section->datatype, &lb, &extent)) != MPI_SUCCESS)
        return true;
    PMPI_Type_get_true_extent_x(section->datatype, &first, &length);
    bool overflows = __builtin_mul_overflow(count - 1, extent, &span);
    if (overflows || first + (span < 0 ? span : 0) < 0 || (span > 0 ? span : 0) > shape->bytes - first - length) {
        REFUSE(call, "%s is an array section of %td bytes, which do not hold %lld of the datatype", name, shape->bytes,
               (long long)count);
        return true;
    }
    if (first + length + (span > 0 ? span : 0) <= shape->run)
        return true;
    if (extent <= 0 || shape->run % extent != 0 || first + length > extent)
        return false;
    section->datatype = describe(shape, shape->run / extent, count, section->datatype);
    section->count = 1;
    return section->owns_datatype = true;
}

void open_section(struct section *section, struct call *call, const char *name, const void *descriptor, int uses,
                  MPI_Count count, MPI_Datatype datatype)
{
    struct shape shape;
    read_shape(&shape, descriptor, uses & BOUND_TO_C);
    *section = (struct section){.address = shape.base, .count = count, .datatype = datatype};
    if (shape.rank == 0 || call->code || (datatype != MPI_DATATYPE_NULL && fit(section, call, name, &shape)))
        return;
    if (uses & MAY_COPY)
        section->copy = make_copy(&shape, uses, &section->address);
    else if (datatype != MPI_DATATYPE_NULL)
        REFUSE(call, "%s is an array section with a gap after each %td bytes, which splits the datatype", name, shape.run);
    else
        REFUSE(call, "%s is an array section with a gap after each %td bytes, but must be contiguous", name, shape.run);
}

void close_section(struct section *section, const MPI_Fint *keeper)
{
    if (section->owns_datatype)
        PMPI_Type_free(&section->datatype);
    if (section->copy)
        close_copy(section->copy, keeper);
}

/* The routines of intrinsic.inc. */

EXPORTED void skein_sizeof(const struct standard_descriptor *variable, MPI_Fint *size, MPI_Fint *ierror)
{
    *size = variable->element_bytes;
    report(ierror, MPI_SUCCESS);
}

EXPORTED void skein_sync_reg(const void *buffer)
{
    (void)buffer;
}
