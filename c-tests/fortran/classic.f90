! What the shells convert by more than a cast, through mpif.h alone, so that it also builds with Open MPI's header.
program classic
    use checks
    implicit none
    include 'mpif.h'
    integer, parameter :: many = 100
    integer :: rank, code, i

    call MPI_Init(code)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, code)
    call requests()
    call collectives()
    call strings()
    call attributes()
    call handlers()
    if (rank == 0) print '(a)', 'result: every check holds'
    call MPI_Finalize(code)

contains

    subroutine requests()
        integer :: pending(many), indices(many), status(MPI_STATUS_SIZE), statuses(MPI_STATUS_SIZE, many), found
        integer, volatile :: values(many)

        do i = 1, many
            call MPI_Irecv(values(i), 1, MPI_INTEGER, MPI_ANY_SOURCE, i, MPI_COMM_SELF, pending(i), code)
        end do
        call MPI_Send(70, 1, MPI_INTEGER, 0, 7, MPI_COMM_SELF, code)
        call MPI_Waitany(many, pending, found, status, code)
        call check(found == 7 .and. status(MPI_TAG) == 7 .and. pending(7) == MPI_REQUEST_NULL, 'MPI_Waitany')
        call MPI_Send(90, 1, MPI_INTEGER, 0, 9, MPI_COMM_SELF, code)
        call MPI_Waitsome(many, pending, found, indices, statuses, code)
        call check(found == 1 .and. indices(1) == 9 .and. statuses(MPI_TAG, 1) == 9, 'MPI_Waitsome')
        do i = 1, many
            if (i /= 7 .and. i /= 9) call MPI_Send(10 * i, 1, MPI_INTEGER, 0, i, MPI_COMM_SELF, code)
        end do
        call MPI_Waitall(many, pending, MPI_STATUSES_IGNORE, code)
        call check(all(values == [(10 * i, i = 1, many)]) .and. all(pending == MPI_REQUEST_NULL), 'MPI_Waitall')
        call MPI_Waitany(many, pending, found, status, code)
        call check(found == MPI_UNDEFINED, 'no active request')
    end subroutine

    subroutine collectives()
        integer :: values(2), got(2), op, ring
        external :: append

        values = rank + 1
        call MPI_Op_create(append, .false., op, code)
        call MPI_Allreduce(MPI_IN_PLACE, values, 2, MPI_INTEGER, op, MPI_COMM_WORLD, code)
        call MPI_Op_free(op, code)
        call check(all(values == 12) .and. op == MPI_OP_NULL, 'an operation in Fortran')

        values = [rank, rank + 10]
        call MPI_Alltoallw(values, [1, 1], [0, 4], [MPI_INTEGER, MPI_INTEGER], got, [1, 1], [0, 4], &
                           [MPI_INTEGER, MPI_INTEGER], MPI_COMM_WORLD, code)
        call check(all(got == [0, 1] + 10 * rank), 'MPI_Alltoallw')
        call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [1 - rank], MPI_UNWEIGHTED, 1, [1 - rank], &
                                            MPI_UNWEIGHTED, MPI_INFO_NULL, .false., ring, code)
        call MPI_Neighbor_alltoallw(values, [1], [4_MPI_ADDRESS_KIND], [MPI_INTEGER], got, [1], [0_MPI_ADDRESS_KIND], &
                                    [MPI_INTEGER], ring, code)
        call check(got(1) == 11 - rank, 'MPI_Neighbor_alltoallw')
        call MPI_Type_commit(MPI_INTEGER, code)
    end subroutine

    subroutine strings()
        character(8) :: text
        integer :: info, length
        logical :: found

        call MPI_Info_create(info, code)
        call MPI_Info_set(info, '  key ', ' a value  ', code)
        text = 'xxxxxxxx'
        call MPI_Info_get(info, 'key', 8, text, found, code)
        call check(found .and. text == 'a value', 'MPI_Info_get')
        call MPI_Info_get(info, 'other', 8, text, found, code)
        call check(.not. found .and. text == 'a value', 'a missing key')
        call MPI_Comm_set_name(MPI_COMM_SELF, ' me  ', code)
        call MPI_Comm_get_name(MPI_COMM_SELF, text, length, code)
        call check(text == ' me' .and. length == 3, 'a name')
    end subroutine

    subroutine attributes()
        integer(MPI_ADDRESS_KIND), parameter :: big = 2_MPI_ADDRESS_KIND**40
        integer(MPI_ADDRESS_KIND) :: value
        integer :: keyval, copy
        logical :: found
        external :: add_state

        call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, found, code)
        call check(found .and. value >= 32767 .and. value <= huge(0), 'MPI_TAG_UB')
        call MPI_Comm_create_keyval(add_state, MPI_COMM_NULL_DELETE_FN, keyval, big, code)
        call MPI_Comm_set_attr(MPI_COMM_SELF, keyval, big + 1, code)
        call MPI_Comm_dup(MPI_COMM_SELF, copy, code)
        call MPI_Comm_get_attr(copy, keyval, value, found, code)
        call check(found .and. value == 2 * big + 1, 'a copied attribute')
    end subroutine

    subroutine handlers()
        integer :: handler, seen_object, seen_class
        common /seen/ seen_object, seen_class
        external :: note

        call MPI_Comm_create_errhandler(note, handler, code)
        call MPI_Comm_set_errhandler(MPI_COMM_SELF, handler, code)
        call MPI_Send(0, 1, MPI_INTEGER, 5, 0, MPI_COMM_SELF, code)
        call check(code /= MPI_SUCCESS .and. seen_object == MPI_COMM_SELF .and. seen_class == MPI_ERR_RANK, 'a handler')
    end subroutine
end program

subroutine append(left, right, length, datatype)
    use checks
    implicit none
    include 'mpif.h'
    integer :: length, left(length), right(length), datatype
    call check(datatype == MPI_INTEGER, 'the datatype of an operation')
    right = 10 * left + right
end subroutine

subroutine add_state(comm, keyval, state, value, copy, flag, code)
    implicit none
    include 'mpif.h'
    integer :: comm, keyval, code
    integer(MPI_ADDRESS_KIND) :: state, value, copy
    logical :: flag
    copy = value + state
    flag = comm == MPI_COMM_SELF
    code = MPI_SUCCESS
end subroutine

subroutine note(object, code)
    implicit none
    integer :: object, code, seen_object, seen_class, ignored
    common /seen/ seen_object, seen_class
    seen_object = object
    call MPI_Error_class(code, seen_class, ignored)
end subroutine
