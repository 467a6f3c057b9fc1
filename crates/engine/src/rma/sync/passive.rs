//! Passive-target synchronisation (MPI 4.1 §12.5.3, §12.5.4): locks and flushes. A rank of `None` is `MPI_PROC_NULL`.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use bytemuck::Contiguous;

use super::epoch::{Access, Assertions, Epoch};
use crate::base::error::Result;
use crate::error;
use crate::progress::{self, Awaited};
use crate::rma::header::lock::LockType;
use crate::rma::messages::channel::Depth;
use crate::rma::window::{Target, Window};
use crate::rma::wire::batch::Command;

/// Whether a fault may have left an operation half done. Its lock then stays taken, so that a rank which has not heard
/// of the fault yet waits until it has, and does not read the pieces.
fn is_cut_short(completed: &Result) -> bool {
    completed.as_ref().is_err_and(|error| error.is_fault())
}

impl Window {
    /// Takes the lock of an on-node target, which any member may hold. A failure leaves the ticket in the queue,
    /// where those behind it fail in turn.
    fn acquire(&self, target: &Target, lock_type: LockType) -> Result {
        let lock = target.header.lock();
        let ticket = lock.request(lock_type);
        progress::wait_for(|| Awaited::team(&self.team), || lock.is_granted(ticket))?;
        if self.spans_nodes && lock_type == LockType::Exclusive {
            progress::wait_for(|| Awaited::team(&self.team), || lock.bar_overtakers())?;
        }
        Ok(())
    }

    fn release(&self, target: &Target, lock_type: LockType) {
        if self.spans_nodes && lock_type == LockType::Exclusive {
            target.header.lock().admit_overtakers();
        }
        if target.header.lock().release(lock_type) {
            self.on_node_targets().filter_map(|waiter| waiter.neighbor).for_each(|waiter| waiter.doorbell().ring());
            target.header.ring_if_stalled(target.neighbor.expect("the target is on this node"));
        }
    }

    #[inline(never)]
    fn acquire_off_node(&self, rank: usize, lock_type: LockType) -> Result {
        let command = if lock_type == LockType::Shared { Command::LockShared } else { Command::LockExclusive };
        self.off_node().origin.send_command(rank, command, Depth::Target);
        self.complete_on(rank, Depth::Target)
    }

    /// Sends the unlock behind the operations, so that one round trip completes them.
    #[inline(never)]
    fn release_off_node(&self, rank: usize, lock_type: LockType) {
        let command = if lock_type == LockType::Shared { Command::UnlockShared } else { Command::UnlockExclusive };
        self.off_node().origin.send_command(rank, command, Depth::Target);
    }

    /// `MPI_Win_lock`. It returns with the lock held.
    pub fn lock(&self, lock_type: LockType, rank: Option<usize>, assertions: Assertions) -> Result {
        let Some(rank) = rank else { return Ok(()) };
        self.team.check()?;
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
            self.grant_head_start(std::iter::once(target));
            let acquired = match target.neighbor {
                Some(_) => self.acquire(target, lock_type),
                None => self.acquire_off_node(rank, lock_type),
            };
            if acquired.as_ref().is_err_and(|error| error.is_fault()) {
                target.access.store(Access::None as u8, SeqCst);
                self.epochs.locked_targets.fetch_sub(1, Relaxed);
            }
            return acquired;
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
        let held = match Access::from_integer(target.access.load(Relaxed)) {
            Some(Access::Shared) => Some(LockType::Shared),
            Some(Access::Exclusive) => Some(LockType::Exclusive),
            _ => None,
        };
        if let (Some(lock_type), None) = (held, target.neighbor) {
            self.release_off_node(rank, lock_type);
        }
        let completed = self.complete_on(rank, Depth::Target);
        target.access.store(Access::None as u8, SeqCst);
        if let (Some(lock_type), Some(_), false) = (held, target.neighbor, is_cut_short(&completed)) {
            self.release(target, lock_type);
        }
        self.epochs.locked_targets.fetch_sub(1, Relaxed);
        self.sync();
        completed.and_then(|()| self.team.check())
    }

    /// `MPI_Win_lock_all`. All ranks of a node take its locks in the same order, so these calls cannot block each
    /// other. An off-node rank's lock is asked for with the first operation on it.
    pub fn lock_all(&self, assertions: Assertions) -> Result {
        self.team.check()?;
        self.check_no_access_epoch()?;
        if !assertions.no_check {
            self.grant_head_start(self.on_node_targets());
            for (taken, target) in self.on_node_targets().enumerate() {
                let give_back =
                    || self.on_node_targets().take(taken).for_each(|held| self.release(held, LockType::Shared));
                self.acquire(target, LockType::Shared).inspect_err(|_| give_back())?;
            }
            if self.spans_nodes {
                self.off_node().origin.lock_late();
            }
        }
        self.epochs.set(if assertions.no_check { Epoch::AllUnchecked } else { Epoch::AllLocked });
        Ok(())
    }

    /// `MPI_Win_unlock_all`
    pub fn unlock_all(&self) -> Result {
        if !self.epochs.are_all_locked() {
            return Err(self.wrong_epoch("one of MPI_Win_lock_all", None));
        }
        if self.spans_nodes {
            self.off_node().origin.unlock_late();
        }
        let completed = self.complete_all(Depth::Target);
        if self.epochs.get() == Epoch::AllLocked && !is_cut_short(&completed) {
            self.on_node_targets().for_each(|target| self.release(target, LockType::Shared));
        }
        self.epochs.set(Epoch::None);
        self.sync();
        completed.and_then(|()| self.team.check())
    }

    /// `MPI_Win_flush` and `MPI_Win_flush_local`
    #[inline(always)]
    pub fn flush(&self, rank: Option<usize>, depth: Depth) -> Result {
        let Some(rank) = rank else { return Ok(()) };
        if !self.epochs.are_all_locked() && !self.targets[rank].is_locked() {
            return Err(self.wrong_epoch("a lock", Some(rank)));
        }
        self.complete_on(rank, depth)?;
        self.sync();
        self.team.check()
    }

    /// `MPI_Win_flush_all` and `MPI_Win_flush_local_all`
    #[inline(always)]
    pub fn flush_all(&self, depth: Depth) -> Result {
        if !self.epochs.are_all_locked() && self.epochs.locked_targets.load(Relaxed) == 0 {
            return Err(self.wrong_epoch("a lock", None));
        }
        self.complete_all(depth)?;
        self.sync();
        self.team.check()
    }

    /// `MPI_Win_sync`, which is allowed at any time. No later load passes an earlier store.
    #[inline(always)]
    pub fn sync(&self) {
        fence(SeqCst);
        self.count_call();
    }
}
