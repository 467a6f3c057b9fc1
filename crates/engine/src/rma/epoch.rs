//! Epochs (MPI 4.1 §12.5): which calls are allowed when, and what each waits for.
//!
//! An epoch that covers all ranks is one word of the window, and the others are a word for each target, so an operation
//! checks its epoch with two loads. Threads may lock, use and unlock different targets at once.

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize, fence};

use bytemuck::Contiguous;

use super::access::Pending;
use super::header::LockType;
use super::window::{Target, Window};
use crate::base::error::{Error, Result};
use crate::coll::plain;
use crate::error;
use crate::object::Group;
use crate::progress::{self, Request};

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
enum Epoch {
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
pub(super) enum Access {
    None,
    Started,
    Shared,
    Exclusive,
    Unchecked,
}

#[derive(Default)]
#[repr(C)]
pub(super) struct Epochs {
    /// An [`Epoch`].
    whole: AtomicU8,
    calls_before_poll: AtomicU32,
    locked_targets: AtomicUsize,
    started_targets: Mutex<Vec<usize>>,
    /// During an exposure epoch, how many origins it has.
    exposed_to: Mutex<Option<usize>>,
}

impl Epochs {
    fn get(&self) -> Epoch {
        Epoch::from_integer(self.whole.load(Relaxed)).expect("only epochs are stored")
    }

    #[inline(always)]
    fn set(&self, epoch: Epoch) {
        self.whole.store(epoch as u8, Relaxed);
    }

    #[inline(always)]
    fn are_all_locked(&self) -> bool {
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
    fn is_locked(&self) -> bool {
        self.access.load(Relaxed) >= Access::Shared as u8
    }
}

/// Errors.
impl Window {
    /// The error for a call that `needs` another epoch than the present one, which it names.
    #[cold]
    #[inline(never)]
    pub(super) fn wrong_epoch(&self, needs: &str, rank: Option<usize>) -> Error {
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

    fn check_no_access_epoch(&self) -> Result {
        match (self.epochs.get(), self.epochs.locked_targets.load(Relaxed)) {
            (Epoch::None | Epoch::Fenced, 0) => Ok(()),
            _ => Err(self.wrong_epoch("that to have ended", None)),
        }
    }

    fn check_no_exposure_epoch(&self) -> Result {
        match *self.epochs.exposed_to.lock().unwrap() {
            None => Ok(()),
            Some(_) => Err(error!(RmaSync, "{self} is in an epoch of MPI_Win_post, which MPI_Win_wait must end first")),
        }
    }

    pub(super) fn check_no_epoch(&self) -> Result {
        self.check_no_access_epoch().and_then(|()| self.check_no_exposure_epoch())
    }

    /// The ranks in the window of a group's members.
    fn ranks_of(&self, group: &Group) -> Result<Vec<usize>> {
        let outsider = |rank| error!(Group, "rank {rank} of group is not a member of {self}");
        let members = group.peers().enumerate();
        members.map(|(rank, peer)| self.team.group().rank_of(peer).ok_or_else(|| outsider(rank))).collect()
    }
}

/// Active-target synchronisation.
impl Window {
    /// `MPI_Win_fence`
    pub fn fence(&self, assertions: Assertions) -> Result {
        if self.epochs.get() != Epoch::InFence {
            self.check_no_epoch()?;
        }
        let completed = self.complete_all();
        // Operations take effect at once, so even a fence that ends no epoch must wait for the targets.
        plain::barrier(&self.team)?;
        self.epochs.set(if assertions.no_succeed { Epoch::None } else { Epoch::Fenced });
        completed
    }

