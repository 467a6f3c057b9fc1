//! Ending only the jobs that are connected to a failure, while independent ones run on.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::Supervisor;
use crate::protocol::Order;

#[derive(Default)]
pub struct Parts {
    doomed: BTreeSet<usize>,
    /// When which job gets which signal.
    signals: Vec<(Instant, usize, Signal)>,
}

impl Parts {
    pub fn deadline(&self) -> Option<Instant> {
        self.signals.iter().map(|(time, ..)| *time).min()
    }
}

impl Supervisor {
    /// Whether a process is being ended, so that its death is no news.
    pub(super) fn is_doomed(&self, process: usize) -> bool {
        self.end.has_begun() || self.parts.doomed.contains(&self.server.place(process).0)
    }

    /// Ends the job of a process, and those connected to it: by SIGTERM after `delay`, and by SIGKILL after the grace
    /// period. If no other job runs, that is the end of all.
    pub(super) fn doom(&mut self, process: usize, delay: Duration) {
        if self.is_doomed(process) {
            return;
        }
        let circle = self.server.ties.circle(self.server.place(process).0);
        if self.debugger.has_prompt() {
            return self.parts.doomed.extend(circle);
        }
        if self.server.living_jobs().all(|job| circle.contains(&job)) {
            return self.end.begin(delay, self.grace);
        }
        let terminate_at = Instant::now() + delay;
        for job in circle.into_iter().filter(|job| self.parts.doomed.insert(*job)) {
            let signals = [(terminate_at, job, Signal::SIGTERM), (terminate_at + self.grace, job, Signal::SIGKILL)];
            self.parts.signals.extend(signals);
        }
    }

    /// Sends the signals that have become due. With no rank left all have, since the launcher is about to leave.
    pub(super) fn advance_parts(&mut self, now: Instant) {
        let is_over = self.server.living() == 0;
        for (_, job, signal) in Vec::from_iter(self.parts.signals.extract_if(.., |(time, ..)| is_over || *time <= now))
        {
            for signal in [signal, Signal::SIGCONT] {
                self.order_all(Order::SignalJob { job, signal: signal as i32 });
                if job == 0 {
                    self.signal_singleton(signal);
                }
            }
        }
    }
}
