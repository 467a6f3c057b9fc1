//! The standard ABI of MPI 5.0 §20 (`libmpi_abi.so.1`). A handle is its code in a pointer.

mod constants;
mod errors;
mod handles;
mod tool;

use std::ffi::c_int;

pub use constants::*;
pub use errors::*;
pub use handles::*;
use skein_engine::base::handle::Kind;
pub use tool::*;

/// The version of the standard that the header states.
pub const STANDARD_VERSION: (c_int, c_int) = (5, 0);

/// What `MPI_Abi_get_version` gives.
pub const ABI_VERSION: (c_int, c_int) = (1, 0);

/// Starts `MPI_Get_library_version`.
pub const LIBRARY_PREFIX: &str = "";

pub type HandleWord = usize;

#[inline(always)]
pub fn code_of_handle(_: Kind, handle: usize) -> u32 {
    u32::try_from(handle).unwrap_or(u32::MAX)
}

#[inline(always)]
pub fn handle_of_code(_: Kind, code: u32) -> usize {
    code as usize
}

/// Whether an attribute's copy function is the marker that stands for `MPI_DUP_FN`.
pub fn is_dup_marker(function: usize) -> bool {
    function == 1
}

/// The value of `MPI_UNWEIGHTED`.
pub fn unweighted() -> usize {
    10
}

/// The value of `MPI_WEIGHTS_EMPTY`.
pub fn weights_empty() -> usize {
    11
}

/// The value of `MPI_T_PVAR_ALL_HANDLES`.
pub fn pvar_all_handles() -> usize {
    1
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct MPI_Status {
    pub MPI_SOURCE: c_int,
    pub MPI_TAG: c_int,
    pub MPI_ERROR: c_int,
    cancelled: c_int,
    bytes: [u8; 8],
    spare: [c_int; 2],
}

impl MPI_Status {
    #[inline]
    pub fn bytes(&self) -> usize {
        usize::from_ne_bytes(self.bytes)
    }

    #[inline]
    pub fn cancelled(&self) -> bool {
        self.cancelled != 0
    }

    #[inline]
    pub fn set_length(&mut self, bytes: usize, cancelled: bool) {
        self.bytes = bytes.to_ne_bytes();
        self.cancelled = cancelled.into();
    }
}
