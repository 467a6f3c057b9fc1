//! What could wake a sleeping rank besides the other ranks of its job.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::sys::threads::{self, Activity, Thread};
use crate::transport::{Address, Peer, peer};

/// The signals by which timers, children and other programs tell a process to get on with something. Many runtimes
/// handle SIGINT, SIGTERM and the faults, but only in order to end.
const PROMPTS: [Signal; 7] = {
    use Signal::*;
    [SIGALRM, SIGVTALRM, SIGPROF, SIGUSR1, SIGUSR2, SIGCHLD, SIGIO]
};

/// Our threads that wake often, and whose work all shows in the counts of the network.
const POLLERS: [&str; 2] = ["skein-network", "skein-library"];

static HAS_OPENED_PORT: AtomicBool = AtomicBool::new(false);

/// Says that other jobs may come to know this process.
pub fn note_open_port() {
    HAS_OPENED_PORT.store(true, Relaxed);
}

static OFFLOADS: AtomicUsize = AtomicUsize::new(0);

/// Held while the network card runs an operation by itself, with messages that nobody counts.
pub struct Offload(());

impl Offload {
    pub fn begin() -> Self {
        OFFLOADS.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Offload {
    fn drop(&mut self) {
        OFFLOADS.fetch_sub(1, Relaxed);
    }
}

/// The surroundings of a process in which no thread works.
#[derive(Default, PartialEq)]
pub(super) struct Doubts {
    /// Each is the end of "rank 3 ...". With none, only another rank can wake this one.
    pub reasons: Vec<String>,
    /// A thread waits for input or a time, as it would in a healthy program.
    pub expects_event: bool,
    /// The id of each of the program's other threads, and the CPU time that it has used.
    threads: Vec<(i32, u64)>,
}

impl Doubts {
    /// `sleepers` are the threads that wait in MPI. `None` means that something is at work, here or in another job.
    pub fn survey(sleepers: &[i32]) -> Option<Self> {
        let outsiders = peer::outsiders();
        if outsiders.iter().any(may_be_alive) {
            return None;
        }
        let mut doubts = Self::default();
        doubts.survey_threads(sleepers)?;
        let prompt = PROMPTS.into_iter().find(|&signal| threads::handles(signal as i32)).map(Signal::as_str);
        let real_time = || (libc::SIGRTMIN()..=libc::SIGRTMAX()).any(threads::handles).then_some("a real-time signal");
        let prompt = prompt.or_else(real_time);
        let reasons = [
            (threads::is_traced(), "runs under a debugger".into()),
            (threads::has_timer(), "has a timer".into()),
            (prompt.is_some(), format!("handles {}", prompt.unwrap_or_default())),
            (OFFLOADS.load(Relaxed) > 0, "has left a barrier to the network card".into()),
            (HAS_OPENED_PORT.load(Relaxed), "has opened a port".into()),
            (!outsiders.is_empty(), "knows processes of another job, which seem to have ended".into()),
        ];
        doubts.reasons.extend(reasons.into_iter().filter_map(|(holds, reason)| holds.then_some(reason)));
        Some(doubts)
    }

    fn survey_threads(&mut self, sleepers: &[i32]) -> Option<()> {
        let Ok(ids) = Thread::ids() else {
            self.reasons.push("cannot see its threads in /proc".into());
            self.expects_event = true;
            return Some(());
        };
        for id in ids.into_iter().filter(|id| !sleepers.contains(id)) {
            let thread = Thread::inspect(id)?;
            if thread.activity == Activity::Busy && !POLLERS.contains(&&*thread.name) {
                return None;
            }
            if !thread.name.starts_with("skein-") {
                self.expects_event |= thread.activity == Activity::Waiting;
                self.threads.push((id, thread.ticks));
            }
        }
        let all = sleepers.len() + self.threads.len();
        self.reasons.extend((all > 1).then(|| format!("has {all} threads")));
        Some(())
    }
}

/// The pid may be of another namespace, so a "no" is not certain either.
fn may_be_alive(process: &Address) -> bool {
    process.host != Peer::me().address().host || kill(Pid::from_raw(process.pid), None) != Err(nix::Error::ESRCH)
}
