/* Windows with zero and odd sizes on a communicator in reverse order that is freed first; their attributes; and a dynamic
 * window with many regions, of which one access spans several. */
// run: 4
// run: 4 SKEIN_RMA_PATH=messages
#include "windows.h"

enum { REGIONS = 100 };

static MPI_Aint size_of(int member)
{
    return member % 2 ? 3 * member : 0;
}

static void *attribute(MPI_Win win, int keyval)
{
    void *value;
    int flag;
    MPI_Win_get_attr(win, keyval, &value, &flag);
    CHECK(flag);
    return value;
}

static void shared(int is_apart)
{
    MPI_Comm reversed;
    MPI_Info info;
    MPI_Win win;
    MPI_Aint bytes;
    char *mine, *base, *end = NULL, letter = 'a' + rank;
    int me = size - 1 - rank, unit;
    MPI_Comm_split(MPI_COMM_WORLD, 0, me, &reversed);
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", is_apart ? "true" : "false");
    MPI_Win_allocate_shared(size_of(me), 1 + me, info, reversed, &mine, &win);
    MPI_Comm_free(&reversed);
    MPI_Info_free(&info);
    CHECK(attribute(win, MPI_WIN_BASE) == mine);
    CHECK_EQUAL(*(MPI_Aint *)attribute(win, MPI_WIN_SIZE), size_of(me));
    CHECK_EQUAL(*(int *)attribute(win, MPI_WIN_DISP_UNIT), 1 + me);
    CHECK_EQUAL(*(int *)attribute(win, MPI_WIN_CREATE_FLAVOR), MPI_WIN_FLAVOR_SHARED);
    CHECK_EQUAL(*(int *)attribute(win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);

    MPI_Win_fence(0, win);
    if (me % 2 == 0)
        MPI_Put(&letter, 1, MPI_CHAR, me + 1, 1, 1, MPI_CHAR, win);
    MPI_Win_fence(0, win);
    for (int member = 1; member < size; member += 2) {
        MPI_Win_shared_query(win, member, &bytes, &unit, &base);
        CHECK(bytes == size_of(member) && unit == 1 + member && (member != me || base == mine));
        CHECK(is_apart || member == 1 || base == end);
        CHECK_EQUAL(base[unit], 'a' + size - member);
        end = base + bytes;
    }
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &base);
    CHECK_EQUAL(bytes, size_of(1));
    MPI_Win_free(&win);
}

static void regions(void)
{
    static int cells[REGIONS][2];
    int next = (rank + 1) % size, values[REGIONS];
    MPI_Aint address, addresses[MOST_RANKS];
    MPI_Datatype column;
    MPI_Win win;
    MPI_Type_vector(REGIONS, 1, 2, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    for (int i = 0; i < REGIONS; i++) {
        values[i] = i + 1;
        MPI_Win_attach(win, cells[i * 37 % REGIONS], sizeof(int));
    }
    MPI_Get_address(cells, &address);
    MPI_Allgather(&address, 1, MPI_AINT, addresses, 1, MPI_AINT, MPI_COMM_WORLD);
    MPI_Win_fence(0, win);
    CHECK_CLASS(MPI_Put(values, REGIONS, MPI_INT, next, addresses[next], 1, column, win), MPI_SUCCESS);
    MPI_Win_fence(0, win);
    CHECK_CLASS(MPI_Win_detach(win, cells[REGIONS / 2]), MPI_SUCCESS);
    MPI_Win_fence(0, win);
    CHECK_CLASS(MPI_Accumulate(values, REGIONS, MPI_INT, next, addresses[next], 1, column, MPI_SUM, win),
                MPI_ERR_RMA_RANGE);
    MPI_Win_fence(0, win);
    for (int i = 0; i < REGIONS; i++)
        CHECK(cells[i][0] == i + 1 && cells[i][1] == 0);
    MPI_Win_free(&win);
    MPI_Type_free(&column);
}

int main(void)
{
    begin();
    shared(0);
    shared(1);
    regions();
    return MPI_Finalize();
}
