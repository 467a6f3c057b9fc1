//! Gives the owner of a newly allocated window time to fill it before another rank's first lock.
//!
//! The standard asks for a synchronisation there. But MPICH grants no lock until the target makes an MPI call, and
//! programs rely on it: OpenCoarrays does for the initial values of static coarrays. So a lock waits until the target has
//! polled or locked, unless this process has run a collective since, or `SKEIN_RMA_HEAD_START` has passed.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use super::window::{Target, Window};
use crate::coll::select;
use crate::progress::{self, Step};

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

impl Target {
    /// Tells the others that this process, which is the target, has had its chance.
    fn announcement(&self) -> impl Fn() + Send + use<> {
        let (filled, serial) = (&self.neighbor.control().signals.windows_filled, self.serial);
        // Release: pairs with the Acquire in `is_filled`.
        move || _ = filled.fetch_max(serial, Release)
    }

    fn is_filled(&self) -> bool {
        self.neighbor.control().signals.windows_filled.load(Acquire) >= self.serial
    }
}

impl Window {
    /// Called last in making an allocated window.
    pub(super) fn begin_head_start(&self) {
        let head_start = HeadStart { since: Instant::now(), collectives: select::all_uses(), is_over: false.into() };
        self.head_start.get_or_init(|| head_start);
        let (announce, mut has_returned) = (self.targets[self.team.rank()].announcement(), false);
        // A task has its first turn at once.
        progress::spawn(move || {
            if !std::mem::replace(&mut has_returned, true) {
                return Step::Idle;
            }
            announce();
            Step::Done
        });
    }

    /// Called before locking `targets`.
    #[inline]
    pub(super) fn grant_head_start(&self, targets: &[Target]) {
        let Some(head_start) = self.head_start.get().filter(|it| !it.is_over.load(Relaxed)) else { return };
        self.targets[self.team.rank()].announcement()();
        let limit = skein_settings::get().rma.rma_head_start;
        let is_over = || select::all_uses() != head_start.collectives || head_start.since.elapsed() >= limit;
        progress::wait_until(|| is_over() || targets.iter().all(Target::is_filled));
        head_start.is_over.store(is_over(), Relaxed);
    }
}
