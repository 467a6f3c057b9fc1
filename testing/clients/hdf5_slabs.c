/* hdf5_slabs write|read FILE: all ranks write or check one matrix in a collective call.
 * Rank r takes every size-th column from r on, and the element at (row, column) is its own index. */
#include <hdf5.h>

#include "check.h"

enum { ROWS = 200, COLUMNS = 120 };

int main(int argc, char **argv)
{
    static int values[ROWS * COLUMNS];
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(argc == 3 && COLUMNS % size == 0);

    hsize_t whole[] = {ROWS, COLUMNS}, mine[] = {ROWS, COLUMNS / size}, start[] = {0, rank}, stride[] = {1, size};
    hid_t in_file = H5Screate_simple(2, whole, NULL), in_memory = H5Screate_simple(2, mine, NULL);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), transfer = H5Pcreate(H5P_DATASET_XFER), file, matrix;
    CHECK(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start, stride, mine, NULL) >= 0);
    CHECK(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL) >= 0);
    CHECK(H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE) >= 0);

    int count = ROWS * COLUMNS / size;
    if (strcmp(argv[1], "write") == 0) {
        for (int i = 0; i < count; i++)
            values[i] = i * size + rank;
        file = H5Fcreate(argv[2], H5F_ACC_EXCL, H5P_DEFAULT, access);
        matrix = H5Dcreate2(file, "matrix", H5T_NATIVE_INT, in_file, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
        CHECK(H5Dwrite(matrix, H5T_NATIVE_INT, in_memory, in_file, transfer, values) >= 0);
    } else {
        file = H5Fopen(argv[2], H5F_ACC_RDONLY, access);
        matrix = H5Dopen2(file, "matrix", H5P_DEFAULT);
        CHECK(H5Dread(matrix, H5T_NATIVE_INT, in_memory, in_file, transfer, values) >= 0);
        for (int i = 0; i < count; i++)
            CHECK_EQUAL(values[i], i * size + rank);
    }

    H5D_mpio_actual_io_mode_t mode;
    CHECK(H5Pget_mpio_actual_io_mode(transfer, &mode) >= 0);
    CHECK_EQUAL(mode, H5D_MPIO_CONTIGUOUS_COLLECTIVE);
    CHECK(H5Dclose(matrix) >= 0 && H5Fclose(file) >= 0);
    /* HDF5 frees the rest in an attribute callback, which MPI_Finalize must run. */
    return MPI_Finalize();
}
