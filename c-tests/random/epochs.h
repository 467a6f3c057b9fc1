/* A round of one-sided operations in one epoch. Every rank keeps a model of every rank's window. A window has slots, and
 * within an epoch each slot is used in one way that has a single outcome. */
#include "model.h"

enum { SLOTS = 3, LONGEST_ACCESS = 24000, SLOT = 2 * LONGEST_ACCESS, WORDS = SLOTS * SLOT, MOST_PER_SLOT = 4 };
enum { MOST_ACCESSES = MOST_RANKS * SLOTS * MOST_PER_SLOT };

enum synchronisation { FENCE, PSCW, LOCK, LOCK_ALL, SYNCHRONISATIONS };
enum use { ONE_PUTS, MANY_GET, MANY_ADD, ONE_UPDATES_IN_ORDER, USES };
enum call { PUT, GET, ADD, REPLACE, FETCH_AND_ADD, SWAP_IF_EQUAL };

/* One of this rank's operations. */
struct access {
    enum call call;
    int target, offset;
    struct layout there;
    struct buffer given, fetched;
    unsigned *old, compared;
    MPI_Request request;
};

static struct window window = {.win = MPI_WIN_NULL};
static unsigned *model;
/* The window's memory, if it may be a GPU's. */
static struct block window_block;

static void drop_window(void)
{
    if (window.win != MPI_WIN_NULL)
        close_window(&window), free(model);
    if (window_block.start)
        free_block(window_block), window_block.start = NULL;
}

static void make_window(enum kind kind)
{
    size_t bytes = WORDS * sizeof(unsigned);
    model = calloc(size * WORDS, sizeof *model);
    if (getenv("RANDOM_MEMORY") && (kind == CREATED || kind == DYNAMIC || kind == CREATED_ON_ALLOC_MEM)) {
        window_block = block_of(draw_memory(), model, bytes);
        window = window_on(kind == DYNAMIC, window_block.start, bytes);
    } else {
        window = open_window(kind, bytes);
    }
}

/* Draws an operation and applies it to the model. If `a` is not null, it is this rank's to carry out. */
static void plan_access(struct access *a, enum call call, int target, int slot)
{
    int length = call == SWAP_IF_EQUAL ? 1 : draw_length(LONGEST_ACCESS);
    struct layout there = call == SWAP_IF_EQUAL ? plain(1) : draw_layout(&common, length);
    /* Near the start of the slot, so that the operations overlap. */
    int room = SLOT - extent(there), offset = slot * SLOT + draw(&common, (room < 8 ? room : 8) + 1);
    unsigned key = draw(&common, -1u), differs = draw(&common, 2), *words = model + target * WORDS + offset;
    if (a) {
        *a = (struct access){.call = call, .target = target, .offset = offset, .there = there};
        a->given = make_buffer(call == SWAP_IF_EQUAL ? there : draw_layout(&own, length), 1);
        a->fetched = make_buffer(call == SWAP_IF_EQUAL ? there : draw_layout(&own, length), 1);
        a->old = malloc((length + 1) * sizeof *a->old), a->compared = *words + differs, a->request = MPI_REQUEST_NULL;
        fill(&a->given, 0, key);
    }
    for (int i = 0; i < length; i++) {
        unsigned *word = words + position(there, i);
        if (a)
            a->old[i] = *word;
        if (call == ADD || call == FETCH_AND_ADD)
            *word += value(key, i);
        else if (call != GET && !(call == SWAP_IF_EQUAL && differs))
            *word = value(key, i);
    }
}

static int plan_epoch(struct access *accesses)
{
    int count = 0;
    for (int place = 0; place < size * SLOTS; place++) {
        enum use use = draw(&common, USES);
        int origin = draw(&common, size), operations = draw(&common, use == ONE_PUTS ? 2 : MOST_PER_SLOT + 1);
        for (int i = 0; i < operations; i++) {
            enum call call = use == ONE_PUTS ? PUT : use == MANY_GET ? GET : ADD;
            if (use == ONE_UPDATES_IN_ORDER)
                call = ADD + draw(&common, SWAP_IF_EQUAL + 1 - ADD);
            else
                origin = draw(&common, size);
            plan_access(origin == rank ? &accesses[count++] : NULL, call, place / SLOTS, place % SLOTS);
        }
    }
    return count;
}

