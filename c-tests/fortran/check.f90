! The assertion of the Fortran tests.
module checks
    implicit none
contains
    subroutine check(holds, what)
        logical, intent(in) :: holds
        character(*), intent(in) :: what
        if (.not. holds) error stop 'failed: ' // what
    end subroutine
end module
