! What mpi_f08 converts by more than a cast. It asks nothing beyond MPI 3, so it also builds with Open MPI's module.
module modern_callbacks
    use, intrinsic :: iso_c_binding, only: c_f_pointer, c_ptr
    use checks
    use mpi_f08
    implicit none
    type(MPI_Comm) :: seen_comm
    integer :: seen_class

contains

    subroutine append(invec, inoutvec, length, datatype)
        type(c_ptr), value :: invec, inoutvec
        integer :: length
        type(MPI_Datatype) :: datatype
        integer, pointer :: left(:), right(:)
        call c_f_pointer(invec, left, [length])
        call c_f_pointer(inoutvec, right, [length])
        call check(datatype == MPI_INTEGER, 'the datatype of an operation')
        right = 10 * left + right
    end subroutine

    subroutine note(comm, code)
        type(MPI_Comm) :: comm
        integer :: code
        seen_comm = comm
        call MPI_Error_class(code, seen_class)
    end subroutine
end module

program modern
    use modern_callbacks
    implicit none
    type(MPI_Comm) :: world
    integer :: rank, other, i

    call MPI_Init()
    world = MPI_COMM_WORLD
    call MPI_Comm_rank(world, rank)
    other = 1 - rank
    call messages()
    call collectives()
    call strings()
    call objects()
    call memory()
    call MPI_Finalize()

contains

    subroutine messages()
        double precision, asynchronous :: sent(3, 2), got(3, 2)
        type(MPI_Request) :: requests(2)
        type(MPI_Status) :: status
        integer :: which
        logical :: done

        sent = reshape([(rank + i / 4d0, i = 1, 6)], shape(sent))
        call MPI_Irecv(got, 6, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, MPI_ANY_TAG, world, requests(2))
        requests(1) = MPI_REQUEST_NULL
        call MPI_Send(sent, 6, MPI_DOUBLE_PRECISION, other, 7, world)
        call MPI_Waitany(2, requests, which, status)
        call MPI_Get_count(status, MPI_DOUBLE_PRECISION, i)
        call check(status%MPI_SOURCE == other .and. status%MPI_TAG == 7 .and. i == 6, 'a status')
        call MPI_Testall(2, requests, done, MPI_STATUSES_IGNORE)
        call check(done .and. requests(2) == MPI_REQUEST_NULL, 'MPI_Testall')

        ! A blocking call takes a section with any compiler.
        MPI_STATUS_IGNORE%MPI_TAG = -5
        call MPI_Sendrecv(sent(2, :), 2, MPI_DOUBLE_PRECISION, other, 0, got(3, :), 2, MPI_DOUBLE_PRECISION, other, 0, &
                          world, MPI_STATUS_IGNORE)
        call check(all(nint(4 * (got(3, :) - other)) == [2, 5]), 'a row')
        call check(MPI_STATUS_IGNORE%MPI_TAG == -5, 'an ignored status is not written')
        if (rank == 0) print '(a, 6f6.2)', 'result: received', got
    end subroutine

    subroutine collectives()
        type(MPI_Op) :: op
        type(MPI_Comm) :: ring
        integer :: total, extents(1), place(1)
        logical :: wraps(1)

        total = rank + 1
        call MPI_Op_create(append, .false., op)
        call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, op, world)
        call MPI_Op_free(op)
        call check(total == 12 .and. op == MPI_OP_NULL, 'an operation in Fortran')
        call MPI_Cart_create(world, 1, [2], [.true.], .false., ring)
        call MPI_Cart_get(ring, 1, extents, wraps, place)
        call check(wraps(1) .and. place(1) == rank .and. ring /= world, 'a Cartesian communicator')
        if (rank == 0) print '(a, i3)', 'result: reduced', total
    end subroutine

    subroutine strings()
        character(MPI_MAX_OBJECT_NAME) :: text
        type(MPI_Info) :: info
        logical :: found

        call MPI_Info_create(info)
        call MPI_Info_set(info, ' key ', ' a value  ')
        call MPI_Info_get(info, 'key', len(text), text, found)
        call check(found .and. text == 'a value', 'MPI_Info_get')
        call MPI_Comm_set_name(MPI_COMM_SELF, 'me  ')
        call MPI_Comm_get_name(MPI_COMM_SELF, text, i)
        call check(text == 'me' .and. i == 2, 'a name')
    end subroutine

    subroutine objects()
        integer(MPI_ADDRESS_KIND) :: value
        type(MPI_Errhandler) :: handler
        type(MPI_Comm) :: copy
        integer :: keyval, code
        logical :: found

        call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, keyval, 0_MPI_ADDRESS_KIND)
        call MPI_Comm_set_attr(world, keyval, 2_MPI_ADDRESS_KIND**40)
        call MPI_Comm_dup(world, copy)
        call MPI_Comm_get_attr(copy, keyval, value, found)
        call check(found .and. value == 2_MPI_ADDRESS_KIND**40, 'a copied attribute')

        call MPI_Comm_create_errhandler(note, handler)
        call MPI_Comm_set_errhandler(copy, handler)
        call MPI_Send(i, 1, MPI_INTEGER, 5, 0, copy, code)
        call check(code /= MPI_SUCCESS .and. seen_comm == copy .and. seen_class == MPI_ERR_RANK, 'a handler')
    end subroutine

    subroutine memory()
        integer, target, save :: attached(100)
        integer, pointer :: exposed
        complex(kind(1d0)) :: cube(2, 2, 2)
        type(c_ptr) :: address
        type(MPI_Win) :: win

        call MPI_Sizeof(cube, i)
        call check(i == 16, 'MPI_Sizeof')
        call MPI_Buffer_attach(attached, 400)
        call MPI_Buffer_detach(address, i)
        call c_f_pointer(address, exposed)
        call check(associated(exposed, attached(1)) .and. i == 400, 'a detached buffer')

        call MPI_Win_allocate(4_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, world, address, win)
        call c_f_pointer(address, exposed)
        call MPI_Win_fence(0, win)
        call MPI_Put(rank, 1, MPI_INTEGER, other, 0_MPI_ADDRESS_KIND, 1, MPI_INTEGER, win)
        call MPI_Win_fence(0, win)
        call MPI_F_sync_reg(exposed)
        call check(exposed == other, 'MPI_Put')
        if (rank == 0) print '(a, i2)', 'result: exposed', exposed
        call MPI_Win_free(win)
    end subroutine
end program
