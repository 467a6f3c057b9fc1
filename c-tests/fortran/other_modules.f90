! The modules and the header that programs written for Open MPI name beside mpi and mpi_f08.
program other_modules
    use mpi_f08
    use mpi_f08_ext
    use checks
    implicit none

    call MPI_Init()
    call check(is_world(MPI_COMM_WORLD), "mpi_f08_types has the handles of mpi_f08")
    call check(classic_answer() == MPIX_CUDA_AWARE_SUPPORT, "mpi_ext agrees with mpi_f08_ext")
    call check(header_answer() == MPIX_CUDA_AWARE_SUPPORT, "mpif-ext.h agrees with mpi_f08_ext")
    call MPI_Finalize()

contains

    logical function is_world(comm)
        use mpi_f08_types, only: MPI_Comm, world => MPI_COMM_WORLD, operator(==)
        type(MPI_Comm), intent(in) :: comm
        is_world = comm == world
    end function

    integer function classic_answer()
        use mpi
        use mpi_ext
        classic_answer = MPIX_CUDA_AWARE_SUPPORT
    end function

    integer function header_answer()
        include 'mpif-ext.h'
        header_answer = MPIX_CUDA_AWARE_SUPPORT
    end function
end program
