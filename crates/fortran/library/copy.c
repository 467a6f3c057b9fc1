/* Contiguous copies of sections, which the C library's requests keep, or for split collectives a list here. */
#include <pthread.h>
#include <string.h>

#include "section.h"

struct copy {
    struct shape shape;
    int uses;
    char *bytes;
    /* What a written copy held when its operation started. Only bytes that differ go back, since the program and
     * other operations may meanwhile change the parts of the section that this one leaves alone. */
    char *before;
    /* Only for a split collective. */
    MPI_Fint file;
    struct copy *next;
};

/* What a request does with its copy: before it starts, when it is seen to be complete, and when it ends. */
struct escort {
    struct copy *copy;
    void (*fill)(struct copy *), (*write_back)(struct copy *), (*finish)(struct copy *);
};

void skein_keep_copy(MPI_Request request, struct escort escort);

static struct copy *split_copies;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

enum direction { IN, OUT };

static void move_run(struct copy *copy, char *run, ptrdiff_t at, enum direction direction)
{
    char *bytes = copy->bytes + at;
    size_t length = copy->shape.run;
    if (direction == IN) {
        memcpy(bytes, run, length);
    } else if (!copy->before) {
        memcpy(run, bytes, length);
    } else {
        char *before = copy->before + at;
        for (size_t each = 0; each < length; each++)
            if (bytes[each] != before[each])
                run[each] = before[each] = bytes[each];
    }
}

static void move(struct copy *copy, enum direction direction)
{
    if (direction == OUT && !(copy->uses & WRITTEN))
        return;
    const struct shape *shape = &copy->shape;
    ptrdiff_t index[MOST_DIMENSIONS] = {0};
    char *run = shape->base;
    for (ptrdiff_t at = 0; at < shape->bytes; at += shape->run) {
        move_run(copy, run, at, direction);
        for (int axis = 0; axis < shape->rank; axis++) {
            run += shape->dimension[axis].stride;
            if (++index[axis] < shape->dimension[axis].extent)
                break;
            run -= index[axis] * shape->dimension[axis].stride;
            index[axis] = 0;
        }
    }
    if (direction == IN && copy->before)
        memcpy(copy->before, copy->bytes, shape->bytes);
}

struct copy *make_copy(const struct shape *shape, int uses, void **address)
{
    struct copy *copy = allocate(sizeof *copy);
    *copy = (struct copy){.shape = *shape, .uses = uses, .bytes = allocate(shape->bytes)};
    /* The calls that outlast themselves are those bound to C. */
    if (uses & WRITTEN && uses & BOUND_TO_C)
        copy->before = allocate(shape->bytes);
    move(copy, IN);
    *address = copy->bytes;
    return copy;
}

static void fill(struct copy *copy)
{
    move(copy, IN);
}

static void write_back(struct copy *copy)
{
    move(copy, OUT);
}

static void finish(struct copy *copy)
{
    move(copy, OUT);
    free(copy->before);
    free(copy->bytes);
    free(copy);
}

void close_copy(struct copy *copy, const MPI_Fint *keeper)
{
    if (!keeper) {
        finish(copy);
    } else if (copy->uses & SPLIT) {
        copy->file = *keeper;
        pthread_mutex_lock(&lock);
        copy->next = split_copies;
        split_copies = copy;
        pthread_mutex_unlock(&lock);
    } else {
        skein_keep_copy(PMPI_Request_f2c(*keeper), (struct escort){copy, fill, write_back, finish});
    }
}

void end_copies(MPI_Fint file)
{
    pthread_mutex_lock(&lock);
    for (struct copy **link = &split_copies, *copy; (copy = *link);) {
        if (copy->file == file) {
            *link = copy->next;
            finish(copy);
        } else {
            link = &copy->next;
        }
    }
    pthread_mutex_unlock(&lock);
}
