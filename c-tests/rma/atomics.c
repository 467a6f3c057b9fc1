/* Every rank adds to the same words by a seeded mix of all atomic operations, short, bulk and strided, and no update
 * is lost. Each rank also checks that its own accumulates take effect in the order of issue. */
// run: 4
// run: 4 SKEIN_CROWDED=off
// run: 2 SKEIN_CROWDED=off
// run: 4 SKEIN_CMA=off
// run: 4 SKEIN_RMA_PATH=messages
// run: 4 SKEIN_PRETEND_NODES=2
// slow: 4 SKEIN_PRETEND_NODES=2 SKEIN_PRETEND_LAYOUT=cyclic SKEIN_CMA=off
#include "windows.h"

/* A bulk accumulate has more than one piece. The short operations aim at the first few words, so that they collide. */
enum { WORDS = 9000, HOT = 4, STEPS = 300 };

static long added[MOST_RANKS][WORDS], operand[WORDS], fetched[WORDS];

static void add_by_compare_and_swap(struct window *w, int target, MPI_Aint place, long addend)
{
    long expected, seen = 0;
    do {
        expected = seen;
        long sum = expected + addend;
        MPI_Compare_and_swap(&sum, &expected, &seen, MPI_LONG, target, place, w->win);
        MPI_Win_flush(target, w->win);
    } while (seen != expected);
}

static void add_somehow(struct window *w, unsigned long *seed, MPI_Datatype every_other)
{
    int target = draw(seed, size), first = draw(seed, HOT), count = 1, stride = 1;
    long addend = 1 + draw(seed, 1000);
    MPI_Aint place = w->start[target] + first * sizeof(long);
    MPI_Request request;
    unsigned how = draw(seed, 8);
    if (how >= 3)
        count = how >= 6 ? WORDS - HOT : 1 + (int)draw(seed, 40);
    for (int i = 0; i < count; i++)
        operand[i] = addend;
    switch (how) {
    case 0:
        MPI_Fetch_and_op(operand, fetched, MPI_LONG, target, place, MPI_SUM, w->win);
        break;
    case 1:
        add_by_compare_and_swap(w, target, place, addend);
        break;
    case 2:
    case 6:
        MPI_Raccumulate(operand, count, MPI_LONG, target, place, count, MPI_LONG, MPI_SUM, w->win, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; i++)
            added[target][first + i] += addend;
        return;
    case 3:
        stride = 2;
        MPI_Accumulate(operand, count, MPI_LONG, target, place, count, every_other, MPI_SUM, w->win);
        break;
    default:
        MPI_Get_accumulate(operand, count, MPI_LONG, fetched, count, MPI_LONG, target, place, count, MPI_LONG, MPI_SUM,
                           w->win);
    }
    MPI_Win_flush_local(target, w->win);
    /* A fetch sees at least all that this rank has added before. */
    for (int i = 0; i < count; i++) {
        CHECK(how == 1 || how == 3 || fetched[i] >= added[target][first + i]);
        added[target][first + i * stride] += addend;
    }
}

/* Short and long replacements and additions of one word, with no flush between them. */
static void check_order(struct window *w, unsigned long *seed)
{
    enum { SPAN = 64, LINKS = 200 };
    static long operands[LINKS][SPAN];
    int target = (rank + 1) % size;
    long model = 0, last;
    for (int link = 0; link < LINKS; link++) {
        int count = draw(seed, 8) ? 1 : SPAN, replaces = link == 0 || draw(seed, 3) == 0;
        operands[link][0] = draw(seed, 1000);
        model = operands[link][0] + (replaces ? 0 : model);
        MPI_Accumulate(operands[link], count, MPI_LONG, target, w->start[target], count, MPI_LONG,
                       replaces ? MPI_REPLACE : MPI_SUM, w->win);
    }
    MPI_Fetch_and_op(NULL, &last, MPI_LONG, target, w->start[target], MPI_NO_OP, w->win);
    MPI_Win_flush(target, w->win);
    CHECK_EQUAL(last, model);
}

int main(void)
{
    MPI_Datatype every_other;
    begin();
    MPI_Type_create_resized(MPI_LONG, 0, 2 * sizeof(long), &every_other);
    MPI_Type_commit(&every_other);
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct window w = open_window(kind, WORDS * sizeof(long));
        unsigned long seed = 100 * kind + rank;
        memset(added, 0, sizeof added);
        MPI_Win_lock_all(0, w.win);
        for (int step = 0; step < STEPS; step++)
            add_somehow(&w, &seed, every_other);
        MPI_Win_flush_all(w.win);
        MPI_Allreduce(MPI_IN_PLACE, added, size * WORDS, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        MPI_Win_sync(w.win);
        for (int i = 0; i < WORDS; i++)
            CHECK_EQUAL(((long *)w.memory)[i], added[rank][i]);
        MPI_Barrier(MPI_COMM_WORLD);
        check_order(&w, &seed);
        MPI_Win_unlock_all(w.win);
        close_window(&w);
    }
    MPI_Type_free(&every_other);
    return MPI_Finalize();
}
