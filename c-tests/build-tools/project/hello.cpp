// All ranks meet, and rank 0 prints how many they are and the library's version.
#include <iostream>
#include <mpi.h>

int main()
{
    int one = 1, ranks, rank, length;
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&one, &ranks, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Get_library_version(version, &length);
    if (rank == 0)
        std::cout << ranks << " ranks on " << version << '\n';
    return MPI_Finalize();
}
