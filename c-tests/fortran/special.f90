! The variables that MPI knows by their addresses, through `use mpi`. It also builds with other libraries' modules.
program special
    use checks
    use mpi
    implicit none
    integer, volatile :: far
    integer(MPI_ADDRESS_KIND) :: address(1)
    integer :: rank, code, total, placed, ring, requests(2), sources, destinations
    logical :: weighted

    call MPI_Init(code)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, code)
    total = rank + 1
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, code)
    call check(total == 3, 'MPI_IN_PLACE')

    far = 0
    MPI_STATUS_IGNORE = -5
    MPI_STATUSES_IGNORE = -5
    call MPI_Get_address(far, address(1), code)
    call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, placed, code)
    call MPI_Type_commit(placed, code)
    call MPI_Irecv(MPI_BOTTOM, 1, placed, 1 - rank, 0, MPI_COMM_WORLD, requests(1), code)
    call MPI_Isend(total, 1, MPI_INTEGER, 1 - rank, 0, MPI_COMM_WORLD, requests(2), code)
    call MPI_Wait(requests(2), MPI_STATUS_IGNORE, code)
    call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE, code)
    call check(far == 3, 'MPI_BOTTOM')
    call check(all(MPI_STATUS_IGNORE == -5) .and. all(MPI_STATUSES_IGNORE == -5), 'ignored statuses are not written')

    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [1 - rank], MPI_UNWEIGHTED, 1, [1 - rank], MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., ring, code)
    call MPI_Dist_graph_neighbors_count(ring, sources, destinations, weighted, code)
    call check(.not. weighted, 'MPI_UNWEIGHTED')
    if (rank == 0) print '(a, 4i3)', 'result:', total, far, sources, destinations
    call MPI_Finalize(code)
end program
