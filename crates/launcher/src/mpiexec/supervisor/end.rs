//! How a job ends: who is blamed, with what status, and when the remaining processes are signalled.
//!
//! The first failure sets the status and starts the end. Deaths that follow from it are not reported. A job that
//! goes well has no such end: nothing is signalled, and the launcher stays for as long as anything holds its output.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use skein_engine::tool::Results;

use super::Supervisor;
use crate::hosts::HERE;
use crate::protocol::{Exit, Order};
use crate::server::Stage;
use crate::{Failure, program, signals};

/// How long the others go on after a rank has aborted or exited. Often all ranks are about to do the same, and only one
/// prints why.
const SETTLE: Duration = Duration::from_millis(100);

/// How often SIGKILL is repeated, for orphans that the last one made.
const REPEAT: Duration = Duration::from_millis(50);

/// How long after SIGKILL an interrupted launcher still waits for its output to be read.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// How long a job that has reached its time limit waits for `skein status` to describe its ranks.
const DIAGNOSIS_WAIT: Duration = Duration::from_secs(15);

/// Two interrupts closer than this are one that came by two routes, as `timeout` sends it.
const DOUBLE: Duration = Duration::from_millis(100);

/// The status of `timeout`, for the same event.
const TIMED_OUT: u8 = 124;

#[derive(Default)]
pub struct End {
    pub status: Option<u8>,
    terminate_at: Option<Instant>,
    /// Set when the end begins.
    kill_at: Option<Instant>,
    has_purged: bool,
    has_killed: bool,
    /// The `skein status` that describes a job at its time limit.
    pub describer: Option<Pid>,
    /// Whether this host's node, which is the last, has been asked to finish, and whether it has.
    is_finishing: bool,
    pub is_gone: bool,
    /// When to exit even if output is unwritten.
    leave_at: Option<Instant>,
    /// The first signal that asked the job to end, and its time.
    interrupt: Option<(Signal, Instant)>,
}

impl End {
    pub fn has_begun(&self) -> bool {
        self.kill_at.is_some()
    }

    pub fn begin(&mut self, delay: Duration, notice: Duration) {
        if !self.has_begun() {
            let terminate_at = Instant::now() + delay;
            (self.terminate_at, self.kill_at) = (Some(terminate_at), Some(terminate_at + notice));
        }
    }
}

/// As a shell reports a death by signal.
fn status_of_signal(signal: i32) -> u8 {
    128 + signal as u8
}

impl Supervisor {
    /// The first job cannot start.
    pub(super) fn give_up(&mut self, failure: Failure) {
        if !self.end.has_begun() {
            self.output.say(&failure.message);
        }
        let interrupted = self.end.interrupt.map(|(signal, _)| status_of_signal(signal as i32));
        self.end.status.get_or_insert(interrupted.unwrap_or(failure.status));
        self.end.begin(Duration::ZERO, self.grace);
    }

    /// The loss of a host matters only if it has ranks. They may run for `delay` more.
    pub(super) fn on_lost(&mut self, host: usize, why: &str, delay: Duration) {
        self.input.iter_mut().for_each(|relay| relay.resume(host, false));
        self.forget_tools(host);
        if self.survive_loss(host, why, delay) {
            return;
        }
        self.on_unreachable(host, why);
        let processes = self.server.living_on(host);
        if processes.is_empty() {
            return;
        }
        for &process in &processes {
            self.server.note_end(process);
            self.output.catch_up(process);
        }
        self.output.say(&format!("{}: {why}", self.loss(host, &processes)));
        self.end.status.get_or_insert(1);
        processes.into_iter().for_each(|process| self.doom(process, Duration::ZERO));
    }

    /// Words the loss of a host that ran at least one process.
    pub(super) fn loss(&self, host: usize, processes: &[usize]) -> String {
        let others = if processes.len() > 1 { format!(" and {} more", processes.len() - 1) } else { String::new() };
        format!("lost {}, which ran {}{others}", self.hosts.name(host), self.title(processes[0]))
    }

    /// A scheduler signals the launcher and every agent at once, so only the first counts.
    pub(super) fn on_agent_interrupted(&mut self, host: usize, number: i32) {
        if let Ok(signal) = Signal::try_from(number)
            && self.end.interrupt.is_none()
            && !self.survive_interrupt(host, number)
        {
            self.output.say(&format!("the agent on {} got {signal}, so the job ends", self.hosts.name(host)));
            self.on_interrupt(signal);
        }
    }

    pub(super) fn on_abort(&mut self, process: usize, code: i32) {
        // A status has 8 bits, and a multiple of 256 must not read as success.
        let status = if code != 0 && code as u8 == 0 { 1 } else { code as u8 };
        if self.options.is_abort_silent {
            self.doom(process, SETTLE);
        }
        self.fail(process, status, &format!("aborted the job with code {code}"), SETTLE);
    }

