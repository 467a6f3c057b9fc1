! Fault tolerance through mpi_f08. Rank 1 of three dies.
program survivors
    use checks
    use mpi_f08
    use mpi_f08_ext
    implicit none
    type(MPI_Comm) :: smaller
    type(MPI_Group) :: failed
    type(MPI_Request) :: request
    integer, asynchronous :: flag
    integer :: rank, count, code, class
    integer(MPI_ADDRESS_KIND) :: is_on
    logical :: holds

    call MPI_Init()
    call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPIX_FT, is_on, holds)
    call check(holds .and. is_on == 1, 'the attribute')
    if (rank == 1) call kill(getpid(), 9)
    call MPI_Barrier(MPI_COMM_WORLD, code)
    call MPI_Error_class(code, class)
    call check(class == MPIX_ERR_PROC_FAILED, 'the barrier fails')
    call MPIX_Comm_get_failed(MPI_COMM_WORLD, failed)
    call MPI_Group_size(failed, count)
    call check(count == 1, 'one has failed')
    call MPIX_Comm_ack_failed(MPI_COMM_WORLD, 3, count)
    call check(count == 1, 'one is acknowledged')

    flag = 12 + rank
    call MPIX_Comm_iagree(MPI_COMM_WORLD, flag, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE, code)
    call check(code == MPI_SUCCESS .and. flag == 12, 'the agreement')
    call MPIX_Comm_revoke(MPI_COMM_WORLD)
    call MPIX_Comm_is_revoked(MPI_COMM_WORLD, holds)
    call check(holds, 'it is revoked')
    call MPIX_Comm_ishrink(MPI_COMM_WORLD, smaller, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_Comm_size(smaller, count)
    call check(count == 2, 'two are left')
    call MPI_Finalize()
    print '(a)', 'survived'
end program
