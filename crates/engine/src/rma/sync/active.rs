//! Active-target synchronisation (MPI 4.1 §12.5.1, §12.5.2): fences, and post, start, complete and wait.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::epoch::{Access, Assertions, Epoch};
use crate::base::error::Result;
use crate::coll::plain;
use crate::error;
use crate::object::Group;
use crate::op::Builtin;
use crate::progress::{self, Awaited};
use crate::rma::messages::channel::Depth;
use crate::rma::messages::remote::Remote;
use crate::rma::window::Window;
use crate::rma::wire::batch::Command;

impl Window {
    /// `MPI_Win_fence`
    pub fn fence(&self, assertions: Assertions) -> Result {
        if self.epochs.get() != Epoch::InFence {
            self.check_no_epoch()?;
        }
        // Operations take effect at once, so even a fence that ends no epoch must wait for the targets.
        let completed = match &self.remote {
            None => plain::barrier(&self.team),
            Some(remote) if self.spans_nodes && self.may_count_fences(remote) => self.fence_by_counts(remote),
            Some(remote) => remote.complete_all(Depth::Target).and(plain::barrier(&self.team)),
        };
        self.epochs.set(if assertions.no_succeed { Epoch::None } else { Epoch::Fenced });
        completed
    }

    /// After such a fence the target's server holds early operations back, and the NIC would go round it.
    fn may_count_fences(&self, remote: &Remote) -> bool {
        !remote.origin.uses_nic && self.ranks() <= skein_settings::get().rma.rma_counted_fence
    }

    /// Each target learns how many batches it has been sent, so no origin waits for a round trip before the collective.
    #[inline(never)]
    fn fence_by_counts(&self, remote: &Remote) -> Result {
        let completed = remote.complete_all(remote.active_depth());
        let mut batches = remote.origin.enter_fence();
        plain::allreduce(&self.team, &mut batches, Builtin::Sum)?;
        let fences = remote.server.pass_fence(batches[self.team.rank()])?;

        // An on-node origin's next operations do not go through the server, which could hold them back.
        let neighbors = &remote.server.neighbors;
        let (passed, all) = (self.targets[neighbors[0].0].header.fences_passed(), fences * neighbors.len() as u64);
        // Each releases what its server wrote, and acquires what the others' did.
        if passed.fetch_add(1, AcqRel) + 1 == all {
            remote.server.ring_node();
        }
        progress::wait_for(|| Awaited::team(&self.team), || passed.load(Acquire) >= all).and(completed)
    }

    /// The ranks in the window of a group's members.
    fn ranks_of(&self, group: &Group) -> Result<Vec<usize>> {
        let outsider = |rank| error!(Group, "rank {rank} of group is not a member of {self}");
        let members = group.peers().enumerate();
        members.map(|(rank, peer)| self.team.group().rank_of(peer).ok_or_else(|| outsider(rank))).collect()
    }

    /// `MPI_Win_post`
    pub fn post(&self, group: &Group) -> Result {
        let origins = self.ranks_of(group)?;
        self.team.check()?;
        self.check_no_exposure_epoch()?;
        match self.epochs.get() {
            Epoch::InFence => return Err(self.wrong_epoch("that to have ended", None)),
            Epoch::Fenced => self.epochs.set(Epoch::None),
            _ => {}
        }
        *self.epochs.exposed_to.lock() = Some(origins.len());
        for origin in origins {
            match self.targets[origin].neighbor {
                Some(neighbor) => {
                    self.targets[origin].header.post(self.team.rank());
                    neighbor.doorbell().ring();
                }
                None => self.off_node().post(origin),
            }
        }
        Ok(())
    }

    /// `MPI_Win_start`. It waits for the targets' posts, after which their shared memory may be used too.
    pub fn start(&self, group: &Group) -> Result {
        let ranks = self.ranks_of(group)?;
        self.team.check()?;
        self.check_no_access_epoch()?;
        for &rank in &ranks {
            progress::wait_for(|| Awaited::member(&self.team, rank), || self.own().header.take_post(rank))?;
        }
        for &rank in &ranks {
            self.targets[rank].access.store(Access::Started as u8, Relaxed);
            if self.targets[rank].neighbor.is_none() {
                self.off_node().origin.note_start(rank);
            }
        }
        *self.epochs.started_targets.lock() = ranks;
        self.epochs.set(Epoch::Started);
        Ok(())
    }

    /// `MPI_Win_complete`
    pub fn complete(&self) -> Result {
        if self.epochs.get() != Epoch::Started {
            return Err(self.wrong_epoch("one of MPI_Win_start", None));
        }
        let (ranks, mut result) = (std::mem::take(&mut *self.epochs.started_targets.lock()), Ok(()));
        let depth = self.remote.as_ref().map_or(Depth::Target, |remote| remote.active_depth());
        for &rank in ranks.iter().filter(|&&rank| self.targets[rank].neighbor.is_none()) {
            self.off_node().origin.send_command(rank, Command::Complete, depth);
        }
        for rank in ranks {
            let target = &self.targets[rank];
            result = result.and(self.complete_on(rank, depth));
            target.access.store(Access::None as u8, Relaxed);
            if let Some(neighbor) = target.neighbor.filter(|_| !result.as_ref().is_err_and(|error| error.is_fault())) {
                target.header.complete();
                neighbor.doorbell().ring();
            }
        }
        self.epochs.set(Epoch::None);
        result.and_then(|()| self.team.check_ongoing())
    }

    /// Ends the exposure epoch if `are_complete` says so of that many origins.
    fn end_exposure(&self, are_complete: impl FnOnce(usize) -> Result<bool>) -> Result<bool> {
        let origins = *self.epochs.exposed_to.lock();
        let is_over = are_complete(origins.ok_or_else(|| {
            self.team.check().err().unwrap_or_else(|| error!(RmaSync, "{self} is in no epoch of MPI_Win_post"))
        })?);
        if !matches!(is_over, Ok(false)) {
            *self.epochs.exposed_to.lock() = None;
        }
        is_over
    }

    /// `MPI_Win_wait`
    pub fn wait(&self) -> Result {
        let ended = self.end_exposure(|origins| {
            progress::wait_for(|| Awaited::team(&self.team), || self.own().header.take_completions(origins))
                .map(|()| true)
        });
        ended.map(drop)
    }

    /// `MPI_Win_test`
    pub fn test(&self) -> Result<bool> {
        self.end_exposure(|origins| {
            let is_over = self.own().header.take_completions(origins);
            if !is_over {
                progress::poll_once();
                self.team.check_ongoing()?;
            }
            Ok(is_over)
        })
    }
}