    pub(super) fn on_nonsense(&mut self, process: usize, what: &str) {
        self.fail(process, 1, &format!("wrote {what} to PMI_FD, which is not a PMI-1 request"), Duration::ZERO);
    }

    /// For our children the exit status tells more, so only the singleton's end is learnt in this way.
    pub(super) fn on_hang_up(&mut self, process: usize) {
        if process == 0 && self.singleton.take().is_some() {
            self.server.note_end(process);
            if self.server.stage(process) == Stage::Initialised && self.server.living() > 0 {
                self.fail(process, 1, "ended without calling MPI_Finalize", SETTLE);
            }
        }
    }

    pub(super) fn on_exit(&mut self, Exit { process, pid, status, call, last_words }: Exit) {
        if self.server.has_ended(process) {
            // Its job was discarded while the news was on its way.
            return;
        }
        self.server.note_end(process);
        self.note_last_words(process, last_words);
        let (exit, stage, (job, rank)) =
            (ExitStatus::from_raw(status), self.server.stage(process), self.server.place(process));
        if self.options.shown.exits {
            self.report(process, &format!("has ended with {exit}"));
        }
        if stage != Stage::Initialised {
            self.server.announce_end(process, false);
        }
        if exit.success() && stage != Stage::Initialised && !self.is_being_spawned(job) {
            return;
        }
        let (status, what, delay) = match (exit.code(), exit.signal().unwrap_or_default()) {
            (Some(0), _) if stage == Stage::Initialised => (1, "exited without calling MPI_Finalize".into(), SETTLE),
            (Some(code), _) => (code as u8, format!("exited with status {code}"), SETTLE),
            (None, number) => {
                let name = Signal::try_from(number).map_or(format!("signal {number}"), |signal| signal.to_string());
                let core = if exit.core_dumped() { " (core dumped)" } else { "" };
                (status_of_signal(number), format!("was killed by {name}{core}"), Duration::ZERO)
            }
        };
        if let Some((signal, _)) = self.end.interrupt {
            self.end.status.get_or_insert(if exit.success() { status_of_signal(signal as i32) } else { status });
        } else if self.is_being_spawned(job) {
            self.output.catch_up(process);
            self.on_failure_to_start(
                job,
                Failure::usage(format!("its rank {rank} {what} before MPI_Init was complete")),
            );
        } else if exit.signal() == Some(libc::SIGPIPE) && self.output.is_abandoned() {
            // As in any pipeline whose reader has seen enough, this needs no words.
            self.end.status.get_or_insert(status);
            self.end.begin(delay, self.grace);
        } else if stage != Stage::Finalised {
            let call = call.map_or(String::new(), |call| format!("{} {call}", if exit.success() { "," } else { "" }));
            let what = format!("(pid {pid}) {what}{call}");
            if !self.survive_death(process, status, &what) {
                self.fail(process, status, &what, delay);
            }
        } else if exit.signal().is_some() && self.survive_death(process, status, &format!("{what} after MPI_Finalize"))
        {
        } else if !self.is_doomed(process) && (self.end.status.is_none() || exit.signal().is_some()) {
            self.report(process, &format!("(pid {pid}) {what} after MPI_Finalize"));
            self.end.status.get_or_insert(status);
        }
    }

    /// Passes the signal on and gives the ranks the grace period. A second Ctrl-C cuts that short.
    pub(super) fn on_interrupt(&mut self, signal: Signal) {
        let now = Instant::now();
        let (_, first) = *self.end.interrupt.get_or_insert((signal, now));
        if self.server.living() == 0 && !self.end.is_gone {
            // It cuts short what the ranks left running.
            self.end.status.get_or_insert(status_of_signal(signal as i32));
        }
        if first == now || now > first + DOUBLE {
            self.signal_all(signal);
        }
        let kill_at = if signal == Signal::SIGINT && now > first + DOUBLE { now } else { now + self.grace };
        let kill_at = self.end.kill_at.map_or(kill_at, |earlier| earlier.min(kill_at));
        (self.end.kill_at, self.end.leave_at) = (Some(kill_at), Some(kill_at + LAST_WAIT));
    }

    /// No rank is signalled until every host has said what its ranks are doing.
    fn on_timeout(&mut self, limit: Duration) {
        self.output.say(&format!("the job has reached its time limit of {limit:?}"));
        self.end.status.get_or_insert(TIMED_OUT);
        let is_first_cause = !self.end.has_begun();
        self.end.begin(DIAGNOSIS_WAIT, self.grace);
        self.end.leave_at = self.end.kill_at.map(|kill_at| kill_at + LAST_WAIT);
        if is_first_cause {
            let describer = program::skein("status").and_then(|mut command| {
                command.args(["--node", self.node.name()]).stdin(std::process::Stdio::null());
                self.node.start_helper(command, self.output.helper_stream())
            });
            match describer {
                Ok(pid) => self.end.describer = Some(pid),
                Err(error) => {
                    self.output.say(&format!("cannot run skein to describe the ranks: {error}"));
                    self.end_described();
                }
            }
            self.advance_launches();
        }
    }

