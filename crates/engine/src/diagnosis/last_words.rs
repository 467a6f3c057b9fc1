//! Where a rank was when it crashed, or failed in a call.
//!
//! The rank writes that into its record, a line of JSON for the event and one for each frame, without the heap. Our
//! launcher reads it after the rank's end, and lists the ranks with the same words once. Under another launcher the rank
//! prints it, and after a crash has `skein` do so.

use std::ffi::{CStr, CString, c_char};
use std::fmt::Display;
use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;
use std::{env, ptr};

use nix::sys::signal::{SigHandler, Signal, raise, signal};

use super::stack::{self, Stack};
use crate::runtime::call::{self, LastWords};
use crate::runtime::{self, Job};
use crate::sys::crash::{self, Cause, Witness};
use crate::sys::{threads, valgrind};

/// The file of `skein`, and the one variable that it needs.
static SPOKESMAN: OnceLock<[CString; 2]> = OnceLock::new();

/// Has an error that no call can return leave its place, and a crash too, unless the program or valgrind will tell it.
pub fn watch_for_failures() {
    runtime::report_fatal_errors_by(|error| fail("failed", error, 1));
    if !skein_settings::get().debugging.crash_handler || valgrind::is_running() {
        return;
    }
    if !call::has_reader()
        && let Some(file) = runtime::installed("skein")
        && let Ok(file) = CString::new(file.into_os_string().into_vec())
        && let Ok(path) = CString::new([b"PATH=".into(), env::var_os("PATH").unwrap_or_default().into_vec()].concat())
    {
        SPOKESMAN.get_or_init(|| [file, path]);
    }
    crash::watch(Witness { look: on_crash, tell: call_spokesman });
}

/// Says why this rank ends the job, and ends it. `event` goes between the rank and its place, as "called MPI_Abort".
pub fn fail(event: &str, message: impl Display, status: i32) -> ! {
    runtime::report(message);
    crash::look_before_end(|| leave(format_args!("{event}")), runtime::abort, status);
    if !call::has_reader() {
        // SAFETY: the default runs no code. The program's handler must not hear of the child that finds the lines.
        let _ = unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) };
        // SAFETY: the string is in a static, and ends within it.
        explain(unsafe { CStr::from_ptr(LastWords::own()) }.to_bytes()).into_iter().for_each(runtime::report);
    }
    // `skein debug` is to see the failure first. Any other tracer might let the signal through.
    if call::is_debugged() && threads::is_traced() {
        let _ = raise(Signal::SIGTRAP);
    }
    runtime::abort(status)
}

/// Reports something at once, with this thread's place on the lines after it.
pub fn report_here(message: impl Display) {
    let place = Stack::here().place().map(|place| format!("\n    {place}")).unwrap_or_default();
    runtime::report(format_args!("{message}{place}"));
}

/// Turns last words into the end of a sentence, such as "got SIGSEGV at halo.c:8 (fill)". It runs `addr2line`.
pub fn explain(words: &[u8]) -> Option<String> {
    let mut lines = words.split(|byte| *byte == b'\n');
    let event: String = serde_json::from_slice(lines.next()?).ok()?;
    let stack = Stack(lines.map_while(|line| serde_json::from_slice(line).ok()).collect());
    Some(format!("{} {}", super::text::printable(&event), stack.place()?))
}

fn leave(event: std::fmt::Arguments) {
    let Some(mut words) = LastWords::begin() else { return };
    // The writer never fails. What finds no room is lost, and the reader stops there.
    let _ = writeln!(words, "\"{event}\"");
    stack::walk(&mut |frame| drop((serde_json::to_writer(&mut words, &frame), writeln!(words))));
}

fn on_crash(signal: Signal, cause: Option<Cause>) {
    let cause = match cause {
        Some(Cause::NullPointer) => " from a null pointer",
        Some(Cause::StackOverflow) => " from a stack overflow (ulimit -s)",
        None => "",
    };
    leave(format_args!("got {signal}{cause}"));
}

fn call_spokesman() {
    let Some([file, path]) = SPOKESMAN.get() else { return };
    let mut rank = [0u8; 24];
    let _ = write!(&mut rank[..], "{}", Job::get().map_or(0, |job| job.rank));
    let arguments: [*const c_char; _] =
        [file.as_ptr(), c"last-words".as_ptr(), rank.as_ptr().cast(), LastWords::own(), ptr::null()];
    let (variables, mut child) = ([path.as_ptr(), ptr::null()], 0);
    // SAFETY: both lists are of strings and end in null. Without actions, glibc's posix_spawn does not use the heap.
    unsafe {
        let (arguments, variables) = (arguments.as_ptr().cast(), variables.as_ptr().cast());
        if libc::posix_spawn(&mut child, file.as_ptr(), ptr::null(), ptr::null(), arguments, variables) == 0 {
            libc::waitpid(child, ptr::null_mut(), 0);
        }
    }
}
