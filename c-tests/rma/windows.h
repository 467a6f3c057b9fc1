/* One way to make a window of each kind, so that a test can loop over them. */
#ifndef WINDOWS_H
#define WINDOWS_H

#include <sys/stat.h>
#include <unistd.h>

#include "check.h"

enum kind { CREATED, CREATED_ON_ALLOC_MEM, ALLOCATED, SHARED, DYNAMIC, DYNAMIC_ON_ALLOC_MEM, KINDS };
enum { MOST_RANKS = 16 };

struct window {
    enum kind kind;
    MPI_Win win;
    void *memory;
    /* The displacement of each rank's first byte. The unit is one byte. */
    MPI_Aint start[MOST_RANKS];
};

static int rank, size;

static inline void begin(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(size <= MOST_RANKS);
}

/* Collective. */
static inline int spans_nodes(void)
{
    MPI_Comm node;
    int on_node;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &on_node);
    MPI_Comm_free(&node);
    return on_node < size;
}

/* A window on the caller's memory, which closing it leaves alone. */
static inline struct window window_on(int is_dynamic, void *memory, MPI_Aint bytes)
{
    struct window w = {.kind = KINDS, .memory = memory};
    MPI_Aint address;
    if (!is_dynamic) {
        MPI_Win_create(memory, bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.win);
        return w;
    }
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &w.win);
    MPI_Win_attach(w.win, memory, bytes);
    MPI_Get_address(memory, &address);
    MPI_Allgather(&address, 1, MPI_AINT, w.start, 1, MPI_AINT, MPI_COMM_WORLD);
    return w;
}

/* A window of zeros on MPI_COMM_WORLD. Across nodes an allocated one stands in for a shared one. */
static inline struct window open_window(enum kind kind, MPI_Aint bytes)
{
    struct window w = {.kind = kind};
    if (kind == CREATED || kind == DYNAMIC)
        w.memory = malloc(bytes);
    else if (kind == CREATED_ON_ALLOC_MEM || kind == DYNAMIC_ON_ALLOC_MEM)
        MPI_Alloc_mem(bytes, MPI_INFO_NULL, &w.memory);

    if (kind == ALLOCATED || (kind == SHARED && spans_nodes())) {
        MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.memory, &w.win);
    } else if (kind == SHARED) {
        MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &w.memory, &w.win);
    } else {
        w = window_on(kind >= DYNAMIC, w.memory, bytes);
        w.kind = kind;
    }
    memset(w.memory, 0, bytes);
    MPI_Barrier(MPI_COMM_WORLD);
    return w;
}

static inline void close_window(struct window *w)
{
    CHECK_CLASS(MPI_Win_free(&w->win), MPI_SUCCESS);
    CHECK(w->win == MPI_WIN_NULL);
    if (w->kind == CREATED || w->kind == DYNAMIC)
        free(w->memory);
    else if (w->kind == CREATED_ON_ALLOC_MEM || w->kind == DYNAMIC_ON_ALLOC_MEM)
        MPI_Free_mem(w->memory);
}

/* The same sequence on every platform. */
static inline unsigned draw(unsigned long *state, unsigned below)
{
    *state = *state * 6364136223846793005UL + 1442695040888963407UL;
    return (unsigned)(*state >> 33) % below;
}

/* Marks are folders, by which ranks signal each other with no MPI call. */
static inline void mark(const char *name, int number)
{
    char path[64];
    snprintf(path, sizeof path, "%s-%d", name, number);
    CHECK(mkdir(path, 0700) == 0);
}

static inline void await_mark(const char *name, int number)
{
    char path[64];
    snprintf(path, sizeof path, "%s-%d", name, number);
    while (access(path, F_OK))
        usleep(500);
}

/* The number after `key` in a file of /proc. */
static inline long proc_number(const char *path, const char *key)
{
    char line[256];
    FILE *file = fopen(path, "r");
    CHECK(file);
    while (fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0) {
            fclose(file);
            return atol(line + strlen(key));
        }
    FAIL("%s has no %s", path, key);
}

#endif
