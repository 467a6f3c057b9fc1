! Each binding makes the same calls, with arguments that the shells convert by calls of their own.
subroutine with_header()
    implicit none
    include 'mpif.h'
    integer :: sum, code
    sum = 1
    call MPI_Allreduce(MPI_IN_PLACE, sum, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, code)
    call PMPI_Barrier(MPI_COMM_WORLD, code)
end subroutine

subroutine with_module()
    use mpi
    implicit none
    integer :: sum, code
    sum = 1
    call MPI_Allreduce(MPI_IN_PLACE, sum, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, code)
    call PMPI_Barrier(MPI_COMM_WORLD, code)
end subroutine

program profiled
    use mpi_f08
    implicit none
    integer, asynchronous :: grid(2, 3)
    type(MPI_Request) :: request
    type(MPI_Info) :: info

    grid = 1
    call MPI_Init()
    call with_header()
    call with_module()
    call MPI_Allreduce(grid(1, :), grid(2, :), 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    call PMPI_Barrier(MPI_COMM_WORLD)
    call MPI_Irecv(grid(1, :), 3, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request)
    call MPI_Send(grid(2, :), 3_MPI_COUNT_KIND, MPI_INTEGER, 0, 0, MPI_COMM_SELF)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_Info_create(info)
    call MPI_Info_set(info, 'key', 'value')
    call MPI_Finalize()
end program
