/* What all parts of the random programs share: chance, data that any rank can predict, and buffers of any layout. */
#ifndef MODEL_H
#define MODEL_H

#include "../gpu/driver.h"
#include "../rma/windows.h"

#define ELEMENT MPI_UNSIGNED
#define UNTOUCHED 0xa5a5a5a5u

/* All ranks make the same draws from the first, so each knows what the others do. The second differs between them. */
static _Thread_local unsigned long common, own;

static int takes_naps;

/* Stays out of MPI now and then, for long enough that a rank which waits has the progress thread take over. */
static inline void nap(void)
{
    if (takes_naps && draw(&own, 3) == 0)
        usleep(draw(&own, 8) ? draw(&own, 300) : draw(&own, 6000));
}

/* The kinds of memory have a chance of their own, so a seed gives the same program with them as without. */
static _Thread_local unsigned long placing;

static inline enum memory draw_memory(void)
{
    return draw(&placing, 2) ? IN_DEVICE : draw(&placing, MEMORIES);
}

/* Element `index` of the data called `key`. */
static inline unsigned value(unsigned key, int index)
{
    return (key + 1) * 2654435761u + index * 40503u;
}

/* Mostly short, often at the edge of a protocol, and now and then long. */
static inline int draw_length(int most)
{
    static const int edges[] = {0, 16, 26, 1024, 2048, 4096, 16384};
    int length;
    switch (draw(&common, 8)) {
    case 0:
        length = draw(&common, most + 1);
        break;
    case 1:
    case 2:
        length = edges[draw(&common, sizeof edges / sizeof *edges)];
        length += (int)draw(&common, 3) - 1;
        break;
    default:
        length = draw(&common, 1 << draw(&common, 10)) + 1;
    }
    return length < 0 ? 0 : length > most ? most : length;
}

enum shape { PLAIN, VECTOR, RESIZED, BACKWARDS, SHAPES };

/* `length` elements in blocks, which take at most twice their room. */
struct layout {
    enum shape shape;
    int length, block, stride;
};

static inline struct layout plain(int length)
{
    return (struct layout){PLAIN, length, 1, 1};
}

static inline struct layout draw_layout(unsigned long *chance, int length)
{
    struct layout l = {draw(chance, SHAPES), length, 1 + draw(chance, 300), 0};
    while (length % l.block)
        l.block--;
    l.stride = l.block + draw(chance, l.block + 1);
    return l.shape == PLAIN || length == 0 || draw(chance, 4) == 0 ? plain(length) : l;
}

static inline int extent(struct layout l)
{
    return l.length / l.block * l.stride;
}

/* The model of the datatypes: where element `index` is. */
static inline int position(struct layout l, int index)
{
    int block = index / l.block;
    return (l.shape == BACKWARDS ? l.length / l.block - 1 - block : block) * l.stride + index % l.block;
}

struct typed {
    int count;
    MPI_Datatype type;
};

/* `count` times the type's extent is the layout's. */
static inline struct typed make_type(struct layout l)
{
    struct typed t = {1, ELEMENT};
    MPI_Datatype inner;
    int blocks = l.length / l.block, span = extent(l);
    if (l.shape == PLAIN) {
        t.count = l.length;
        return t;
    } else if (l.shape == VECTOR) {
        MPI_Type_vector(blocks, l.block, l.stride, ELEMENT, &inner);
    } else if (l.shape == RESIZED) {
        MPI_Type_contiguous(l.block, ELEMENT, &inner);
        t.count = blocks, span = l.stride;
    } else {
        int *starts = malloc(blocks * sizeof *starts);
        for (int i = 0; i < blocks; i++)
            starts[i] = position(l, i * l.block);
        MPI_Type_create_indexed_block(blocks, l.block, starts, ELEMENT, &inner);
        free(starts);
    }
    MPI_Type_create_resized(inner, 0, span * sizeof(unsigned), &t.type);
    MPI_Type_commit(&t.type);
    MPI_Type_free(&inner);
    return t;
}

static inline void free_type(struct typed t)
{
    if (t.type != ELEMENT)
        MPI_Type_free(&t.type);
}

/* So many parts of one layout, end to end, and a guard behind them. */
struct buffer {
    struct layout layout;
    struct typed as;
    int parts;
    unsigned *data;
    /* The copy that MPI has been given, while the data is out of date. */
    struct block lent;
};

static inline size_t buffer_bytes(struct layout l, int parts)
{
    return ((size_t)parts * extent(l) + 1) * sizeof(unsigned);
}

static inline struct buffer make_buffer(struct layout l, int parts)
{
    size_t bytes = buffer_bytes(l, parts);
    return (struct buffer){l, make_type(l), parts, memset(malloc(bytes), UNTOUCHED & 0xff, bytes), {0}};
}

/* The address to give to MPI. With a GPU it is that of a copy, in any kind of memory. */
static inline void *lend(struct buffer *b)
{
    if (driver.stream && !b->lent.start)
        b->lent = block_of(draw_memory(), b->data, buffer_bytes(b->layout, b->parts));
    return driver.stream ? (void *)b->lent.start : b->data;
}

/* Comes when MPI is done with the buffer, before its data is used. */
static inline unsigned *reclaim(struct buffer *b)
{
    if (b->lent.start) {
        copy_memory(b->data, b->lent.start, buffer_bytes(b->layout, b->parts));
        free_block(b->lent);
        b->lent.start = NULL;
    }
    return b->data;
}

static inline unsigned *element(struct buffer *b, int part, int index)
{
    return reclaim(b) + (size_t)part * extent(b->layout) + position(b->layout, index);
}

static inline void fill(struct buffer *b, int part, unsigned key)
{
    for (int i = 0; i < b->layout.length; i++)
        *element(b, part, i) = value(key, i);
}

/* Checks an element and wipes it. */
static inline void take(struct buffer *b, int part, int index, unsigned expected)
{
    unsigned *found = element(b, part, index);
    if (*found != expected)
        FAIL("element %d of %d in part %d is %#x, not %#x", index, b->layout.length, part, *found, expected);
    *found = UNTOUCHED;
}

static inline void take_part(struct buffer *b, int part, int length, unsigned key)
{
    for (int i = 0; i < length; i++)
        take(b, part, i, value(key, i));
}

/* All that was written must have been taken. */
static inline void free_buffer(struct buffer *b)
{
    reclaim(b);
    for (size_t i = 0; i <= (size_t)b->parts * extent(b->layout); i++)
        if (b->data[i] != UNTOUCHED)
            FAIL("word %zu of a buffer was written, and should not have been", i);
    free_type(b->as);
    free(b->data);
}

#endif
