//! Epochs (MPI 4.1 §12.5): which calls are allowed when, and completing operations.
//!
//! An epoch that covers all ranks is one word of the window, and the others are a word for each target, so an operation
//! checks its epoch with two loads. Threads may lock, use and unlock different targets at once.
//!
//! Once a member is known to be dead, any memory may be half written. So no epoch begins, and each ends with an error.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize, fence};

use bytemuck::Contiguous;

use crate::base::error::{Error, Result};
use crate::error;
use crate::progress::{self, Request};
use crate::rma::access::Pending;
use crate::rma::messages::channel::Depth;
use crate::rma::window::{Target, Window};
use crate::sys::sync::Mutex;

/// Programs wait for each other in loops of flushes, so one in this many makes progress, and on a crowded node lets
/// another rank run. That is every few microseconds.
const CALLS_PER_POLL: u32 = 256;

/// The same for a window whose operations may take a microsecond each.
const REMOTE_CALLS_PER_POLL: u32 = 16;

/// The assertions that change what a call does. The others are promises that save nothing here.
#[derive(Clone, Copy, Debug, Default)]
pub struct Assertions {
    /// `MPI_MODE_NOCHECK`: no conflicting lock is held or wanted.
    pub no_check: bool,
    /// `MPI_MODE_NOSUCCEED`: the fence starts no epoch.
    pub no_succeed: bool,
}

/// The access epoch of the whole window.
#[derive(Clone, Copy, PartialEq, Eq, Contiguous)]
#[repr(u8)]
pub(in crate::rma) enum Epoch {
    /// There is none, or there are locks on single targets.
    None,
    Started,
    /// A fence starts an epoch only if an operation follows.
    Fenced,
    InFence,
    AllLocked,
    AllUnchecked,
}

/// The access epoch on one target.
#[derive(Clone, Copy, PartialEq, Eq, Contiguous)]
#[repr(u8)]
pub(in crate::rma) enum Access {
    None,
    Started,
    Shared,
    Exclusive,
    Unchecked,
}

#[derive(Default)]
#[repr(C)]
pub(in crate::rma) struct Epochs {
    /// An [`Epoch`].
    whole: AtomicU8,
    calls_before_poll: AtomicU32,
    pub locked_targets: AtomicUsize,
    pub started_targets: Mutex<Vec<usize>>,
    /// During an exposure epoch, how many origins it has.
    pub exposed_to: Mutex<Option<usize>>,
}

impl Epochs {
    pub fn get(&self) -> Epoch {
        Epoch::from_integer(self.whole.load(Relaxed)).expect("only epochs are stored")
    }

    #[inline(always)]
    pub fn set(&self, epoch: Epoch) {
        self.whole.store(epoch as u8, Relaxed);
    }

    #[inline(always)]
    pub fn are_all_locked(&self) -> bool {
        self.whole.load(Relaxed) >= Epoch::AllLocked as u8
    }

    /// Whether an operation on `target` is allowed now.
    #[inline(always)]
    pub fn admit(&self, target: &Target) -> bool {
        let whole = self.whole.load(Relaxed);
        if whole == Epoch::Fenced as u8 {
            self.set(Epoch::InFence);
        }
        whole >= Epoch::Fenced as u8 || target.access.load(Relaxed) != Access::None as u8
    }
}

impl Target {
    #[inline(always)]
    pub fn is_locked(&self) -> bool {
        self.access.load(Relaxed) >= Access::Shared as u8
    }
}

/// Errors.
impl Window {
    /// The error for a call that `needs` another epoch than the present one, which it names.
    #[cold]
    #[inline(never)]
    pub(in crate::rma) fn wrong_epoch(&self, needs: &str, rank: Option<usize>) -> Error {
        // It is why the epoch could not begin.
        if let Err(fault) = self.team.check() {
            return fault;
        }
        let present = match (self.epochs.get(), self.targets.iter().position(Target::is_locked)) {
            (_, Some(rank)) => format!("an epoch of MPI_Win_lock on rank {rank}"),
            (Epoch::None | Epoch::Fenced, _) => "no access epoch".into(),
            (Epoch::Started, _) => "an epoch of MPI_Win_start".into(),
            (Epoch::InFence, _) => "an epoch of MPI_Win_fence with operations".into(),
            (Epoch::AllLocked | Epoch::AllUnchecked, _) => "an epoch of MPI_Win_lock_all".into(),
        };
        let on = rank.map(|rank| format!(" on rank {rank}")).unwrap_or_default();
        error!(RmaSync, "{self} is in {present}, but the call needs {needs}{on}")
    }

    pub(in crate::rma) fn check_no_access_epoch(&self) -> Result {
        match (self.epochs.get(), self.epochs.locked_targets.load(Relaxed)) {
            (Epoch::None | Epoch::Fenced, 0) => Ok(()),
            _ => Err(self.wrong_epoch("that to have ended", None)),
        }
    }

    pub(in crate::rma) fn check_no_exposure_epoch(&self) -> Result {
        match *self.epochs.exposed_to.lock() {
            None => Ok(()),
            Some(_) => Err(error!(RmaSync, "{self} is in an epoch of MPI_Win_post, which MPI_Win_wait must end first")),
        }
    }

    pub(in crate::rma) fn check_no_epoch(&self) -> Result {
        self.check_no_access_epoch().and_then(|()| self.check_no_exposure_epoch())
    }
}

/// Completion.
impl Window {
    #[inline(always)]
    pub(in crate::rma) fn complete_on(&self, rank: usize, depth: Depth) -> Result {
        self.remote.as_ref().map_or(Ok(()), |remote| remote.complete(rank, depth))
    }

    #[inline(always)]
    pub(in crate::rma) fn complete_all(&self, depth: Depth) -> Result {
        self.remote.as_ref().map_or(Ok(()), |remote| remote.complete_all(depth))
    }

    /// The request of an operation that fetches, which programs call in loops that wait for a flag.
    #[inline(always)]
    pub fn fetching(&self, pending: Pending) -> Request {
        // Acquire: on the direct path the flag was read by a plain copy, and what it announces must be read after it.
        // Pairs with the fence of the flush by which its writer completed the data.
        fence(Acquire);
        self.count_call();
        pending.request()
    }

    #[inline(always)]
    pub(in crate::rma) fn count_call(&self) {
        // Threads may lose each other's counts, which only delays the poll.
        match self.epochs.calls_before_poll.load(Relaxed).checked_sub(1) {
            Some(fewer) => self.epochs.calls_before_poll.store(fewer, Relaxed),
            None => self.poll(),
        }
    }

    #[cold]
    #[inline(never)]
    fn poll(&self) {
        let calls = if self.remote.is_some() { REMOTE_CALLS_PER_POLL } else { CALLS_PER_POLL };
        self.epochs.calls_before_poll.store(calls, Relaxed);
        progress::poll_once();
    }
}