    /// `MPI_Win_post`
    pub fn post(&self, group: &Group) -> Result {
        let origins = self.ranks_of(group)?;
        self.check_no_exposure_epoch()?;
        match self.epochs.get() {
            Epoch::InFence => return Err(self.wrong_epoch("that to have ended", None)),
            Epoch::Fenced => self.epochs.set(Epoch::None),
            _ => {}
        }
        *self.epochs.exposed_to.lock().unwrap() = Some(origins.len());
        for origin in origins {
            self.targets[origin].header.post(self.team.rank());
            self.targets[origin].neighbor.doorbell().ring();
        }
        Ok(())
    }

    /// `MPI_Win_start`. It waits for the targets' posts, after which their shared memory may be used too.
    pub fn start(&self, group: &Group) -> Result {
        let ranks = self.ranks_of(group)?;
        self.check_no_access_epoch()?;
        for &rank in &ranks {
            progress::wait_until(|| self.own().header.take_post(rank));
            self.targets[rank].access.store(Access::Started as u8, Relaxed);
        }
        *self.epochs.started_targets.lock().unwrap() = ranks;
        self.epochs.set(Epoch::Started);
        Ok(())
    }

    /// `MPI_Win_complete`
    pub fn complete(&self) -> Result {
        if self.epochs.get() != Epoch::Started {
            return Err(self.wrong_epoch("one of MPI_Win_start", None));
        }
        let (ranks, mut result) = (std::mem::take(&mut *self.epochs.started_targets.lock().unwrap()), Ok(()));
        for rank in ranks {
            let target = &self.targets[rank];
            result = result.and(self.complete_on(rank));
            target.access.store(Access::None as u8, Relaxed);
            target.header.complete();
            target.neighbor.doorbell().ring();
        }
        self.epochs.set(Epoch::None);
        result
    }

    /// Ends the exposure epoch if `are_complete` says so of that many origins.
    fn end_exposure(&self, are_complete: impl FnOnce(usize) -> bool) -> Result<bool> {
        let origins = *self.epochs.exposed_to.lock().unwrap();
        let is_over = are_complete(origins.ok_or_else(|| error!(RmaSync, "{self} is in no epoch of MPI_Win_post"))?);
        if is_over {
            *self.epochs.exposed_to.lock().unwrap() = None;
        }
        Ok(is_over)
    }

    /// `MPI_Win_wait`
    pub fn wait(&self) -> Result {
        let ended = self.end_exposure(|origins| {
            progress::wait_until(|| self.own().header.take_completions(origins));
            true
        });
        ended.map(drop)
    }

    /// `MPI_Win_test`
    pub fn test(&self) -> Result<bool> {
        self.end_exposure(|origins| {
            let is_over = self.own().header.take_completions(origins);
            if !is_over {
                progress::poll_once();
            }
            is_over
        })
    }
}

/// Passive-target synchronisation. A rank of `None` is `MPI_PROC_NULL`.
impl Window {
    fn acquire(&self, target: &Target, lock_type: LockType) {
        let ticket = target.header.lock().request(lock_type);
        progress::wait_until(|| target.header.lock().is_granted(ticket));
    }

    fn release(&self, target: &Target, lock_type: LockType) {
        if target.header.lock().release(lock_type) {
            self.targets.iter().for_each(|waiter| waiter.neighbor.doorbell().ring());
        }
    }

    /// `MPI_Win_lock`. It returns with the lock held.
    pub fn lock(&self, lock_type: LockType, rank: Option<usize>, assertions: Assertions) -> Result {
        let Some(rank) = rank else { return Ok(()) };
        if !matches!(self.epochs.get(), Epoch::None | Epoch::Fenced) {
            return Err(self.wrong_epoch("that to have ended", None));
        }
        let access = match lock_type {
            _ if assertions.no_check => Access::Unchecked,
            LockType::Shared => Access::Shared,
            LockType::Exclusive => Access::Exclusive,
        };
        let target = &self.targets[rank];
        if target.access.compare_exchange(Access::None as u8, access as u8, SeqCst, Relaxed).is_err() {
            return Err(error!(RmaSync, "{self} is in an epoch of MPI_Win_lock on rank {rank} already"));
        }
        self.epochs.set(Epoch::None);
        self.epochs.locked_targets.fetch_add(1, Relaxed);
        if !assertions.no_check {
            self.grant_head_start(std::slice::from_ref(target));
            self.acquire(target, lock_type);
        }
        Ok(())
    }

