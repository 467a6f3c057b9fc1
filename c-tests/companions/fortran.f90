! Attributes and generalized requests through MPICH's own Fortran library. Run by mpich.sh.
module callbacks
  use mpi
  implicit none
  integer(kind=MPI_ADDRESS_KIND) :: deleted = 0
  integer :: frees = 0
contains
  subroutine copy(comm, keyval, state, old, new, flag, ierror)
    integer :: comm, keyval, ierror
    integer(kind=MPI_ADDRESS_KIND) :: state, old, new
    logical :: flag
    new = old + state
    flag = .true.
    ierror = MPI_SUCCESS
  end subroutine

  subroutine delete(comm, keyval, value, state, ierror)
    integer :: comm, keyval, ierror
    integer(kind=MPI_ADDRESS_KIND) :: value, state
    deleted = value
    ierror = MPI_SUCCESS
  end subroutine

  subroutine query(state, status, ierror)
    integer(kind=MPI_ADDRESS_KIND) :: state
    integer :: status(MPI_STATUS_SIZE), ierror
    status(MPI_TAG) = int(state)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine release(state, ierror)
    integer(kind=MPI_ADDRESS_KIND) :: state
    integer :: ierror
    frees = frees + 1
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel(state, complete, ierror)
    integer(kind=MPI_ADDRESS_KIND) :: state
    logical :: complete
    integer :: ierror
    ierror = merge(MPI_ERR_OTHER, MPI_SUCCESS, complete)
  end subroutine
end module

program main
  use callbacks
  implicit none
  integer(kind=MPI_ADDRESS_KIND), parameter :: large = 2_MPI_ADDRESS_KIND**40
  integer(kind=MPI_ADDRESS_KIND) :: value, state = 5
  integer :: ierror, keyval, comm, request, total, length, status(MPI_STATUS_SIZE)
  character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
  logical :: flag

  call MPI_Init(ierror)
  call MPI_Get_library_version(version, length, ierror)
  if (index(version, 'Skein') == 0) error stop 'another library was loaded'

  call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, flag, ierror)
  if (.not. flag .or. value /= huge(0)) error stop 'predefined attribute'
  call MPI_Comm_create_keyval(copy, delete, keyval, state, ierror)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, large, ierror)
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, ierror)
  call MPI_Comm_get_attr(comm, keyval, value, flag, ierror)
  call MPI_Comm_free(comm, ierror)
  if (.not. flag .or. value /= large + state .or. deleted /= value) error stop 'attribute callbacks'

  call MPI_Grequest_start(query, release, cancel, state, request, ierror)
  call MPI_Cancel(request, ierror)
  call MPI_Grequest_complete(request, ierror)
  call MPI_Wait(request, status, ierror)
  if (status(MPI_TAG) /= state .or. frees /= 1) error stop 'generalized request'

  total = 1
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror)
  if (total /= 2) error stop 'reduction in place'
  call MPI_Finalize(ierror)
end program
