//! When a peer counts as lost: it is silent, a frame is missing, or an operation fails or never ends.
//!
//! A [`Loss`] goes to the lane, which decides what follows.
//!
//! Time is counted in ticks, not measured, so a job that was suspended as a whole misses nobody. Only the
//! time until a first ping is measured, which lets an idle process sleep through it.

use std::ffi::c_int;
use std::fmt::Display;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::connections::Connections;
use super::device::Delay;
use super::frame::Subject;
use super::library::describe;
use super::transfers::Purpose;
use crate::base::error::Error;
use crate::error;
use crate::runtime::{self, deaths};
use crate::sys::maps;
use crate::sys::threads;
use crate::transport::peer::Peer;

/// The time limit has at least this many ticks, and none is longer than that.
const LEAST_TICKS: u32 = 8;
const LONGEST_TICK: Duration = Duration::from_secs(1);

/// How many pings a silent peer gets within the time limit, plus one.
const PINGS: u32 = 4;

/// A read has stood still for a whole tick by now.
const COMPLAINING_TICKS: u32 = 2;

/// A peer whose connection breaks has usually died, and this leaves its launcher the time to say how. Or it has parted,
/// and its last word is still to be read.
const MOURNING: Duration = Duration::from_secs(2);

pub struct Loss {
    /// `None` if its hello is among what was lost.
    pub peer: Option<Peer>,
    pub why: Error,
}

pub struct Faults {
    /// Zero means none.
    limit: Duration,
    last_tick: Instant,
    /// At the last tick no ping was unanswered, and no frame missing or waiting.
    is_quiet: bool,
    /// The first failed send of each connection that has one, oldest first.
    failures: Vec<Failure>,
}

struct Failure {
    connection: usize,
    error: c_int,
    time: Instant,
}

/// The time between two ticks.
fn tick_length() -> Duration {
    let limit = skein_settings::get().network.network_timeout;
    if limit.is_zero() { LONGEST_TICK } else { LONGEST_TICK.min(limit / LEAST_TICKS) }
}

impl Faults {
    pub fn new() -> Self {
        let limit = skein_settings::get().network.network_timeout;
        Self { limit, last_tick: Instant::now(), is_quiet: true, failures: Vec::new() }
    }

    pub fn note_failure(&mut self, connection: usize, error: c_int) {
        if self.failures.iter().all(|failure| failure.connection != connection) {
            self.failures.push(Failure { connection, error, time: Instant::now() });
        }
    }

    fn most_ticks(&self) -> Option<u32> {
        (!self.limit.is_zero()).then(|| self.limit.div_duration_f64(tick_length()).ceil() as u32)
    }
}

impl Connections {
    /// Reports a failed send to a peer that is needed, once that has been mourned.
    pub(super) fn judge_failures(&mut self) {
        while self.faults.failures.first().is_some_and(|failure| failure.time.elapsed() >= MOURNING) {
            let Failure { connection, error, .. } = self.faults.failures.remove(0);
            if self.is_needed(connection) {
                self.lose(connection, describe(error));
            } else {
                self.table[connection].give_up();
            }
        }
    }

    /// Stops waiting for the processes that the launcher has seen finalise and exit. A revocation or an agreement may have
    /// been sent to one before that was known.
    pub(super) fn forget_the_exited(&mut self) {
        let news @ 1.. = deaths::news() else { return };
        for index in 0..self.table.len() {
            let has_exited = |(peer, _): (Peer, _)| deaths::has_exited(peer.global_name(), news);
            if self.is_needed(index) && self.table[index].known.is_some_and(has_exited) {
                self.device.write_off(index);
                self.table[index].give_up();
            }
        }
    }

