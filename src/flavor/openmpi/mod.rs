//! Open MPI's ABI (`libmpi.so.40`), as of Open MPI 4.1 and 5.0.

mod addresses;
mod constants;
mod errors;
mod exports;
mod handles;
mod tool;

use std::ffi::c_int;

pub use addresses::{StandIn, code_of_handle, handle_of_code};
pub use constants::*;
pub use errors::*;
pub use handles::*;
pub use tool::*;

/// The version of the standard that the header states.
pub const STANDARD_VERSION: (c_int, c_int) = (3, 1);

/// What `MPI_Abi_get_version` gives: this is not the standard ABI.
pub const ABI_VERSION: (c_int, c_int) = (-1, -1);

/// Starts `MPI_Get_library_version`, where tools look for the ABI's vendor and version.
pub const LIBRARY_PREFIX: &str = "Open MPI v5.0.11 ABI, provided by ";

/// The resources that the `OMPI_COMM_TYPE` constants split by, from 1 on. Those above a socket all mean the node.
pub const SPLIT_RESOURCES: [&str; 11] =
    ["PU", "Core", "L1Cache", "L2Cache", "L3Cache", "Package", "NUMANode", "Machine", "Machine", "Machine", "Machine"];

pub type HandleWord = usize;

/// Whether an attribute's copy function is a marker for `MPI_DUP_FN`. Here that is a real function.
pub fn is_dup_marker(_function: usize) -> bool {
    false
}

/// The value of `MPI_UNWEIGHTED`.
pub fn unweighted() -> usize {
    2
}

/// The value of `MPI_WEIGHTS_EMPTY`.
pub fn weights_empty() -> usize {
    3
}

/// The value of `MPI_T_PVAR_ALL_HANDLES`.
pub fn pvar_all_handles() -> usize {
    usize::MAX
}

/// The length is bytes, not a word, because Fortran's statuses are aligned only as integers.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct MPI_Status {
    pub MPI_SOURCE: c_int,
    pub MPI_TAG: c_int,
    pub MPI_ERROR: c_int,
    cancelled: c_int,
    bytes: [u8; 8],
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
