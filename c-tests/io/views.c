/* Seeded random views, written and read in every way, against a model of the file. MPICH fails this: its collective
 * reads report the full count at the end of the file. */
// run: 1
// run: 3
// run: 4 SKEIN_IO_AGGREGATION=on
// run: 5 SKEIN_IO_AGGREGATION=on SKEIN_COLL_FORCE=alltoallv=checked
// run: 2 SKEIN_IO_AGGREGATION=off SKEIN_IO_SYNC_ON_CLOSE=off
// run: 3 SKEIN_PRETEND_NODES=2 SKEIN_IO_AGGREGATION=on SKEIN_IO_LOCKS=on
#include "check.h"

#include <unistd.h>

enum { CASES = 120, MAX_TILE = 600, MAX_INTS = 24000, UNTOUCHED = -7, WAYS = 4 };

static int rank, size;
static unsigned seed = 1;

/* The same on all ranks. */
static int roll(int limit)
{
    return rand_r(&seed) % limit;
}

/* Deals the ints of a tile out to the ranks in runs, and leaves some to nobody. */
static MPI_Datatype deal(int *owners, int tile)
{
    int places[MAX_TILE], mine = 0, longest = 1 + roll(3) * roll(20), holes = roll(2);
    MPI_Datatype indexed, filetype;
    for (int at = 0, left = 0, owner = 0; at < tile; at++, left--) {
        if (left == 0)
            left = 1 + roll(longest), owner = roll(size + holes);
        owners[at] = owner;
        if (owner == rank)
            places[mine++] = at;
    }
    MPI_Type_create_indexed_block(mine, 1, places, MPI_INT, &indexed);
    MPI_Type_create_resized(indexed, 0, tile * sizeof(int), &filetype);
    MPI_Type_free(&indexed);
    MPI_Type_commit(&filetype);
    return filetype;
}

static MPI_Info random_hints(void)
{
    static const char *const switches[] = {"automatic", "enable", "disable"}, *const counts[] = {"1", "2", "64"};
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "cb_buffer_size", roll(2) ? "4096" : "1000000");
    MPI_Info_set(info, "ind_rd_buffer_size", roll(2) ? "4096" : "1000000");
    MPI_Info_set(info, "cb_nodes", counts[roll(3)]);
    MPI_Info_set(info, "romio_ds_read", switches[roll(3)]);
    return info;
}

/* Moves `count` elements from offset 0 on, and returns how many the status reports. */
static int move(MPI_File file, int writing, int *data, int count, MPI_Datatype type, MPI_Aint stride)
{
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int half = count / 2, first, second = 0, way = roll(WAYS);
    MPI_File_seek(file, 0, MPI_SEEK_SET);
    if (way == 0) {
        writing ? MPI_File_write(file, data, count, type, statuses) : MPI_File_read(file, data, count, type, statuses);
    } else if (way == 1) {
        writing ? MPI_File_write_at_all(file, 0, data, count, type, statuses)
                : MPI_File_read_at_all(file, 0, data, count, type, statuses);
    } else if (way == 2) {
        writing ? MPI_File_write_all_begin(file, data, count, type) : MPI_File_read_all_begin(file, data, count, type);
        writing ? MPI_File_write_all_end(file, data, statuses) : MPI_File_read_all_end(file, data, statuses);
    } else {
        for (int part = 0; part < 2; part++) {
            int *start = data + part * half * stride, length = part ? count - half : half;
            writing ? MPI_File_iwrite_all(file, start, length, type, &requests[part])
                    : MPI_File_iread_all(file, start, length, type, &requests[part]);
        }
        MPI_Wait(&requests[1], &statuses[1]);
        MPI_Wait(&requests[0], &statuses[0]);
        MPI_Get_count(&statuses[1], type, &second);
    }
    MPI_Get_count(statuses, type, &first);
    return first + second;
}

static void one_case(MPI_File file, int number)
{
    static int owners[MAX_TILE], whole[MAX_INTS], data[2 * MAX_INTS], places[MAX_INTS];
    int tile = 1 + roll(MAX_TILE), skip = roll(50), ints = skip + 1 + roll(MAX_INTS - 50), stride = 1 + roll(2), mine = 0;
    MPI_Datatype filetype = deal(owners, tile), element;
    MPI_Info hints = random_hints();
    MPI_Type_create_resized(MPI_INT, 0, stride * sizeof(int), &element);
    MPI_Type_commit(&element);
    for (int at = 0; at < ints; at++) {
        whole[at] = UNTOUCHED;
        if (at >= skip && owners[(at - skip) % tile] == rank)
            data[mine * stride] = number + at, places[mine++] = at;
    }

    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_write_at_all(file, 0, whole, rank == 0 ? ints : 0, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_set_view(file, skip * sizeof(int), MPI_INT, filetype, "native", hints);
    CHECK_EQUAL(move(file, 1, data, mine, element, stride), mine);

    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
    MPI_File_read_at(file, 0, whole, ints, MPI_INT, MPI_STATUS_IGNORE);
    for (int at = 0; at < ints; at++)
        CHECK_EQUAL(whole[at], at >= skip && owners[(at - skip) % tile] < size ? number + at : UNTOUCHED);

    /* Half of the reads meet the end of the file. */
    int end = roll(2) ? ints : roll(ints), found = 0;
    MPI_File_set_size(file, end * sizeof(int));
    MPI_File_set_view(file, skip * sizeof(int), MPI_INT, filetype, "native", hints);
    while (found < mine && places[found] < end)
        found++;
    memset(data, 0, sizeof data);
    CHECK_EQUAL(move(file, 0, data, mine, element, stride), found);
    for (int at = 0; at < mine * stride; at++)
        CHECK_EQUAL(data[at], at % stride == 0 && at / stride < found ? number + places[at / stride] : 0);

    MPI_Offset position;
    MPI_File_seek(file, 0, MPI_SEEK_END);
    MPI_File_get_position(file, &position);
    CHECK_EQUAL(position, found);
    MPI_Type_free(&filetype);
    MPI_Type_free(&element);
    MPI_Info_free(&hints);
}

int main(void)
{
    MPI_File file;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, "ufs:views.dat", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    for (int number = 1; number <= CASES; number++)
        one_case(file, number);
    MPI_File_close(&file);
    CHECK(file == MPI_FILE_NULL && access("views.dat", F_OK) == 0);
    return MPI_Finalize();
}
