//! Messages to the person who runs the job, and ending the job.

use std::fmt::Display;
use std::io::{self, Write};
use std::ptr;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::{Job, host_name};
use crate::base::error::Error;

static FATAL_REPORTER: OnceLock<fn(&Error)> = OnceLock::new();
static BEFORE_ABORT: OnceLock<fn()> = OnceLock::new();

/// Prints one line on the standard error, saying who speaks.
pub fn report(message: impl Display) {
    let speaker = Job::get().map(|job| format!("rank {} on {}: ", job.rank, host_name())).unwrap_or_default();
    // One write keeps the line whole. If it fails, there is nobody to tell.
    let _ = io::stderr().write_all(format!("skein: {speaker}{message}\n").as_bytes());
}

/// Has [`abort`] call `last_words` first, in whichever thread. They may not use the lane.
pub fn before_abort(last_words: fn()) {
    BEFORE_ABORT.get_or_init(|| last_words);
}

/// Ends the whole job with `status`, running no exit handlers.
pub fn abort(status: i32) -> ! {
    BEFORE_ABORT.get().inspect(|last_words| last_words());
    // SAFETY: a null stream means all of them.
    unsafe { libc::fflush(ptr::null_mut()) };
    if let Some(client) = Job::get().and_then(Job::client) {
        await_output_taken();
        client.abort(status);
    }
    // SAFETY: it may be called at any time.
    unsafe { libc::_exit(status) }
}

/// Waits a little for the launcher to empty our pipes. Hydra drops what it has not read when it hears of an abort.
fn await_output_taken() {
    const PATIENCE: Duration = Duration::from_millis(200);
    let has_unread = |descriptor| {
        let mut bytes: libc::c_int = 0;
        // SAFETY: the request writes one `int`.
        unsafe { libc::ioctl(descriptor, libc::FIONREAD, &mut bytes) == 0 && bytes > 0 }
    };
    let start = Instant::now();
    while [libc::STDOUT_FILENO, libc::STDERR_FILENO].into_iter().any(has_unread) && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Has [`fatal`] leave its message to `reporter`.
pub fn report_fatal_errors_by(reporter: fn(&Error)) {
    FATAL_REPORTER.get_or_init(|| reporter);
}

/// Ends the job for an error that no call can return.
#[cold]
pub fn fatal(error: &Error) -> ! {
    FATAL_REPORTER.get().map_or_else(|| report(error), |reporter| reporter(error));
    abort(1)
}

/// Ends this process, and so the job, for want of memory. It allocates nothing.
#[cold]
pub fn out_of_memory(bytes: usize) -> ! {
    let mut line = io::Cursor::new([0; 256]);
    let _ = write!(line, "skein: ");
    if let Some(job) = Job::get() {
        let _ = write!(line, "rank {}: ", job.rank);
    }
    let _ = write!(line, "out of memory: cannot allocate {bytes} bytes");
    if let Some(limit) = crate::sys::mapping::limit() {
        let _ = write!(line, " under the address space limit of {limit} bytes (ulimit -v)");
    }
    let _ = writeln!(line, " (MPI_ERR_NO_MEM)");
    // SAFETY: the line is that long, a null stream means all of them, and a process may exit at any time.
    unsafe {
        libc::write(libc::STDERR_FILENO, line.get_ref().as_ptr().cast(), line.position() as usize);
        libc::fflush(ptr::null_mut());
        await_output_taken();
        libc::_exit(1)
    }
}
