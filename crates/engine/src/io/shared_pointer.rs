//! The shared file pointer (MPI 4.1 §14.4.4): a position in the view, kept in a window at rank 0.

use std::sync::Arc;

use super::collectives::{Collectives, now};
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::datatype::{Buffer, Datatype, Predefined};
use crate::object::Team;
use crate::op::{Builtin, Op};
use crate::rma::{Assertions, Depth, Place, Window};

/// The rank that holds the counter.
const HOME: usize = 0;

/// The window is in a passive-target epoch for all its life.
pub(super) struct SharedPointer(Ref<Window>);

impl SharedPointer {
    /// Collective. Rank 0's `position` counts.
    pub fn new(team: &Arc<Team>, position: usize) -> Result<Self> {
        let is_home = team.rank() == HOME;
        let pointer = Self(Window::allocate_without_locks(team, if is_home { size_of::<usize>() } else { 0 })?);
        let locked = pointer.0.lock_all(Assertions { no_check: true, ..Assertions::default() });
        let set = locked.and_then(|()| is_home.then(|| pointer.replace(position)).transpose());
        now(Collectives { team, blocking: true }.agree(set)).inspect_err(|_| pointer.0.abandon())?;
        Ok(pointer)
    }

    fn fetch_and(&self, op: Builtin, mut operand: usize) -> Result<usize> {
        let (mut old, word) = (0_usize, Datatype::predefined(Predefined::Uint64));
        // SAFETY: both words outlive the flush.
        unsafe {
            let [given, fetched] = [&raw mut operand, &raw mut old].map(|at| Some(Buffer::new(at.cast(), 1, word)));
            self.0.accumulate(given, fetched, Place::new(Some(HOME), 0, 1, word), Op::predefined(op))?;
        }
        self.0.flush(Some(HOME), Depth::Target)?;
        Ok(old)
    }

    /// Moves it on by `len`, and tells where it was.
    pub fn advance(&self, len: usize) -> Result<usize> {
        self.fetch_and(Builtin::Sum, len)
    }

    /// Sets it, and tells where it was.
    pub fn replace(&self, position: usize) -> Result<usize> {
        self.fetch_and(Builtin::Replace, position)
    }

    /// Collective.
    pub fn free(&self) -> Result {
        self.0.unlock_all().and(self.0.free())
    }
}
