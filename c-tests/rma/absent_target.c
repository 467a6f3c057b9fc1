/* Every operation completes, exactly once, on every kind of window while the target makes no MPI call. The target
 * comes and goes, so it also finds errands that were taken back from it. MPICH hangs here. */
// run: 2 SKEIN_CROWDED=off
// run: 2 SKEIN_CROWDED=on
// run: 2 SKEIN_CMA=off
// run: 2 SKEIN_RMA_PATH=messages SKEIN_CROWDED=off
// run: 2 SKEIN_RMA_PATH=messages SKEIN_CROWDED=on SKEIN_QUEUE_SLOTS=2
// run: 2 SKEIN_PRETEND_NODES=2
// run: 2 SKEIN_PRETEND_NODES=2 SKEIN_RMA_NIC=on
// slow: 2 SKEIN_PRETEND_NODES=2 SKEIN_CROWDED=off
#include "windows.h"

/* More than a ring or the pool holds. */
enum { ORIGIN, TARGET, ABSENCES = 2, SHORT_ONES = 300, WORDS = 600000, STRIDED = 1000 };

static long ones[WORDS], fetched[WORDS];

static void work(struct window *w, long round, MPI_Datatype strided)
{
    MPI_Aint start = w->start[TARGET], counter = start + WORDS * sizeof(long);
    MPI_Request request;
    long count, zero = 0;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, TARGET, 0, w->win);
    if (round % 2)
        MPI_Accumulate(ones, STRIDED, MPI_LONG, TARGET, start, 1, strided, MPI_SUM, w->win);
    for (int i = 0; i < SHORT_ONES; i++)
        MPI_Accumulate(ones, 1, MPI_LONG, TARGET, counter, 1, MPI_LONG, MPI_SUM, w->win);
    if (round % 2 == 0)
        MPI_Accumulate(ones, STRIDED, MPI_LONG, TARGET, start, 1, strided, MPI_SUM, w->win);
    MPI_Compare_and_swap(&zero, &zero, &count, MPI_LONG, TARGET, counter, w->win);
    MPI_Win_flush(TARGET, w->win);
    CHECK_EQUAL(count, round * SHORT_ONES);
    MPI_Rget(fetched, WORDS, MPI_LONG, TARGET, start, WORDS, MPI_LONG, w->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < WORDS; i++)
        CHECK_EQUAL(fetched[i], i < 2 * STRIDED && i % 2 == 0 ? round : 0);
    MPI_Put(fetched, WORDS, MPI_LONG, TARGET, start, WORDS, MPI_LONG, w->win);
    MPI_Win_unlock(TARGET, w->win);
}

int main(void)
{
    MPI_Datatype strided;
    begin();
    MPI_Type_vector(STRIDED, 1, 2, MPI_LONG, &strided);
    MPI_Type_commit(&strided);
    for (int i = 0; i < STRIDED; i++)
        ones[i] = 1;
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct window w = open_window(kind, (WORDS + 1) * sizeof(long));
        for (int round = 1; round <= ABSENCES; round++) {
            int number = kind * ABSENCES + round;
            if (rank == ORIGIN) {
                await_mark("left", number);
                work(&w, round, strided);
                mark("done", number);
            } else {
                mark("left", number);
                await_mark("done", number);
            }
            MPI_Barrier(MPI_COMM_WORLD);
            if (rank == TARGET)
                CHECK_EQUAL(((long *)w.memory)[WORDS], round * SHORT_ONES);
        }
        close_window(&w);
    }
    MPI_Type_free(&strided);
    return MPI_Finalize();
}