/* The target's datatype is freed while the operation may be under way. */
static void issue(struct access *a, int with_request)
{
    struct typed there = make_type(a->there);
    MPI_Aint at = window.start[a->target] + a->offset * sizeof(unsigned);
#define GIVEN lend(&a->given), a->given.as.count, a->given.as.type
#define FETCHED lend(&a->fetched), a->fetched.as.count, a->fetched.as.type
#define THERE a->target, at, there.count, there.type
#define ISSUE(without, with, ...) \
    (with_request ? with(__VA_ARGS__, window.win, &a->request) : without(__VA_ARGS__, window.win))
    if (a->call == PUT)
        ISSUE(MPI_Put, MPI_Rput, GIVEN, THERE);
    else if (a->call == GET)
        ISSUE(MPI_Get, MPI_Rget, FETCHED, THERE);
    else if (a->call == FETCH_AND_ADD)
        ISSUE(MPI_Get_accumulate, MPI_Rget_accumulate, GIVEN, FETCHED, THERE, MPI_SUM);
    else if (a->call == SWAP_IF_EQUAL)
        MPI_Compare_and_swap(lend(&a->given), &a->compared, lend(&a->fetched), ELEMENT, a->target, at, window.win);
    else
        ISSUE(MPI_Accumulate, MPI_Raccumulate, GIVEN, THERE, a->call == ADD ? MPI_SUM : MPI_REPLACE);
    free_type(there);
}

/* Called once the operation is complete at the origin. It spoils the given data, which the library must be done with. */
static void retire(struct access *a)
{
    if (!a->old)
        return;
    for (int i = 0; (a->call == GET || a->call >= FETCH_AND_ADD) && i < a->there.length; i++)
        take(&a->fetched, 0, i, a->old[i]);
    memset(reclaim(&a->given), UNTOUCHED & 0xff, extent(a->given.layout) * sizeof(unsigned));
    free_buffer(&a->given);
    free_buffer(&a->fetched);
    free(a->old);
    a->old = NULL;
}

/* Issues an operation in a passive-target epoch, and may complete it early in one of the ways that there are. */
static void issue_passively(struct access *a)
{
    int way = draw(&own, 10);
    issue(a, way == 0);
    if (way == 0 && a->request != MPI_REQUEST_NULL)
        MPI_Wait(&a->request, MPI_STATUS_IGNORE);
    else if (way <= 2)
        (way == 2 ? MPI_Win_flush : MPI_Win_flush_local)(a->target, window.win);
    else if (way <= 4)
        (way == 4 ? MPI_Win_flush_all : MPI_Win_flush_local_all)(window.win);
    if (way <= 4)
        retire(a);
}

static void run_epoch(void)
{
    static struct access accesses[MOST_ACCESSES];
    enum synchronisation how = draw(&common, SYNCHRONISATIONS);
    MPI_Group all;
    if (draw(&common, 6) == 0 || window.win == MPI_WIN_NULL) {
        drop_window();
        make_window(draw(&common, KINDS));
    }
    MPI_Win win = window.win;
    int count = plan_epoch(accesses);

    MPI_Win_get_group(win, &all);
    if (how == FENCE)
        MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    else if (how == PSCW)
        MPI_Win_post(all, 0, win), MPI_Win_start(all, 0, win);
    else
        MPI_Barrier(MPI_COMM_WORLD);
    if (how == LOCK_ALL)
        MPI_Win_lock_all(0, win);
    for (struct access *a = accesses; a < accesses + count; a++) {
        if (how == LOCK && (a == accesses || a[-1].target != a->target))
            MPI_Win_lock(draw(&own, 2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, a->target, 0, win);
        how >= LOCK ? issue_passively(a) : issue(a, 0);
        if (how == LOCK && (a + 1 == accesses + count || a[1].target != a->target))
            MPI_Win_unlock(a->target, win);
    }
    if (how == FENCE)
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    else if (how == PSCW)
        MPI_Win_complete(win);
    else if (how == LOCK_ALL)
        MPI_Win_unlock_all(win);
    for (int i = 0; i < count; i++)
        retire(&accesses[i]);
    if (how == PSCW)
        MPI_Win_wait(win);
    else if (how != FENCE)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Group_free(&all);

    static unsigned found[WORDS];
    copy_memory(found, window.memory, sizeof found);
    for (int i = 0; i < WORDS; i++)
        if (found[i] != model[rank * WORDS + i])
            FAIL("word %d of a window of kind %d is wrong after an epoch of kind %d", i, window.kind, how);
}
