//! The types and constants of MPICH's `MPIX_` functions.

use std::ffi::{c_int, c_void};

use crate::flavor::MPI_Status;
use crate::flavor::types::*;

pub const MPIX_GPU_SUPPORT_CUDA: c_int = 0;
pub const MPIX_GPU_SUPPORT_ZE: c_int = 1;
pub const MPIX_GPU_SUPPORT_HIP: c_int = 2;
pub const MPIX_COMM_TYPE_NEIGHBORHOOD: c_int = 5;

pub type MPIX_Stream = c_int;
pub type MPIX_Grequest_class = c_int;
pub type MPIX_Async_thing = *mut c_void;
pub type MPIX_Async_poll_function = c_void;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct MPIX_Iov {
    pub iov_base: *mut c_void,
    pub iov_len: MPI_Aint,
}

pub type DestructorFn = unsafe extern "C-unwind" fn(*mut c_void);
pub type ErrhandlerWithStateFn<H> = unsafe extern "C-unwind" fn(H, c_int, *mut c_void);
pub type UserWithStateFn = unsafe extern "C-unwind" fn(*mut c_void, *mut c_void, MPI_Count, MPI_Datatype, *mut c_void);
pub type WaitFn = unsafe extern "C-unwind" fn(c_int, *mut *mut c_void, f64, *mut MPI_Status) -> c_int;

pub type MPIX_Destructor_function = Function<DestructorFn>;
pub type MPIX_User_function_x = Function<UserWithStateFn>;
pub type MPIX_Comm_errhandler_function_x = Function<ErrhandlerWithStateFn<MPI_Comm>>;
pub type MPIX_Win_errhandler_function_x = Function<ErrhandlerWithStateFn<MPI_Win>>;
pub type MPIX_File_errhandler_function_x = Function<ErrhandlerWithStateFn<MPI_File>>;
pub type MPIX_Session_errhandler_function_x = Function<ErrhandlerWithStateFn<MPI_Session>>;
pub type MPIX_Grequest_poll_function = Function<QueryFn>;
pub type MPIX_Grequest_wait_function = Function<WaitFn>;
