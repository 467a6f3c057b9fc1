/* One rank of a job whose ranks were built for different ABIs. It prints its library. */
#include "check.h"

int main(int argc, char **argv)
{
    int rank, size, length, sum = 0, received = -1, count;
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK_EQUAL(size, 3);
    int left = (rank + size - 1) % size, right = (rank + 1) % size;

    /* Wildcards, operations, split types, assertions and file modes all have other numbers in each ABI. */
    MPI_Status status;
    MPI_Sendrecv(&rank, 1, MPI_INT, right, 7, &received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(received == left && status.MPI_SOURCE == left && status.MPI_TAG == 7 && count == 1);

    MPI_Comm node;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &node);
    sum = rank + 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, node);
    CHECK_EQUAL(sum, 6);
    MPI_Comm_free(&node);

    MPI_Win window;
    MPI_Win_create(&sum, sizeof sum, sizeof sum, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
    MPI_Accumulate(&size, 1, MPI_INT, right, 0, 1, MPI_INT, MPI_PROD, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK_EQUAL(sum, 18);
    MPI_Win_free(&window);

    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, ranks[3] = {-1, -1, -1};
    CHECK_EQUAL(MPI_File_open(MPI_COMM_WORLD, "ranks", mode, MPI_INFO_NULL, &file), MPI_SUCCESS);
    MPI_File_write_ordered(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(file);
    MPI_File_read_at_all(file, 0, ranks, 3, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(ranks[0] == 0 && ranks[1] == 1 && ranks[2] == 2);
    MPI_File_close(&file);

    MPI_Get_library_version(library, &length);
    printf("%d %s", rank, library);
    MPI_Finalize();
    return 0;
}
