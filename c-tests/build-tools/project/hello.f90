! All ranks meet, and rank 0 prints how many they are and the library's version.
program hello
    use mpi_f08
    implicit none
    integer :: ranks, rank, length
    character(MPI_MAX_LIBRARY_VERSION_STRING) :: version
    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Allreduce(1, ranks, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    call MPI_Get_library_version(version, length)
    if (rank == 0) print '(i0, 2a)', ranks, ' ranks on ', version(:length)
    call MPI_Finalize()
end program
