//! What could wake a sleeping rank besides the other ranks of its job.

use std::sync::atomic::Ordering::Relaxed;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rustc_hash::FxHashMap;
use skein_pmi::own_threads::{self, Role};

use super::SHARED;
use crate::sys::threads::{self, Activity, Thread};
use crate::transport::{Address, Peer, hold, peer};

/// The signals by which timers, children and other programs tell a process to get on with something. Many runtimes
/// handle SIGINT, SIGTERM and the faults, but only in order to end.
const PROMPTS: [Signal; 7] = {
    use Signal::*;
    [SIGALRM, SIGVTALRM, SIGPROF, SIGUSR1, SIGUSR2, SIGCHLD, SIGIO]
};

/// The signals that are mostly handled in order to end.
const ENDINGS: [Signal; 4] = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM];

/// How many times the delay passes if a thread does what it would in a healthy program.
const LONG_PATIENCE: u32 = 30;

/// The same for a thread that is awake now and then, but cannot help.
const SHORT_PATIENCE: u32 = 5;

/// Says that a thread may call MPI while another is inside.
pub fn note_overlapping_calls() {
    SHARED.calls_may_overlap.store(true, Relaxed);
}

/// Whether another thread of the program's may be inside MPI.
pub fn may_be_in_two_calls() -> bool {
    SHARED.calls_may_overlap.load(Relaxed) && crate::progress::lanes::has_threads()
}

/// Says that other jobs may come to know this process.
pub fn note_open_port() {
    SHARED.has_opened_port.store(true, Relaxed);
}

/// Held while the network card runs an operation by itself, with messages that nobody counts.
pub struct Offload(());

impl Offload {
    pub fn begin() -> Self {
        SHARED.offloads.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Offload {
    fn drop(&mut self) {
        SHARED.offloads.fetch_sub(1, Relaxed);
    }
}

/// The surroundings of a process in which no thread does work that could end a wait.
pub(super) struct Doubts {
    /// Each is the end of "rank 3 ...". With none, only another rank can wake this one.
    pub reasons: Vec<String>,
    /// How many times the delay they must stay the same before they count.
    pub patience: u32,
    /// The program's other threads that matter: the id of each, and a number that changes if it works.
    threads: Vec<(i32, u64)>,
}

/// For each thread, its switches when a survey first saw it. It is kept for as long as the same waits last.
pub(super) type Sightings = FxHashMap<i32, u64>;

impl Doubts {
    /// `sleepers` are the threads that wait in MPI. `None` means that something is at work, here or in another job.
    pub fn survey(sleepers: &[i32], sightings: &mut Sightings) -> Option<Self> {
        let mut outsiders = peer::outsiders();
        outsiders.retain(|&(peer, _)| !hold::is_disconnected(peer));
        if outsiders.iter().any(|(_, address)| may_be_alive(address)) || own_threads::have_errands() {
            return None;
        }
        let mut doubts = Self { reasons: Vec::new(), patience: 0, threads: Vec::new() };
        doubts.survey_threads(sleepers, sightings)?;
        let prompt = PROMPTS.into_iter().find(|&signal| threads::handles(signal as i32)).map(Signal::as_str);
        let real_time = || (libc::SIGRTMIN()..=libc::SIGRTMAX()).any(threads::handles).then_some("a real-time signal");
        let prompt = prompt.or_else(real_time);
        let reasons = [
            (threads::is_traced(), "runs under a debugger".into()),
            (threads::has_timer(), "has a timer".into()),
            (prompt.is_some(), format!("handles {}", prompt.unwrap_or_default())),
            (SHARED.offloads.load(Relaxed) > 0, "has left a barrier to the network card".into()),
            (SHARED.has_opened_port.load(Relaxed), "has opened a port".into()),
            (!outsiders.is_empty(), "knows processes of another job, which seem to have ended".into()),
        ];
        doubts.reasons.extend(reasons.into_iter().filter_map(|(holds, reason)| holds.then_some(reason)));
        Some(doubts)
    }

    /// Whether nothing has happened between the two surveys.
    pub fn is_like(&self, earlier: &Self) -> bool {
        self.reasons == earlier.reasons && self.threads == earlier.threads
    }

    fn survey_threads(&mut self, sleepers: &[i32], sightings: &mut Sightings) -> Option<()> {
        let Ok(ids) = Thread::ids() else {
            self.add("cannot see its threads in /proc", LONG_PATIENCE);
            return Some(());
        };
        // Below MPI_THREAD_MULTIPLE, a thread that is inside MPI keeps all others out.
        let others_may_call = SHARED.calls_may_overlap.load(Relaxed) || sleepers.len() > 1;
        for id in ids.into_iter().filter(|id| !sleepers.contains(id)) {
            match (own_threads::role_of(id), Thread::inspect(id)?) {
                (Some(Role::Worker), Thread { activity: Activity::Busy, .. }) => return None,
                (Some(_), _) => {}
                (None, thread) if others_may_call => self.weigh_caller(id, thread)?,
                (None, thread) => self.weigh_bystander(*sightings.entry(id).or_insert(thread.switches), thread),
            }
        }
        // A handler may wake a parked thread, and a child may know that.
        let is_handled = |signal| threads::handles(signal as i32);
        if !self.threads.is_empty() && ENDINGS.into_iter().any(is_handled) && threads::has_child() {
            self.add("has a child process that may signal it", 0);
        }
        Some(())
    }

    /// A thread that may call MPI matters unless it can never wake.
    fn weigh_caller(&mut self, id: i32, thread: Thread) -> Option<()> {
        match thread.activity {
            Activity::Busy => return None,
            // Two surveys that find the same switches prove that no thread woke another while we looked elsewhere.
            Activity::Parked => self.threads.push((id, thread.switches)),
            Activity::Timed | Activity::Waiting => {
                self.threads.push((id, thread.ticks));
                self.add("has a thread that waits for a time or an event", LONG_PATIENCE);
            }
        }
        Some(())
    }

    /// A thread that must not call MPI cannot end a wait. It can end the process, as a watchdog does, so its sleep
    /// is left to run out once.
    fn weigh_bystander(&mut self, first_switches: u64, thread: Thread) {
        match thread.activity {
            Activity::Parked => {}
            Activity::Busy => self.patience = LONG_PATIENCE,
            Activity::Timed if thread.switches == first_switches => {
                self.add("has a thread that sleeps until a time", LONG_PATIENCE);
            }
            Activity::Timed | Activity::Waiting => self.patience = self.patience.max(SHORT_PATIENCE),
        }
    }

    fn add(&mut self, reason: &str, patience: u32) {
        self.patience = self.patience.max(patience);
        if !self.reasons.iter().any(|known| known == reason) {
            self.reasons.push(reason.into());
        }
    }
}

/// The pid may be of another namespace, so a "no" is not certain either.
fn may_be_alive(process: &Address) -> bool {
    process.host != Peer::me().address().host || kill(Pid::from_raw(process.pid), None) != Err(nix::Error::ESRCH)
}
