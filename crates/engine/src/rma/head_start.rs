//! Gives the owner of a newly allocated window time to fill it before another rank's first lock.
//!
//! The standard asks for a synchronisation there. But MPICH grants no lock until the target makes an MPI call, and
//! programs rely on it: OpenCoarrays does for the initial values of static coarrays. So a lock waits until the target has
//! polled or locked, unless this process has run a collective since, or `SKEIN_RMA_HEAD_START` has passed.
//! An off-node origin cannot see that, so its lock waits at the target, behind a [`Gate`].

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use super::window::{Target, Window};
use crate::coll::select;
use crate::progress::{self, TaskState};

/// Numbers this process's windows from 1. Its `windows_filled` signal follows behind.
pub fn next_serial() -> u64 {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    SERIAL.fetch_add(1, Relaxed) + 1
}

pub struct HeadStart {
    since: Instant,
    collectives: u64,
    is_over: AtomicBool,
}

/// Keeps off-node origins' locks waiting during the head start.
pub struct Gate {
    /// This process's signal and the window's number, if the window has a head start.
    filled: Option<(&'static AtomicU64, u64)>,
    since: OnceLock<Instant>,
}

impl Gate {
    pub(super) fn new(own: &Target, has_head_start: bool) -> Self {
        Self { filled: own.filled().filter(|_| has_head_start).zip(Some(own.serial)), since: OnceLock::new() }
    }

    pub fn is_open(&self) -> bool {
        let limit = skein_settings::get().rma.rma_head_start;
        self.filled.is_none_or(|(filled, serial)| filled.load(Acquire) >= serial)
            || self.since.get().is_some_and(|since| since.elapsed() >= limit)
    }
}

impl Target {
    fn filled(&self) -> Option<&'static AtomicU64> {
        self.neighbor.map(|neighbor| &neighbor.control().signals.windows_filled)
    }

    /// Tells the others that this process, which is the target, has had its chance.
    fn announcement(&self) -> impl Fn() + Send + use<> {
        let (filled, serial) = (self.filled().expect("a process is on its own node"), self.serial);
        // Release: pairs with the Acquire in `is_filled` and `Gate::is_open`.
        move || _ = filled.fetch_max(serial, Release)
    }

    fn is_filled(&self) -> bool {
        self.filled().is_none_or(|filled| filled.load(Acquire) >= self.serial)
    }
}

impl Window {
    /// Called last in making an allocated window.
    pub(super) fn begin_head_start(&self) {
        let head_start = HeadStart { since: Instant::now(), collectives: select::all_uses(), is_over: false.into() };
        if let Some(remote) = &self.remote {
            remote.server.gate.since.get_or_init(|| head_start.since);
        }
        self.head_start.get_or_init(|| head_start);
        let (announce, mut has_returned) = (self.targets[self.team.rank()].announcement(), false);
        // A task has its first turn at once.
        progress::spawn(progress::ForProgram(move || {
            if !std::mem::replace(&mut has_returned, true) {
                return TaskState::Idle;
            }
            announce();
            TaskState::Done
        }));
    }

    /// Called before locking `targets`.
    #[inline]
    pub(super) fn grant_head_start<'a>(&self, targets: impl Iterator<Item = &'a Target> + Clone) {
        let Some(head_start) = self.head_start.get().filter(|it| !it.is_over.load(Relaxed)) else { return };
        self.targets[self.team.rank()].announcement()();
        let limit = skein_settings::get().rma.rma_head_start;
        let is_over = || select::all_uses() != head_start.collectives || head_start.since.elapsed() >= limit;
        // It needs no rank, so it cannot fail.
        _ = progress::wait_for(|| progress::Awaited::Outside, || is_over() || targets.clone().all(Target::is_filled));
        head_start.is_over.store(is_over(), Relaxed);
    }
}
