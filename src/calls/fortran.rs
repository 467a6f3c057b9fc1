//! The private entry points through which our Fortran library does what the standard's cannot. Those that may fail are
//! told the call's name.

use std::ffi::{CStr, c_char, c_int, c_void};

use skein_engine::base::handle::{Id, Kind};

use super::language;
use crate::entry;
use crate::flavor::*;

/// # Safety
/// The name is a string literal.
unsafe fn named(call: *const c_char) -> &'static str {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(call) }.to_str().unwrap_or_default()
}

macro_rules! attributes {
    ($($handle:ident $get:ident $set:ident,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $get(call: *const c_char, object: $handle, keyval: c_int, value: *mut c_void, flag: *mut c_int, way: c_int) -> c_int {
            // SAFETY: the library passes a literal, and places for both results.
            unsafe { entry::finish(named(call), language::get_attribute(object, keyval, value, flag, way), object) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $set(call: *const c_char, object: $handle, keyval: c_int, word: *mut c_void, way: c_int) -> c_int {
            // SAFETY: the library passes a literal.
            entry::finish(unsafe { named(call) }, language::set_attribute(object, keyval, word, way), object)
        }
    )*};
}

attributes! {
    MPI_Comm skein_comm_get_attr skein_comm_set_attr,
    MPI_Datatype skein_type_get_attr skein_type_set_attr,
    MPI_Win skein_win_get_attr skein_win_set_attr,
}

/// Raises `MPI_ERR_BUFFER` for an array section, on the communicator, window or file whose Fortran handle is `owner`.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn skein_refuse_buffer(call: *const c_char, reason: *const c_char, owner: u32) -> c_int {
    // SAFETY: the library passes a literal and a string.
    let (call, reason) = unsafe { (named(call), CStr::from_ptr(reason)) };
    let refusal = Err(skein_engine::error!(Buffer, "{}", reason.to_string_lossy()));
    match Id(owner) {
        id if id.is(Kind::Win) => entry::finish(call, refusal, MPI_Win::from_code(owner)),
        id if id.is(Kind::File) => entry::finish(call, refusal, MPI_File::from_code(owner)),
        _ => entry::finish(call, refusal, MPI_Comm::from_code(owner)),
    }
}

/// The copy of an array section, and the Fortran library's functions for it.
#[repr(C)]
struct SectionCopy {
    copy: usize,
    fill: unsafe extern "C" fn(usize),
    write_back: unsafe extern "C" fn(usize),
    finish: unsafe extern "C" fn(usize),
}

impl skein_engine::progress::Escort for SectionCopy {
    fn starting(&self) {
        // SAFETY: the library gave the function for this copy, which lasts until `finish`.
        unsafe { (self.fill)(self.copy) }
    }

    fn completed(&self) {
        // SAFETY: as above.
        unsafe { (self.write_back)(self.copy) }
    }
}

impl Drop for SectionCopy {
    fn drop(&mut self) {
        // SAFETY: as above. It only moves and frees memory, so it may run inside the lane.
        unsafe { (self.finish)(self.copy) }
    }
}

/// Hands a copy to the request whose operation uses it.
#[unsafe(no_mangle)]
extern "C" fn skein_keep_copy(request: MPI_Request, copy: SectionCopy) {
    if let Some(request) = crate::args::request::decode(request) {
        request.escort(copy);
    }
}