    pub(super) fn on_diagnosis(&mut self, helper: Pid) {
        if self.end.describer.take_if(|describer| *describer == helper).is_some() {
            self.end_described();
        }
    }

    fn end_described(&mut self) {
        if self.end.terminate_at.is_some() && self.end.interrupt.is_none() {
            self.end.kill_at = None;
            self.end.begin(Duration::ZERO, self.grace);
            self.end.leave_at = self.end.kill_at.map(|kill_at| kill_at + LAST_WAIT);
        }
    }

    /// Does what has become due. Returns whether the launcher may exit.
    pub(super) fn advance_end(&mut self) -> bool {
        let now = Instant::now();
        self.advance_survival(now);
        if let Some(process) = self.server.awaited_in_vain()
            && !self.survive_stillbirth(process)
        {
            self.fail(process, 1, "has exited, but other ranks wait for it in MPI_Init", Duration::ZERO);
        }
        if let Some((limit, _)) = self.timeout.take_if(|(_, deadline)| *deadline <= now) {
            self.on_timeout(limit);
        }
        self.advance_parts(now);
        self.advance_places(now);
        if self.end.has_begun() && !std::mem::replace(&mut self.end.has_purged, true) {
            self.order_all(Order::Purge);
            self.listen();
        }
        let has_ranks = self.server.living() > 0;
        // A rank that not even SIGKILL ends must not cost the others' records.
        if !has_ranks || self.end.leave_at.is_some_and(|time| time <= now) {
            let messages = std::mem::take(&mut self.results).into_values().flat_map(Results::write);
            messages.for_each(|message| self.output.say(&message));
        }
        if !has_ranks && (self.end.has_begun() || !self.debugger.has_prompt()) {
            self.remotes.dismiss();
            if self.remotes.is_gone() && !std::mem::replace(&mut self.end.is_finishing, true) {
                self.order(HERE, Order::Finish);
                self.listen();
            }
        }
        let is_gone = self.end.is_gone;
        if is_gone {
            self.output.close();
            self.end.terminate_at = None;
        }
        self.output.advance();
        if let Some(error) = self.output.take_error() {
            self.output.say(&format!("the job's output is being lost: {error}"));
            self.end.status.get_or_insert(1);
        }
        if self.end.terminate_at.take_if(|time| *time <= now).is_some() {
            self.signal_all(Signal::SIGTERM);
        }
        if self.end.kill_at.is_some_and(|time| time <= now) {
            if !std::mem::replace(&mut self.end.has_killed, true) && has_ranks && self.end.interrupt.is_some() {
                self.output.say("killing the ranks that have not ended; SKEIN_GRACE sets how long they get");
            }
            self.signal_all(Signal::SIGKILL);
            self.end.kill_at = Some(now + REPEAT);
        }
        (is_gone && self.output.is_empty()) || self.end.leave_at.is_some_and(|time| time <= now)
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let timeout = self.timeout.map(|(_, deadline)| deadline);
        [
            timeout,
            self.end.terminate_at,
            self.end.kill_at,
            self.end.leave_at,
            self.parts.deadline(),
            self.places.deadline,
            self.survival.deadline(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    pub(super) fn into_status(self) -> u8 {
        let lost_output = self.end.interrupt.filter(|_| !self.output.is_empty());
        let status = self.end.status.or(lost_output.map(|(signal, _)| status_of_signal(signal as i32)));
        let status = status.or(self.status_without_survivors()).unwrap_or(0);
        if status == status_of_signal(libc::SIGINT) && self.end.interrupt.is_some() {
            drop(self);
            // If that fails, the status says the same.
            let _ = signals::die_of_interrupt();
        }
        status
    }

    fn fail(&mut self, process: usize, status: u8, what: &str, delay: Duration) {
        if !self.is_doomed(process) {
            self.report(process, what);
            self.doom(process, delay);
        }
        self.end.status.get_or_insert(status);
    }

    pub(super) fn report(&mut self, process: usize, what: &str) {
        self.output.catch_up(process);
        self.output.say(&format!("{} on {} {what}", self.title(process), self.hosts.name(self.server.host(process))));
    }

    pub(super) fn title(&self, process: usize) -> String {
        match self.server.place(process) {
            (0, rank) => format!("rank {rank}"),
            (job, rank) => format!("rank {rank} of spawned job {job}"),
        }
    }

    /// A stopped process is continued, so that it can act on the signal.
    fn signal_all(&mut self, signal: Signal) {
        for signal in [signal, Signal::SIGCONT] {
            self.order_all(Order::Signal(signal as i32));
            self.signal_singleton(signal);
        }
    }

    pub(super) fn signal_singleton(&self, signal: Signal) {
        // Its pid reads as 0 from another namespace.
        if let Some(singleton) = self.singleton.filter(|pid| pid.as_raw() > 0) {
            let _ = kill(singleton, signal);
        }
    }
}