    /// `MPI_Win_unlock`
    pub fn unlock(&self, rank: Option<usize>) -> Result {
        let Some(rank) = rank else { return Ok(()) };
        let target = &self.targets[rank];
        if !target.is_locked() {
            return Err(self.wrong_epoch("one of MPI_Win_lock", Some(rank)));
        }
        let completed = self.complete_on(rank);
        match Access::from_integer(target.access.swap(Access::None as u8, SeqCst)) {
            Some(Access::Shared) => self.release(target, LockType::Shared),
            Some(Access::Exclusive) => self.release(target, LockType::Exclusive),
            _ => {}
        }
        self.epochs.locked_targets.fetch_sub(1, Relaxed);
        self.sync();
        completed
    }

    /// `MPI_Win_lock_all`. All ranks take the locks in the same order, so these calls cannot block each other.
    pub fn lock_all(&self, assertions: Assertions) -> Result {
        self.check_no_access_epoch()?;
        if !assertions.no_check {
            self.grant_head_start(&self.targets);
            self.targets.iter().for_each(|target| self.acquire(target, LockType::Shared));
        }
        self.epochs.set(if assertions.no_check { Epoch::AllUnchecked } else { Epoch::AllLocked });
        Ok(())
    }

    /// `MPI_Win_unlock_all`
    pub fn unlock_all(&self) -> Result {
        if !self.epochs.are_all_locked() {
            return Err(self.wrong_epoch("one of MPI_Win_lock_all", None));
        }
        let completed = self.complete_all();
        if self.epochs.get() == Epoch::AllLocked {
            self.targets.iter().for_each(|target| self.release(target, LockType::Shared));
        }
        self.epochs.set(Epoch::None);
        self.sync();
        completed
    }

    /// `MPI_Win_flush`, and `MPI_Win_flush_local` too: completing at the target costs no more.
    #[inline(always)]
    pub fn flush(&self, rank: Option<usize>) -> Result {
        let Some(rank) = rank else { return Ok(()) };
        if !self.epochs.are_all_locked() && !self.targets[rank].is_locked() {
            return Err(self.wrong_epoch("a lock", Some(rank)));
        }
        self.complete_on(rank)?;
        self.sync();
        Ok(())
    }

    /// `MPI_Win_flush_all` and `MPI_Win_flush_local_all`
    #[inline(always)]
    pub fn flush_all(&self) -> Result {
        if !self.epochs.are_all_locked() && self.epochs.locked_targets.load(Relaxed) == 0 {
            return Err(self.wrong_epoch("a lock", None));
        }
        self.complete_all()?;
        self.sync();
        Ok(())
    }

    /// `MPI_Win_sync`, which is allowed at any time. No later load passes an earlier store.
    #[inline(always)]
    pub fn sync(&self) {
        fence(SeqCst);
        self.count_call();
    }
}

/// Completion.
impl Window {
    #[inline(always)]
    pub(super) fn complete_on(&self, rank: usize) -> Result {
        self.remote.as_ref().map_or(Ok(()), |remote| remote.flush(rank))
    }

    #[inline(always)]
    fn complete_all(&self) -> Result {
        self.remote.as_ref().map_or(Ok(()), |remote| remote.flush_all())
    }

    /// The request of the operation that has just been started, and fetches data. Any other is locally
    /// complete when its call returns.
    #[inline(always)]
    pub fn fetching(&self, Pending(rank): Pending) -> Result<Request> {
        self.count_call();
        self.remote.as_ref().zip(rank).map_or(Ok(Request::COMPLETE), |(remote, rank)| remote.fetching(rank))
    }

    #[inline(always)]
    fn count_call(&self) {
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
