//! Starting and ending, versions, and the clock.

use std::ffi::c_int;

use skein_engine::base::error::Result;
use skein_engine::{error, runtime};

use crate::flavor::*;

/// The version of the standard.
pub const VERSION: (c_int, c_int) = (5, 0);

pub fn finalized() -> bool {
    false
}

/// `MPI_Abort` ends the whole job, whatever the communicator.
pub fn abort(code: c_int) {
    runtime::report(format_args!("the program called MPI_Abort with error code {code}"));
    runtime::abort(code)
}

pub fn library_version() -> String {
    format!("{LIBRARY_PREFIX}Skein MPI {}\n", env!("CARGO_PKG_VERSION"))
}

/// Seconds on a clock that never steps, and that all ranks of a machine share.
#[inline]
pub fn time() -> f64 {
    seconds(libc::clock_gettime)
}

pub fn tick() -> f64 {
    seconds(libc::clock_getres)
}

#[inline]
fn seconds(read: unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> c_int) -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: both functions write only the `timespec`, and this clock always exists.
    unsafe { read(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// Checks a level of thread support. Each is provided as asked for, since the library is always thread-safe.
pub fn thread_level(required: c_int) -> Result<c_int> {
    match required {
        MPI_THREAD_SINGLE | MPI_THREAD_FUNNELED | MPI_THREAD_SERIALIZED | MPI_THREAD_MULTIPLE => Ok(required),
        _ => Err(error!(Arg, "required is {required}, which is none of the MPI_THREAD constants")),
    }
}
