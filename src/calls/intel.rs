//! What Intel MPI's Fortran library imports beyond [`hooks`](super::hooks), so that it runs on top of this one.
//!
//! The variables that it imports are in the flavor's `data.rs`, and its extensions in `table/experimental.api`.

#![allow(non_snake_case, reason = "the names are C's")]

use std::ffi::{c_char, c_int, c_void};
use std::mem;

use skein_engine::error;

use crate::flavor::*;
use crate::{codes, entry, rivals};

/// Notes the addresses of `mpif.h`'s special variables, which for Intel's library the loader has done already.
/// MPICH's library has its own function of this name, and may find ours first.
#[unsafe(no_mangle)]
extern "C" fn mpirinitf_() {
    if let Some(theirs) = rivals::other_definition(c"mpirinitf_") {
        // SAFETY: it is a Fortran subroutine without arguments.
        unsafe { mem::transmute::<*mut c_void, extern "C" fn()>(theirs)() }
    }
}

/// A user's function of `mpi_f08` takes just what one of C does.
#[unsafe(no_mangle)]
extern "C" fn MPII_Op_set_f08(_: MPI_Op) {}

/// The library's own errors, such as a lack of memory, are known by their class alone. More arguments follow.
#[unsafe(no_mangle)]
extern "C" fn MPIR_Err_create_code(_: c_int, _: c_int, _: *const c_char, _: c_int, class: c_int) -> c_int {
    class
}

/// Raises such an error. The library has no communicator to pass.
#[unsafe(no_mangle)]
extern "C-unwind" fn MPIR_Err_return_comm(_: *mut c_void, _: *const c_char, code: c_int) -> c_int {
    let class = codes::class(code).unwrap_or(MPI_ERR_OTHER);
    entry::finish("Intel MPI's Fortran library", Err(error!(Other, "a routine failed with error class {class}")), ())
}

#[unsafe(no_mangle)]
extern "C" fn impi_malloc(bytes: usize) -> *mut c_void {
    // SAFETY: it takes any size.
    unsafe { libc::malloc(bytes) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn impi_realloc(memory: *mut c_void, bytes: usize) -> *mut c_void {
    // SAFETY: the library passes what it got from these functions.
    unsafe { libc::realloc(memory, bytes) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn impi_free(memory: *mut c_void) {
    // SAFETY: as above.
    unsafe { libc::free(memory) }
}
