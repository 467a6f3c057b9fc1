/* Contiguous copies of sections, and the list of those whose operations are unfinished. */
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
    MPI_Fint keeper;
    /* Where a call that may complete the request has its handle. */
    const MPI_Request *watched;
    struct copy *next;
};

struct copy *_Atomic kept_copies;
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

static void finish(struct copy *copy)
{
    move(copy, OUT);
    free(copy->before);
    free(copy->bytes);
    free(copy);
}

void close_copy(struct copy *copy, const MPI_Fint *keeper)
{
    /* Requests that are complete from the start may share one handle, so they keep nothing. */
    if (!keeper || (!(copy->uses & (PERSISTENT | SPLIT)) && PMPIX_Request_is_complete(*keeper))) {
        finish(copy);
        return;
    }
    copy->keeper = *keeper;
    pthread_mutex_lock(&lock);
    copy->next = kept_copies;
    kept_copies = copy;
    pthread_mutex_unlock(&lock);
}

enum fate { KEEP, FINISH, FORGET };

/* Asks `decide` about each kept copy, and each of these handles. */
static void visit(const MPI_Fint *handles, int count, enum fate decide(struct copy *, const MPI_Fint *handle))
{
    pthread_mutex_lock(&lock);
    struct copy *previous = NULL, *next;
    for (struct copy *copy = kept_copies; copy; copy = next) {
        enum fate fate = KEEP;
        for (int at = 0; at < count && fate == KEEP; at++)
            fate = decide(copy, &handles[at]);
        next = copy->next;
        if (fate == KEEP)
            previous = copy;
        else if (previous)
            previous->next = next;
        else
            kept_copies = next;
        if (fate == FINISH)
            finish(copy);
    }
    pthread_mutex_unlock(&lock);
}

static enum fate refill(struct copy *copy, const MPI_Request *request)
{
    if (copy->keeper == *request && PMPIX_Request_is_complete(*request))
        move(copy, IN);
    return KEEP;
}

/* Completion overwrites the handle, and another thread may then get its value, so a copy is found by the place. */
static enum fate watch(struct copy *copy, const MPI_Request *request)
{
    if (copy->keeper == *request && !copy->watched)
        copy->watched = request;
    return KEEP;
}

static enum fate settle(struct copy *copy, const MPI_Request *request)
{
    if (copy->watched != request)
        return KEEP;
    copy->watched = NULL;
    if (*request == MPI_REQUEST_NULL)
        return FINISH;
    if (PMPIX_Request_is_complete(*request))
        move(copy, OUT);
    return KEEP;
}

/* Nothing will tell when an active request ends, so its copy stays allocated. */
static enum fate abandon(struct copy *copy, const MPI_Request *request)
{
    return copy->keeper != *request ? KEEP : PMPIX_Request_is_complete(*request) ? FINISH : FORGET;
}

static enum fate end(struct copy *copy, const MPI_Fint *file)
{
    return copy->keeper == *file ? FINISH : KEEP;
}

void refill_copies(const MPI_Request *requests, int count)
{
    visit(requests, count, refill);
}

void watch_copies(const MPI_Request *requests, int count)
{
    visit(requests, count, watch);
}

void settle_copies(const MPI_Request *requests, int count)
{
    visit(requests, count, settle);
}

void abandon_copies(MPI_Request request)
{
    visit(&request, 1, abandon);
}

void end_copies(MPI_Fint file)
{
    visit(&file, 1, end);
}
