//! The process that cleans up after a launcher or agent that is killed.
//!
//! The kernel then ends the ranks' process groups, but not a descendant that has left its group. So every rank carries
//! the node's name in a variable, which descendants inherit, and the sweeper kills whoever has it. It has a session of
//! its own, so that a signal to the launcher's group spares it, and sleeps until a pipe from the launcher closes.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsRawFd;
use std::time::Duration;
use std::{env, fs};

use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, setsid};

/// Lists, with commas between them, the nodes from which a process descends: a rank may start a job of its own.
pub const VARIABLE: &str = "SKEIN__ANCESTORS";

/// The time between two searches. A process shows no variables while it is in `exec`.
const PAUSE: Duration = Duration::from_millis(20);

/// How many searches in a row must find nobody.
const CLEAN_SEARCHES: usize = 2;

/// Against a process that SIGKILL cannot end, such as one that waits for a dead file server.
const MOST_SEARCHES: usize = 250;

/// Dropping it ends the sweeper without a sweep.
pub struct Sweeper {
    pub pid: Pid,
    _pipe: PipeWriter,
}

/// The value of [`VARIABLE`] for a node's ranks.
pub fn mark(node: &str) -> OsString {
    let mut mark = OsString::from(format!("{node},"));
    mark.push(env::var_os(VARIABLE).unwrap_or_default());
    mark
}

impl Sweeper {
    /// Call it before any thread starts.
    pub fn start(node: &str) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        // SAFETY: this is the only thread, so the child may do anything.
        match unsafe { fork() }? {
            ForkResult::Parent { child } => Ok(Self { pid: child, _pipe: writer }),
            ForkResult::Child => {
                drop(writer);
                await_death(reader);
                sweep(node);
                // SAFETY: it ends the process at once, so nothing touches the descriptors that were closed.
                unsafe { libc::_exit(0) }
            }
        }
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        // It is a child that has not been reaped.
        let _ = kill(self.pid, Signal::SIGKILL).and_then(|()| waitpid(self.pid, None));
    }
}

fn await_death(mut pipe: PipeReader) {
    let _ = (setsid(), prctl::set_name(c"skein-sweeper"));
    for descriptor in numbers_in("/proc/self/fd").into_iter().filter(|number| *number != pipe.as_raw_fd()) {
        // SAFETY: this process never returns to the owners of these descriptors.
        unsafe { libc::close(descriptor) };
    }
    // Nothing is ever written, so this returns at the end of the pipe.
    let _ = pipe.read_exact(&mut [0]);
}

fn sweep(node: &str) {
    let mut clean = 0;
    for _ in 0..MOST_SEARCHES {
        let descendants = numbers_in("/proc").into_iter().filter(|pid| descends_from(*pid, node));
        let killed = descendants.filter(|pid| kill(Pid::from_raw(*pid), Signal::SIGKILL).is_ok()).count();
        clean = if killed == 0 { clean + 1 } else { 0 };
        if clean == CLEAN_SEARCHES {
            return;
        }
        std::thread::sleep(PAUSE);
    }
}

fn descends_from(pid: i32, node: &str) -> bool {
    let variables = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    let mut marks = variables.split(|byte| *byte == 0).filter_map(|it| it.strip_prefix(VARIABLE.as_bytes()));
    marks.any(|mark| mark.split(|byte| b"=,".contains(byte)).any(|name| name == node.as_bytes()))
}

fn numbers_in(folder: &str) -> Vec<i32> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect()
}
