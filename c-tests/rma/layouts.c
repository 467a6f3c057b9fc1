/* Seeded puts, gets and accumulates with derived types on both sides, in every kind of epoch, against a model that is
 * built on MPI_Pack and MPI_Unpack. Bytes outside the types must stay as they are. */
// run: 1
// run: 2 SKEIN_CROWDED=off
// run: 3
// run: 3 SKEIN_CMA=off
// run: 2 SKEIN_RMA_PATH=messages
// run: 2 SKEIN_RMA_PATH=messages SKEIN_QUEUE_SLOTS=2
// run: 3 SKEIN_PRETEND_NODES=2
// run: 3 SKEIN_PRETEND_NODES=2 SKEIN_RMA_NIC=on
#include "windows.h"

/* A layout of MOST ints takes at most ROOM ints, half of them on either side of its displacement. */
enum { MOST = 20000, ROOM = 8 * MOST, MIDDLE = ROOM / 2, STEPS = 18 };
enum epoch { FENCE, POST_START, LOCK, EPOCHS };

static int model[ROOM], origin[ROOM], result[ROOM], expected[ROOM], given[MOST], old[MOST];

static MPI_Datatype some_layout(unsigned long *seed, int ints)
{
    static int places[MOST];
    MPI_Datatype type;
    switch (draw(seed, 5)) {
    case 0:
        MPI_Type_contiguous(ints, MPI_INT, &type);
        break;
    case 1:
        MPI_Type_vector(ints, 1, 3, MPI_INT, &type);
        break;
    case 2:
        MPI_Type_vector(ints / 2, 2, -5, MPI_INT, &type);
        break;
    case 3:
        MPI_Type_vector(2, ints / 2, ints, MPI_INT, &type);
        break;
    default:
        for (int i = 0; i < ints; i++)
            places[i] = 3 * i + (int)draw(seed, 3) - ints;
        MPI_Type_create_indexed_block(ints, 1, places, MPI_INT, &type);
    }
    MPI_Type_commit(&type);
    return type;
}

static void pack(int *memory, MPI_Datatype type, int *stream)
{
    MPI_Pack(memory + MIDDLE, 1, type, stream, MOST * sizeof(int), &(int){0}, MPI_COMM_SELF);
}

static void unpack(int *stream, int *memory, MPI_Datatype type)
{
    MPI_Unpack(stream, MOST * sizeof(int), &(int){0}, memory + MIDDLE, 1, type, MPI_COMM_SELF);
}

static MPI_Group group_of(int member)
{
    MPI_Group world, group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &member, &group);
    MPI_Group_free(&world);
    return group;
}

/* All ranks draw the same steps, so the target's window holds what this rank's own does. */
static void step(struct window *w, unsigned long *seed, enum epoch epoch, MPI_Group previous, MPI_Group next)
{
    const int lengths[] = {2, 8, 12, 600, MOST};
    int ints = lengths[draw(seed, 5)], call = draw(seed, 4), target = (rank + 1) % size;
    MPI_Datatype here = some_layout(seed, ints), there = some_layout(seed, ints), back = some_layout(seed, ints);
    MPI_Aint place = w->start[target] + MIDDLE * sizeof(int);
    for (int i = 0; i < ints; i++)
        given[i] = draw(seed, 1000);
    unpack(given, origin, here);
    pack(model, there, old);
    if (call % 2)
        unpack(old, expected, back);
    for (int i = 0; call >= 2 && i < ints; i++)
        given[i] += old[i];
    if (call != 1)
        unpack(given, model, there);

    MPI_Barrier(MPI_COMM_WORLD);
    if (epoch == FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
    } else if (epoch == POST_START) {
        MPI_Win_post(previous, 0, w->win);
        MPI_Win_start(next, 0, w->win);
    } else {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, w->win);
    }
    if (call == 0)
        MPI_Put_c(origin + MIDDLE, 1, here, target, place, 1, there, w->win);
    else if (call == 1)
        MPI_Get_c(result + MIDDLE, 1, back, target, place, 1, there, w->win);
    else if (call == 2)
        MPI_Accumulate_c(origin + MIDDLE, 1, here, target, place, 1, there, MPI_SUM, w->win);
    else
        MPI_Get_accumulate_c(origin + MIDDLE, 1, here, result + MIDDLE, 1, back, target, place, 1, there, MPI_SUM,
                             w->win);
    MPI_Type_free(&here);
    MPI_Type_free(&there);
    MPI_Type_free(&back);
    if (epoch == FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    } else if (epoch == POST_START) {
        MPI_Win_complete(w->win);
        for (int is_over = 0; !is_over;)
            MPI_Win_test(w->win, &is_over);
    } else {
        MPI_Win_unlock(target, w->win);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    CHECK(memcmp(w->memory, model, sizeof model) == 0);
    CHECK(memcmp(result, expected, sizeof result) == 0);
}

int main(void)
{
    begin();
    MPI_Group previous = group_of((rank + size - 1) % size), next = group_of((rank + 1) % size);
    unsigned long seed = 7;
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct window w = open_window(kind, sizeof model);
        memset(model, 0, sizeof model);
        for (int i = 0; i < STEPS; i++)
            step(&w, &seed, i % EPOCHS, previous, next);
        close_window(&w);
    }
    MPI_Group_free(&previous);
    MPI_Group_free(&next);
    return MPI_Finalize();
}