    /// If it is time for that, pings the peers that are silent, and reports whatever has reached the limit.
    pub fn tick(&mut self) {
        let passed = self.faults.last_tick.elapsed().div_duration_f64(tick_length()) as u32;
        if passed == 0 {
            return;
        }
        (self.faults.last_tick, self.faults.is_quiet) = (Instant::now(), true);
        self.forget_the_exited();
        let (limit, most) = (self.faults.limit, self.faults.most_ticks());
        if let Some(most) = most {
            (0..self.table.len()).for_each(|index| self.count_silence(index, passed, most));
        }
        for Delay { connection, ticks, transfer } in self.device.tick() {
            // One tick more, so that a peer that has stopped is reported as silent.
            let is_overdue = most.is_some_and(|most| ticks > most) && !threads::is_traced();
            match transfer.map(|transfer| (transfer.purpose, transfer.remote.key)) {
                None if is_overdue && self.is_needed(connection) => {
                    self.lose(connection, format_args!("a send to it has not ended in {limit:?}"))
                }
                Some((Purpose::Message | Purpose::MessageToGpu, _)) if is_overdue => {
                    self.lose(connection, format_args!("a read of its message has stood still for {limit:?}"))
                }
                Some(_) if is_overdue => {
                    self.lose(connection, format_args!("a put or get on its window has stood still for {limit:?}"))
                }
                Some((Purpose::Message | Purpose::MessageToGpu, key)) if ticks == COMPLAINING_TICKS => {
                    self.send_number(connection, Subject::Complaint, key)
                }
                _ => {}
            }
        }
    }

    /// How long a process that has nothing pending need not call the provider, unless its descriptor fires. `None` means
    /// that it must keep doing so.
    pub(super) fn time_to_rest(&self) -> Option<Duration> {
        // rxd sends lost datagrams again only when it is called.
        let is_idle = self.device.is_drained() && !self.choice.provider.ends_with(";ofi_rxd");
        (is_idle && self.faults.failures.is_empty()).then(|| match self.faults.most_ticks() {
            None => Duration::MAX,
            Some(most) => {
                tick_length() * if self.faults.is_quiet { most / PINGS } else { 1 } + Duration::from_millis(1)
            }
        })
    }

    fn count_silence(&mut self, index: usize, passed: u32, most: u32) {
        let (is_needed, limit) = (self.is_needed(index), self.faults.limit);
        let connection = &mut self.table[index];
        let is_stuck = connection.missing().is_some() || !connection.waiting.is_empty();
        connection.silence = match connection.silence {
            _ if !is_needed && !is_stuck => 0,
            silence @ 1.. if silence < most / PINGS => silence.saturating_add(passed).min(most / PINGS),
            silence => silence + 1,
        };
        self.faults.is_quiet &= !is_stuck && connection.silence < most / PINGS;
        // A debugger that has this rank may have stopped any other.
        if connection.silence >= most && threads::is_traced() {
            connection.silence = 0;
        } else if connection.silence < most {
            if is_needed && connection.silence.is_multiple_of(most / PINGS) {
                self.signal(index, Subject::Ping);
            }
        } else if let Some(number) = connection.missing() {
            self.lose(index, format_args!("its frame {number} has been missing for {limit:?}, though later ones came"));
        } else if is_needed {
            self.lose(
                index,
                format_args!(
                    "it has not answered for {limit:?}. Is that host up, and can this one reach it there? \
                     SKEIN_NETWORK_INTERFACE chooses another interface, and SKEIN_NETWORK_TIMEOUT=0 waits for ever, \
                     as for a debugger"
                ),
            );
        } else {
            connection.give_up();
        }
    }

    /// A provider that cannot read a buffer for a peer may tell neither side, as tcp does not.
    pub(super) fn on_complaint(&self, index: usize, key: u64) {
        let unreadable = |buffer: Range<usize>| Some((maps::first_unreadable(buffer.clone())?, buffer));
        if let Some((address, buffer)) = self.offers.buffers(key).find_map(unreadable) {
            runtime::fatal(&error!(
                Buffer,
                "the buffer of a send of {} bytes to {} cannot be read at {address:#x}. Was it freed before the send \
                 had completed?",
                buffer.len(),
                self.name_of(index)
            ));
        }
    }

    fn lose(&mut self, index: usize, why: impl Display) {
        let why = error!(Other, "lost {} over {}: {why}", self.name_of(index), self.choice);
        self.arrivals.losses.push_back(Loss { peer: self.table[index].known.map(|(peer, _)| peer), why });
    }

    fn name_of(&self, index: usize) -> String {
        self.table[index].known.map_or_else(|| "a process on another node".into(), |(peer, _)| name(peer))
    }
}

pub fn name(peer: Peer) -> String {
    format!("rank {} on {}", peer.address().rank, peer.host_name())
}
