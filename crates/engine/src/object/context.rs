//! Matching contexts, which keep the traffic of different teams apart (MPI 4.1 §7.1.2).
//!
//! Each receiver chooses its own, and senders stamp the receiver's on their messages. So members need not agree on a
//! value, any number of teams can be made at once, and an arriving message finds its queues by index. A context
//! accepts messages from the moment that it is reserved, since a peer may finish making the team first.
//!
//! An id has, from the low bits up, 3 bits of [`Space`], 23 of slot, and 6 of generation. No id is given out again
//! while a peer may still send to it; [`slots`] sees to that.

pub mod slots;

use std::sync::Arc;

use super::team::{Members, Team};
use crate::base::error::Result;

const SPACE_BITS: u32 = 3;
const INDEX_BITS: u32 = SPACE_BITS + 23;

/// The separate kinds of traffic within a context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Space {
    /// The user's point-to-point messages.
    User,
    Collective,
    /// The library's own point-to-point messages.
    Internal,
    Partitioned,
    /// Messages that go to a handler instead of a receive.
    Service,
    /// Collectives within one side of an intercommunicator.
    Local,
    /// Collectives of processes that share no team yet, and so are matched by peer and not by rank.
    Founding,
}

impl Space {
    /// The id of this space in the context that `id` is a space of.
    pub fn of(self, id: u32) -> u32 {
        id >> SPACE_BITS << SPACE_BITS | self as u32
    }

    /// Whether `id` lies in this space.
    #[inline]
    pub fn contains(self, id: u32) -> bool {
        id % (1 << SPACE_BITS) == self as u32
    }
}

/// The place of a context and space in a table. It is the same for all generations.
#[inline]
pub fn index(id: u32) -> usize {
    id as usize % (1 << INDEX_BITS)
}

/// The number of a context's slot.
pub fn slot(id: u32) -> usize {
    index(id) >> SPACE_BITS
}

/// Whether `id` is, or is a space of, a context that is reserved now.
pub fn is_live(id: u32) -> bool {
    slots::lock().is_live(Space::User.of(id))
}

/// The team that has the context of which `id` is a space. For an intercommunicator it is the whole.
pub fn team(id: u32) -> Option<Arc<Team>> {
    slots::lock().team(Space::User.of(id))
}

/// The id of each space of the context `id`.
pub fn spaces(id: u32) -> std::ops::Range<u32> {
    id..id + (1 << SPACE_BITS)
}

/// A reserved context. Dropping it frees the slot.
pub struct Context(u32);

impl Context {
    /// That of `MPI_COMM_WORLD`.
    pub const WORLD: Self = Self(0);
    /// That of `MPI_COMM_SELF`.
    pub const SELF: Self = Self(1 << SPACE_BITS);
    /// The one on which processes meet that have no communicator in common.
    pub const COMMON: Self = Self(2 << SPACE_BITS);

    pub fn reserve() -> Result<Self> {
        slots::lock().reserve().map(Self)
    }

    /// What the other members need in order to send here.
    #[inline]
    pub fn id(&self) -> u32 {
        self.0
    }
}

/// Records a new team and its groups: they know the id of its context, and this process knows theirs.
pub(super) fn share(team: &Arc<Team>, local: &Members, remote: Option<&Members>) {
    let (id, mut slots) = (team.context(Space::User), slots::lock());
    slots.share(id, local.clone(), remote.cloned());
    slots.enrol(id, team);
}

impl Drop for Context {
    fn drop(&mut self) {
        if !slots::is_fixed(self.0) {
            let groups = slots::lock().vacate(self.0, crate::transport::Peer::me());
            // Outside the lock, since they may hold the last reference to a session.
            drop(groups);
        }
    }
}
