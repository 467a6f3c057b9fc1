! Fortran's own array assignment is the model: a transfer must do what assigning the packed elements does.
program sections
    use checks
    use mpi_f08
    implicit none
    type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
    integer :: rank, other, i

    call MPI_Init()
    call MPI_Comm_rank(world, rank)
    other = 1 - rank
    call check(MPI_SUBARRAYS_SUPPORTED, 'MPI_SUBARRAYS_SUPPORTED')
    call random_sections()
    call components()
    call collectives()
    call persistent()
    call freed_while_active()
    call finished_in_c()
    call windows()
    call files()
    call MPI_Finalize()

contains

    integer function pick(low, high)
        integer, intent(in) :: low, high
        real :: fraction
        call random_number(fraction)
        pick = min(high, low + int(fraction * (high - low + 1)))
    end function

    ! Any bounds, steps of either sign, a count that may end inside a column, and items that may span a gap.
    subroutine random_sections()
        integer, asynchronous :: from(6, 5, 4), to(6, 5, 4)
        integer :: wanted(6, 5, 4), a(3), b(3), s(3), round, axis, width, items, seed_size
        integer, allocatable :: sent(:), flat(:)
        type(MPI_Datatype) :: item
        type(MPI_Request) :: requests(2)
        type(MPI_Status) :: statuses(2)

        call random_seed(size=seed_size)
        call random_seed(put=[(i + rank, i = 1, seed_size)])
        from = reshape([(i, i = 1, size(from))], shape(from))
        do round = 1, 2000
            do axis = 1, 3
                a(axis) = pick(1, 2)
                b(axis) = size(from, axis) - pick(0, 1)
                s(axis) = max(1, pick(0, 3))
                if (pick(0, 4) == 0) then
                    i = a(axis); a(axis) = b(axis); b(axis) = i; s(axis) = -s(axis)
                end if
            end do
            sent = pack(from(a(1):b(1):s(1), a(2):b(2):s(2), a(3):b(3):s(3)), .true.)
            width = pick(1, 3)
            items = pick(0, size(sent) / width)
            flat = [sent(:items * width), (-1, i = items * width + 1, size(sent))]
            wanted = -1
            wanted(a(1):b(1):s(1), a(2):b(2):s(2), a(3):b(3):s(3)) = reshape(flat, (b - a) / s + 1)

            to = -1
            call MPI_Type_contiguous(width, MPI_INTEGER, item)
            call MPI_Type_commit(item)
            if (mod(round, 2) == 0) then
                call MPI_Irecv(to(a(1):b(1):s(1), a(2):b(2):s(2), a(3):b(3):s(3)), items, item, 0, 0, &
                               MPI_COMM_SELF, requests(1))
                call MPI_Isend(from(a(1):b(1):s(1), a(2):b(2):s(2), a(3):b(3):s(3)), items * width, MPI_INTEGER, 0, 0, &
                               MPI_COMM_SELF, requests(2))
                call MPI_Waitall(2, requests, statuses)
            else
                call MPI_Sendrecv(from(a(1):b(1):s(1), a(2):b(2):s(2), a(3):b(3):s(3)), items, item, 0, 0, &
                                  to(a(1):b(1):s(1), a(2):b(2):s(2), a(3):b(3):s(3)), items * width, MPI_INTEGER, 0, 0, &
                                  MPI_COMM_SELF, statuses(1))
            end if
            call MPI_Get_count(statuses(1), item, i)
            call check(all(to == wanted) .and. i == items, 'a random section')
            call MPI_Type_free(item)
        end do
    end subroutine

    ! One component of an array of structures, with large counts if the ABI has them, and through the profiling name.
    subroutine components()
        integer, parameter :: widest = merge(MPI_COUNT_KIND, MPI_INTEGER_KIND, MPI_VERSION >= 4)
        type point
            integer :: x, y
        end type
        type(point), asynchronous :: points(5)
        type(MPI_Request) :: request

        points = [(point(10 * rank + i, 0), i = 1, 5)]
        call PMPI_Irecv(points%y, 5_widest, MPI_INTEGER, other, 0, world, request)
        call MPI_Barrier(world)
        call MPI_Send(points%x, 5_widest, MPI_INTEGER, other, 0, world)
        call MPI_Wait(request, MPI_STATUS_IGNORE)
        call check(all(points%y == [(10 * other + i, i = 1, 5)]), 'a component')
    end subroutine

    subroutine collectives()
        integer, asynchronous :: grid(3, 4)
        type(MPI_Request) :: request
        logical :: done

        grid = rank + 1
        call MPI_Allreduce(MPI_IN_PLACE, grid(1, :), 4, MPI_INTEGER, MPI_SUM, world)
        call MPI_Allgather(grid(2, 1:3:2), 2, MPI_INTEGER, grid(3, :), 2, MPI_INTEGER, world)
        call check(all(grid(1, :) == 3) .and. all(grid(2, :) == rank + 1), 'a blocking reduction')
        call check(all(grid(3, :) == [1, 1, 2, 2]), 'a blocking gather')

        ! The last element of the row is beyond the count, so the program may use it meanwhile.
        if (rank == 1) call MPI_Recv(i, 0, MPI_INTEGER, 0, 0, world, MPI_STATUS_IGNORE)
        call MPI_Iallreduce(grid(2, :), grid(1, :), 3, MPI_INTEGER, MPI_PROD, world, request)
        if (rank == 0) call MPI_Send(i, 0, MPI_INTEGER, 1, 0, world)
        grid(1, 4) = 77
        done = .false.
        do while (.not. done)
            call MPI_Request_get_status(request, done, MPI_STATUS_IGNORE)
        end do
        call check(all(grid(1, :) == [2, 2, 2, 77]), 'a nonblocking reduction')
        grid(1, :) = 5
        call MPI_Wait(request, MPI_STATUS_IGNORE)
        call check(all(grid(1, :) == 5), 'a result is stored once')
    end subroutine

    subroutine persistent()
        integer, asynchronous :: grid(2, 3)
        type(MPI_Request) :: request
        integer :: round

        grid = 0
        call MPI_Allreduce_init(grid(1, :), grid(2, :), 3, MPI_INTEGER, MPI_SUM, world, MPI_INFO_NULL, request)
        do round = 1, 3
            grid(1, :) = [round, rank, 1]
            grid(2, :) = -1
            call MPI_Start(request)
            call MPI_Wait(request, MPI_STATUS_IGNORE)
            call check(all(grid(2, :) == [2 * round, 1, 2]), 'a persistent reduction')
        end do
        call MPI_Request_free(request)
    end subroutine

    ! A gap inside each pair makes the section a copy.
    subroutine freed_while_active()
        integer, asynchronous :: grid(2, 4)
        type(MPI_Request) :: request

        grid = 0
        call MPI_Irecv(grid(1, :), 2, MPI_2INTEGER, other, 1, world, request)
        call MPI_Request_free(request)
        call MPI_Barrier(world)
        call MPI_Ssend([1, 2, 3, 4], 2, MPI_2INTEGER, other, 1, world)
        call MPI_Barrier(world)
        call MPI_F_sync_reg(grid)
        call check(all(grid(1, :) == [1, 2, 3, 4]) .and. all(grid(2, :) == 0), 'a freed receive')
    end subroutine

    subroutine finished_in_c()
        interface
            subroutine start_in_c(request) bind(C)
                import
                type(MPI_Request) :: request
            end subroutine
            subroutine wait_in_c(request) bind(C)
                import
                type(MPI_Request) :: request
            end subroutine
        end interface
        integer, asynchronous :: grid(2, 3)
        type(MPI_Request) :: request

        grid = 0
        call MPI_Allreduce_init(grid(1, :), grid(2, :), 3, MPI_INTEGER, MPI_SUM, world, MPI_INFO_NULL, request)
        grid(1, :) = [5, rank, 1]
        call start_in_c(request)
        call wait_in_c(request)
        call check(all(grid(2, :) == [10, 1, 2]), 'a persistent reduction run from C')
        call MPI_Request_free(request)

        call MPI_Iallreduce(grid(2, :), grid(1, :), 3, MPI_INTEGER, MPI_SUM, world, request)
        call wait_in_c(request)
        call check(all(grid(1, :) == [20, 2, 4]), 'a reduction completed from C')
    end subroutine

    subroutine refused(code, words)
        integer, intent(in) :: code
        character(*), intent(in) :: words
        character(MPI_MAX_ERROR_STRING) :: text
        integer :: class, length
        call MPI_Error_class(code, class)
        call MPI_Error_string(code, text, length)
        call check(class == MPI_ERR_BUFFER .and. index(text, words) > 0, words // ', not ' // trim(text))
    end subroutine

    subroutine windows()
        integer, asynchronous :: exposed(4), grid(2, 4)
        type(MPI_Win) :: win
        integer :: code

        exposed = 100
        grid = reshape([(i, i = 1, 8)], [2, 4])
        call MPI_Win_create(exposed, 16_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, world, win)
        call MPI_Win_fence(0, win)
        call MPI_Accumulate(grid(1, :), 4, MPI_INTEGER, other, 0_MPI_ADDRESS_KIND, 4, MPI_INTEGER, MPI_SUM, win)
        call MPI_Win_fence(0, win)
        call MPI_Get(grid(2, 4:1:-1), 4, MPI_INTEGER, other, 0_MPI_ADDRESS_KIND, 4, MPI_INTEGER, win)
        call MPI_Win_fence(0, win)
        call check(all(grid(2, :) == [107, 105, 103, 101]), 'one-sided calls')

        call MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN)
        call MPI_Put(grid(1, :), 2, MPI_2INTEGER, other, 0_MPI_ADDRESS_KIND, 2, MPI_2INTEGER, win, code)
        call refused(code, 'MPI_Put: origin_addr is an array section with a gap after each 4 bytes')
        call MPI_Win_free(win)

        call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN)
        call MPI_Win_create(grid(1, :), 16_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, world, win, code)
        call refused(code, 'must be contiguous')
        call MPI_Send(grid(1, :), 5, MPI_INTEGER, other, 0, world, code)
        call refused(code, 'MPI_Send: buf is an array section of 16 bytes, which do not hold 5')
        call MPI_Comm_set_errhandler(world, MPI_ERRORS_ARE_FATAL)
    end subroutine

    subroutine files()
        integer, asynchronous :: grid(2, 4)
        type(MPI_File) :: file

        grid(1, :) = [(10 * rank + i, i = 1, 4)]
        grid(2, :) = 0
        call MPI_File_open(world, 'data  ', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file)
        call MPI_File_write_at_all(file, 16_MPI_OFFSET_KIND * rank, grid(1, :), 4, MPI_INTEGER, MPI_STATUS_IGNORE)
        call MPI_File_sync(file)
        call MPI_Barrier(world)
        call MPI_File_read_at_all_begin(file, 16_MPI_OFFSET_KIND * other, grid(2, :), 2, MPI_2INTEGER)
        call MPI_File_read_at_all_end(file, grid(2, :), MPI_STATUS_IGNORE)
        call check(all(grid(2, :) == [(10 * other + i, i = 1, 4)]), 'a split collective')
        call MPI_File_close(file)
    end subroutine
end program
