! The two routines that only Fortran has.
interface MPI_Sizeof
    subroutine skein_sizeof(x, size, ierror) bind(C)
        type(*), intent(in) :: x(..)
        integer, intent(out) :: size
        integer, optional, intent(out) :: ierror
    end subroutine
end interface
interface MPI_F_sync_reg
    subroutine skein_sync_reg(buf) bind(C)
        type(*), asynchronous, target :: buf(..)
    end subroutine
end interface
