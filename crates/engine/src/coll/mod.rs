//! Collectives (MPI 4.1 chapter 6 and §8.6). `docs/mpi/collectives.md` describes them.
//!
//! A [`Call`] is run, started or made persistent. A blocking one first tries [`shm`]. Otherwise [`select`] picks an
//! [`algorithm`], which writes a [`schedule`], and an [`execution`] runs that on messages. A team that spans
//! nodes has a [`layout`], and algorithms of two levels.
//!
//! All members call a team's collectives in the same order, and never two at once.

mod across;
mod algorithm;
mod broadcast;
mod call;
mod execution;
mod ibarrier;
mod layout;
mod operation;
mod outline;
pub mod plain;
mod purpose;
mod request;
mod schedule;
pub mod select;
mod shm;
#[cfg(test)]
mod simulation;
pub mod timing;
mod triggered;
mod waitlist;
mod workspace;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

pub use algorithm::{Neighbors, Root, Sizes};
pub use call::{Blocks, Call};
pub use execution::Form;
pub use operation::Operation;
pub use outline::Outline;
pub use purpose::Purpose;
pub use request::{init, start};
pub use select::Collective;

use crate::base::error::Result;
use crate::datatype::Buffer;
use crate::object::Team;
use crate::runtime;
use crate::transport::Peer;

/// How many calls in a row may end without the other ranks, before one waits for its receivers.
const MOST_CALLS_AHEAD: u32 = 256;

/// What collectives keep for a team.
struct State {
    /// By collective: whether it uses the board at any size.
    shares: [bool; Collective::COUNT],
    board: shm::Lazy<shm::Board>,
    ibarriers: ibarrier::Series,
    /// Present if the team spans nodes. Founding teams and intercommunicators go without.
    across: Option<Box<across::Across>>,
    /// It has many ranks of one job, all on one node whose CPUs they share. The members agree on this.
    is_crowd: bool,
    /// The calls by messages since the last that had to wait for other ranks.
    calls_ahead: AtomicU32,
}

impl State {
    #[inline]
    fn of(team: &Team) -> &Self {
        team.collectives.get().unwrap_or_else(|| Self::make(team))
    }

    #[cold]
    fn make(team: &Team) -> &Self {
        let is_ordinary = team.size() > 1 && !team.is_inter() && !team.is_founding();
        let across = is_ordinary.then(|| across::Across::of(team)).flatten();
        let may_share = is_ordinary && across.is_none();
        let shares =
            Collective::ALL.map(|collective| may_share && select::current().ever_shares(collective, team.size()));
        let is_crowd = may_share
            && team.size() > select::FLAT_RANKS
            && team.group().session.is_none()
            && runtime::is_agreed_crowded()
            && team.group().peers().all(Peer::is_of_our_job);
        team.collectives.get_or_init(|| Self {
            shares,
            board: shm::Lazy::default(),
            ibarriers: ibarrier::Series::default(),
            across,
            is_crowd,
            calls_ahead: AtomicU32::new(0),
        })
    }

    /// Counts a call by messages, and says whether it is time for one that waits for its receivers.
    fn is_far_ahead(&self, collective: Collective) -> bool {
        let calls = if collective.lets_ranks_run_ahead() { self.calls_ahead.load(Relaxed) + 1 } else { 0 };
        self.calls_ahead.store(calls % MOST_CALLS_AHEAD, Relaxed);
        calls == MOST_CALLS_AHEAD
    }
}

/// Sets up now what the team's first blocking barrier would, so that nonblocking ones have it from the start. It is
/// collective.
pub fn prepare(team: &Arc<Team>) {
    if let Some(across) = &State::of(team).across {
        across.prepare(team);
    }
}

/// Runs a blocking collective.
#[inline(always)]
pub fn run(team: &Arc<Team>, call: Call) -> Result {
    // Another thread may free the datatypes while this one waits.
    let _held = (call.send.first().map(Buffer::hold), call.receive.first().map(Buffer::hold));
    if let Collective::Scatter | Collective::Scatterv | Collective::Allgatherv | Collective::Alltoallv = call.collective
    {
        return run_blocks(team, call);
    }
    shm::run(team, &call).unwrap_or_else(|| run_by_messages(team, call))
}

#[inline(never)]
fn run_blocks(team: &Arc<Team>, call: Call) -> Result {
    let _held = Vec::from_iter(call.send.uneven_datatypes().chain(call.receive.uneven_datatypes()).cloned());
    shm::run_blocks(team, &call).unwrap_or_else(|| run_by_messages(team, call))
}

#[inline(never)]
fn run_by_messages(team: &Arc<Team>, call: Call) -> Result {
    if let (Collective::Barrier, None, Some(across)) = (call.collective, call.purpose, &State::of(team).across) {
        return across.barrier(team);
    }
    let mut operation = Operation::new(team, call, Form::Blocking)?;
    operation.pace();
    operation.finish()
}
