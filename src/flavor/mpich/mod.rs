//! MPICH's ABI (`libmpi.so.12`), as of MPICH 5.0.2. A handle is its code.

mod constants;
mod data;
mod errors;
mod extensions;
mod handles;
mod tool;

use std::ffi::c_int;

pub use constants::*;
pub use data::{pvar_all_handles, unweighted, weights_empty};
pub use errors::*;
pub use extensions::*;
pub use handles::*;
use skein_engine::base::handle::Kind;
pub use tool::*;

/// The version of the standard that the header states.
pub const STANDARD_VERSION: (c_int, c_int) = (5, 0);

/// What `MPI_Abi_get_version` gives: this is not the standard ABI.
pub const ABI_VERSION: (c_int, c_int) = (-1, -1);

/// Starts `MPI_Get_library_version`, where tools look for the ABI's vendor and version.
pub const LIBRARY_PREFIX: &str = "MPICH Version: 5.0.2 ABI, provided by ";

/// The size of every handle but `MPI_File`, which is a pointer.
pub type HandleWord = u32;

#[inline(always)]
pub fn code_of_handle(_: Kind, handle: usize) -> u32 {
    u32::try_from(handle).unwrap_or(u32::MAX)
}

#[inline(always)]
pub fn handle_of_code(_: Kind, code: u32) -> usize {
    code as usize
}

/// Whether an attribute's copy function is a marker for `MPI_DUP_FN`. Here that is a real function.
pub fn is_dup_marker(_function: usize) -> bool {
    false
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct MPI_Status {
    count_lo: u32,
    count_hi_and_cancelled: u32,
    pub MPI_SOURCE: c_int,
    pub MPI_TAG: c_int,
    pub MPI_ERROR: c_int,
}

impl MPI_Status {
    #[inline]
    pub fn bytes(&self) -> usize {
        (self.count_hi_and_cancelled as usize >> 1) << 32 | self.count_lo as usize
    }

    #[inline]
    pub fn cancelled(&self) -> bool {
        self.count_hi_and_cancelled & 1 != 0
    }

    #[inline]
    pub fn set_length(&mut self, bytes: usize, cancelled: bool) {
        self.count_lo = bytes as u32;
        self.count_hi_and_cancelled = ((bytes >> 32) << 1) as u32 | u32::from(cancelled);
    }
}
