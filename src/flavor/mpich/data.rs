//! The data that MPICH's ABI exports. Executables may hold their own copies, so none of it carries live state.

use std::ffi::{c_char, c_int};
use std::{mem, ptr};

use super::MPI_Status;

/// Only its addresses matter: they are the values of the three markers below.
static MARKERS: [c_int; 3] = [0; 3];

/// The value of `MPI_UNWEIGHTED`.
pub fn unweighted() -> usize {
    ptr::from_ref(&MARKERS[0]).addr()
}

/// The value of `MPI_WEIGHTS_EMPTY`.
pub fn weights_empty() -> usize {
    ptr::from_ref(&MARKERS[1]).addr()
}

/// The value of `MPI_T_PVAR_ALL_HANDLES`.
pub fn pvar_all_handles() -> usize {
    ptr::from_ref(&MARKERS[2]).addr()
}

macro_rules! export {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(#[unsafe(no_mangle)] static mut $name: $type = $value;)*
    };
}

// SAFETY: a status is integers.
const BLANK: MPI_Status = unsafe { mem::zeroed() };

export! {
    MPI_UNWEIGHTED: &c_int = &MARKERS[0];
    MPI_WEIGHTS_EMPTY: &c_int = &MARKERS[1];
    MPI_T_PVAR_ALL_HANDLES: &c_int = &MARKERS[2];

    // MPICH's own `mpi_f08` module binds its constants to these.
    MPI_F08_STATUS_IGNORE: *mut MPI_Status = &raw mut MPIR_F08_MPI_STATUS_IGNORE_OBJ;
    MPI_F08_STATUSES_IGNORE: *mut MPI_Status = &raw mut MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
    MPIR_F08_MPI_STATUS_IGNORE_OBJ: MPI_Status = BLANK;
    MPIR_F08_MPI_STATUSES_IGNORE_OBJ: MPI_Status = BLANK;
    MPIR_F08_MPI_BOTTOM: c_int = 0;
    MPIR_F08_MPI_IN_PLACE: c_int = 0;
    MPIR_C_MPI_UNWEIGHTED: &c_int = &MARKERS[0];
    MPIR_C_MPI_WEIGHTS_EMPTY: &c_int = &MARKERS[1];
    MPIR_fortran_false: c_int = 0;
    MPIR_fortran_true: c_int = 1;
}

const STATUS_SIZE: usize = size_of::<MPI_Status>() / size_of::<c_int>();

export! {
    // The common blocks of MPICH's and Intel's `mpif.h`, which a program's own replace.
    mpipriv1_: [c_int; 2 + STATUS_SIZE] = [0; _];
    mpipriv2_: [c_int; STATUS_SIZE + 1] = [0; _];
    mpiprivc_: [c_char; 2] = [0; _];
    mpifcmb5_: c_int = 0;
    mpifcmb9_: c_int = 0;
    mpifcmba_: c_int = 0;

    // Intel's Fortran library expects these to be set. The others set them when they start.
    MPIR_F_MPI_BOTTOM: *mut c_int = (&raw mut mpipriv1_).cast();
    MPIR_F_MPI_IN_PLACE: *mut c_int = (&raw mut mpipriv1_).cast::<c_int>().wrapping_add(1);
    MPI_F_STATUS_IGNORE: *mut c_int = (&raw mut mpipriv1_).cast::<c_int>().wrapping_add(2);
    MPI_F_STATUSES_IGNORE: *mut c_int = (&raw mut mpipriv2_).cast();
    MPI_F_ERRCODES_IGNORE: *mut c_int = (&raw mut mpipriv2_).cast::<c_int>().wrapping_add(STATUS_SIZE);
    MPI_F_ARGVS_NULL: *mut c_char = (&raw mut mpiprivc_).cast();
    MPIR_F_MPI_UNWEIGHTED: *mut c_int = &raw mut mpifcmb5_;
    MPIR_F_MPI_WEIGHTS_EMPTY: *mut c_int = &raw mut mpifcmb9_;
    MPIR_F_MPI_BUFFER_AUTOMATIC: *mut c_int = &raw mut mpifcmba_;

    // Intel's compiler looks only at the lowest bit of a logical, and gfortran wants just 1.
    MPII_F_TRUE: c_int = 1;
    MPII_F_FALSE: c_int = 0;
}
