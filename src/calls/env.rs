//! Starting and ending, versions, and the clock.

use std::ffi::c_int;

use skein_engine::base::error::Result;
use skein_engine::base::leniency;
use skein_engine::construct::init::{self, ThreadLevel, World};
use skein_engine::{error, progress, runtime};

use crate::flavor::*;
use crate::{destructor, entry, rivals};

/// The version of the standard.
pub const VERSION: (c_int, c_int) = STANDARD_VERSION;

const THREAD_LEVELS: [(c_int, ThreadLevel); 4] = [
    (MPI_THREAD_SINGLE, ThreadLevel::Single),
    (MPI_THREAD_FUNNELED, ThreadLevel::Funneled),
    (MPI_THREAD_SERIALIZED, ThreadLevel::Serialized),
    (MPI_THREAD_MULTIPLE, ThreadLevel::Multiple),
];

pub fn thread_level(required: c_int) -> Result<ThreadLevel> {
    let level = THREAD_LEVELS.into_iter().find(|level| level.0 == required).map(|level| level.1);
    level.ok_or_else(|| error!(Arg, "required is {required}, which is none of the MPI_THREAD constants"))
}

/// Gives the level of thread support, which is the one asked for.
pub fn initialize(required: c_int) -> Result<c_int> {
    prepare()?;
    init::init(thread_level(required)?).and(Ok(required))
}

/// What both ways to start do first.
pub fn prepare() -> Result {
    entry::end_job_on_panic();
    if cfg!(flavor = "openmpi") {
        leniency::allow(|mistake| {
            let call = runtime::call::latest().map(|call| format!("{}: ", call.name)).unwrap_or_default();
            progress::check::finding(format_args!("{call}{mistake}"));
        });
    }
    rivals::check()
}

pub fn world() -> Result<&'static World> {
    init::world().ok_or_else(|| error!(Other, "MPI_Init has not been called"))
}

pub fn provided() -> Result<c_int> {
    Ok(THREAD_LEVELS[world()?.thread_level as usize].0)
}

/// `MPI_Abort` ends the whole job, whatever the communicator.
pub fn abort(code: c_int) {
    let message = format_args!("the program called MPI_Abort with error code {code}");
    skein_engine::diagnosis::fail("called MPI_Abort", message, code)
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

/// Destructors that are due may still call MPI. Those of objects that go during the call run after it.
pub fn finalize() -> Result {
    destructor::run_due();
    let mut settled = Ok(());
    let outcome = init::finalize_with(|world| {
        // The program's callbacks, which come before, may still have used files.
        settled = skein_engine::io::settle_open_files();
        skein_engine::tool::finalize(world);
    });
    destructor::run_due();
    outcome.and(settled)
}
