/* Nonblocking and split accesses to a file reach it while no rank is in MPI, and one rank can finish them alone. */
// run: 3
// run: 3 SKEIN_IO_AGGREGATION=on SKEIN_PRETEND_NODES=2
// run: 1 SKEIN_IO_BACKGROUND_SIZE=0 SKEIN_IO_LOCKS=on
#include "away.h"

enum { WORDS = 1 << 16, BLOCK = 64 };
enum way { INDEPENDENT, COLLECTIVE, SPLIT, WAYS };

static int out[WORDS], in[WORDS];
static MPI_File file;
static enum way way;

static void start_reading(MPI_Request *request)
{
    (way == INDEPENDENT ? MPI_File_iread_at : MPI_File_iread_at_all)(file, 0, in, WORDS, MPI_INT, request);
}

/* Each rank's last word is behind all its others. */
static void await_writing(void)
{
    int plain = open("data", O_RDONLY), word = -1;
    off_t last = ((off_t)(WORDS - BLOCK) * size + (rank + 1) * BLOCK - 1) * sizeof word;
    while (pread(plain, &word, sizeof word, last) < 0 || word != out[WORDS - 1])
        usleep(200);
    close(plain);
    meet();
}

static void write_in_background(void)
{
    int count;
    MPI_Status status;
    MPI_Request request;
    for (int i = 0; i < WORDS; i++)
        out[i] = i * WAYS + way + rank + 1;
    if (way == SPLIT) {
        MPI_File_write_at_all_begin(file, 0, out, WORDS, MPI_INT);
        await_writing();
        MPI_File_write_at_all_end(file, out, &status);
    } else {
        (way == INDEPENDENT ? MPI_File_iwrite_at : MPI_File_iwrite_at_all)(file, 0, out, WORDS, MPI_INT, &request);
        await_writing();
        MPI_Wait(&request, &status);
    }
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK_EQUAL(count, WORDS);
    MPI_File_sync(file);
}

/* The call has returned although its access cannot have been made: another descriptor holds a lock on the file. */
static void return_at_once(void)
{
    int is_done, plain = open("data", O_RDWR);
    struct flock lock = {.l_type = F_WRLCK};
    MPI_Request request;
    MPI_File_set_atomicity(file, 1);
    CHECK(rank > 0 || fcntl(plain, F_SETLK, &lock) == 0);
    meet();
    MPI_File_iwrite_at(file, 0, out, 1, MPI_INT, &request);
    MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    CHECK(!is_done);
    meet();
    close(plain);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(void)
{
    MPI_Datatype block, tile;
    begin_at(MPI_THREAD_SINGLE);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_Type_contiguous(BLOCK, MPI_INT, &block);
    MPI_Type_create_resized(block, 0, size * BLOCK * sizeof(int), &tile);
    MPI_Type_commit(&tile);
    MPI_File_set_view(file, rank * BLOCK * sizeof(int), MPI_INT, tile, "native", MPI_INFO_NULL);
    for (way = 0; way < WAYS; way++) {
        write_in_background();
        memset(in, 0, sizeof in);
        finish_alone(way % size, way == SPLIT, way == COLLECTIVE, start_reading);
        CHECK(memcmp(in, out, sizeof in) == 0);
        MPI_Barrier(WORLD);
    }
    return_at_once();
    MPI_File_close(&file);
    MPI_Type_free(&block), MPI_Type_free(&tile);
    return MPI_Finalize();
}
