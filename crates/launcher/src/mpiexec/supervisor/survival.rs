//! Letting a job go on without a rank or a host. `docs/mpi/fault-tolerance.md` is the manual.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::Supervisor;
use crate::Failure;
use crate::hosts::HERE;
use crate::options::MAX_RANKS_PER_HOST;
use crate::protocol::Order;
use crate::server::Stage;

#[derive(Default)]
pub struct Survival {
    /// That of the first death. It counts only if nobody gets to the end.
    status: Option<u8>,
    /// The process that vanished before any status came. Its own may come after those of later deaths.
    first: Option<usize>,
    /// The hosts that have gone, or have been told to.
    gone: BTreeSet<usize>,
    /// The processes of lost hosts, each with the time at which it is surely dead.
    missing: Vec<(Instant, usize)>,
    /// The spawned jobs that are being killed.
    stillborn: BTreeSet<usize>,
}

impl Survival {
    pub fn deadline(&self) -> Option<Instant> {
        self.missing.iter().map(|(time, _)| *time).min()
    }
}

impl Supervisor {
    /// Tells the user and the other ranks of a death, and says so, unless that has to end the job.
    pub(super) fn survive_death(&mut self, process: usize, status: u8, what: &str) -> bool {
        if self.is_doomed(process) || !self.server.is_dispensable(process) {
            return false;
        }
        if self.server.stage(process) == Stage::Initialised {
            self.server.announce_end(process, true);
            self.send_replies();
        }
        self.report(process, &format!("{what}; the job goes on without it"));
        if self.survival.status.is_none() || self.survival.first == Some(process) {
            self.survival.status = Some(status);
        }
        true
    }

    /// Tells the other ranks at once. The user is told with the exit status, which a wrapper may hold back.
    pub(super) fn on_vanishing(&mut self, process: usize) {
        let is_failure = self.server.stage(process) == Stage::Initialised && !self.end.has_begun();
        let is_at_work = !self.is_doomed(process) && !self.is_being_spawned(self.server.place(process).0);
        if is_failure && is_at_work && self.server.is_dispensable(process) {
            if self.survival.status.is_none() {
                self.survival.first.get_or_insert(process);
            }
            self.server.announce_end(process, true);
            self.send_replies();
        }
    }

    /// Like [`Supervisor::survive_death`], for all ranks of a host, which may run for `delay` more.
    pub(super) fn survive_loss(&mut self, host: usize, why: &str, delay: Duration) -> bool {
        if !self.server.deaths.are_tolerated || self.end.has_begun() {
            return false;
        }
        self.survival.gone.insert(host);
        self.on_unreachable(host, why);
        for process in self.server.living_on(host) {
            let (job, _) = self.server.place(process);
            if self.is_being_spawned(job) {
                self.on_failure_to_start(job, Failure::usage(format!("lost {}: {why}", self.hosts.name(host))));
            }
        }
        let processes = self.server.living_on(host);
        if !processes.iter().all(|&process| self.server.is_dispensable(process)) {
            return false;
        }
        if !processes.is_empty() {
            processes.iter().for_each(|&process| self.output.catch_up(process));
            self.output.say(&format!("{}: {why}; the job goes on without it", self.loss(host, &processes)));
            self.survival.status.get_or_insert(1);
        }
        self.survival.missing.extend(processes.into_iter().map(|process| (Instant::now() + delay, process)));
        self.advance_survival(Instant::now());
        true
    }

    /// An agent is told to end when its machine is taken away. Only its own ranks then get the signal.
    pub(super) fn survive_interrupt(&mut self, host: usize, signal: i32) -> bool {
        let is_survived = self.server.deaths.are_tolerated && host != HERE;
        if is_survived {
            self.survival.gone.insert(host);
            self.order(host, Order::Signal(signal));
        }
        is_survived
    }

    /// Kills a spawned job that has lost `process` in `MPI_Init`, and says so. Its parents get an error.
    pub(super) fn survive_stillbirth(&mut self, process: usize) -> bool {
        let (job, _) = self.server.place(process);
        let is_survived = self.server.deaths.are_tolerated && job > 0;
        if is_survived && self.survival.stillborn.insert(job) {
            self.order_all(Order::SignalJob { job, signal: libc::SIGKILL });
        }
        is_survived
    }

    pub(super) fn on_accusation(&mut self, accuser: usize, accused: usize) {
        if self.server.has_ended(accused) {
            return self.server.announce_end(accused, true);
        }
        self.report(accused, &format!("is out of the reach of {}, and so is killed", self.title(accuser)));
        self.order(self.server.host(accused), Order::Kill(accused));
    }

    /// Makes the hosts that have gone look full.
    pub(super) fn avoid_lost_hosts(&self, load: &mut [usize]) {
        self.survival.gone.iter().for_each(|&host| load[host] = MAX_RANKS_PER_HOST);
    }

    /// Announces the deaths that have become sure.
    pub(super) fn advance_survival(&mut self, now: Instant) {
        let is_ending = self.end.has_begun();
        for (_, process) in Vec::from_iter(self.survival.missing.extract_if(.., |(time, _)| is_ending || *time <= now))
        {
            self.server.note_end(process);
            self.server.announce_end(process, self.server.stage(process) == Stage::Initialised);
        }
        self.send_replies();
    }

    /// The status of a job in which every rank has died.
    pub(super) fn status_without_survivors(&self) -> Option<u8> {
        self.survival.status.filter(|_| !self.server.has_any_finalised())
    }
}
