//! Collectives (MPI 4.1 chapter 6 and §8.6). `docs/mpi/collectives.md` describes them.
//!
//! A [`Call`] is run, started or made persistent. A blocking one first tries [`shm`], also within each node of a team that spans nodes. Otherwise [`select`] picks an
//! [`algorithm`], which writes a [`schedule`], and [`messages`] runs that. A team that spans
//! nodes has a [layout](algorithm::layout), and algorithms of two levels.
//!
//! All members call a team's collectives in the same order, and never two at once.
//!
//! A part uses none of a higher level.
//!
//! | Level | Part | Job |
//! |---|---|---|
//! | 4 | `shm` | Collectives in the shared memory of one node |
//! | 4 | `messages` | Running schedules |
//! | 4 | `nodes` | Teams that span nodes |
//! | 3 | `simulation` | Testing schedules without a transport |
//! | 2 | `algorithm` | Writing schedules |
//! | 1 | `select` | Choosing an algorithm |
//! | 1 | `schedule` | What one rank does in one collective, as data |

mod algorithm;
mod call;
mod device;
mod ibarrier;
mod messages;
mod nodes;
mod outline;
pub mod plain;
mod post;
mod purpose;
mod request;
mod schedule;
pub mod select;
mod shm;
#[cfg(test)]
mod simulation;
mod state;
pub mod timing;
mod waitlist;

use std::sync::Arc;

pub use algorithm::{Neighbors, Root, Sizes};
pub use call::{Blocks, Call};
pub use messages::execution::Form;
pub use messages::operation::Operation;
pub use outline::Outline;
pub use post::Post;
pub use purpose::Purpose;
pub use request::{init, start};
pub use select::Collective;

use self::algorithm::Shape;
use self::algorithm::layout::Layout;
use self::messages::execution::{Channel, Execution, Operands};
use self::nodes::across::Across;
use self::state::State;
use crate::base::error::Result;
use crate::datatype::Buffer;
use crate::object::Team;
use crate::sys::gpu;

/// Sets up now what the team's first blocking barrier would, so that nonblocking ones have it from the start. It is
/// collective.
pub fn prepare(team: &Arc<Team>) {
    if let Some(across) = &State::of(team).across {
        across.prepare(team);
    }
}

/// Whether an exchange on an intracommunicator's team should cost by its real partners, and so find them by [`Post`].
pub fn prefers_sparse(team: &Team) -> bool {
    use select::Algorithm::{Checked, Sparse};
    matches!(messages::execution::preferred(team, Collective::Alltoallv, 0), Checked | Sparse)
}

/// Runs a blocking collective. Passing `call` on by value before the board has had it would cost a hundred instructions.
#[inline(always)]
pub fn run(team: &Arc<Team>, call: Call) -> Result {
    team.check()?;
    if call.is_on_device() {
        return device::run(team, call);
    }
    if call.collective == Collective::Barrier && call.purpose.is_none() && gpu::may_be_in_use() {
        return device::barrier(team);
    }
    // Another thread may free the datatypes while this one waits.
    let _held = (call.send.first().map(Buffer::hold), call.receive.first().map(Buffer::hold));
    if let Collective::Scatter | Collective::Scatterv | Collective::Allgatherv | Collective::Alltoallv = call.collective
    {
        return run_blocks(team, call);
    }
    // A closure would take a copy of the call even when it is not run.
    let Some(outcome) = shm::run(team, &call) else { return run_otherwise(team, call) };
    call.discard();
    outcome
}

#[inline(never)]
fn run_blocks(team: &Arc<Team>, call: Call) -> Result {
    let _held = Vec::from_iter(call.send.uneven_datatypes().chain(call.receive.uneven_datatypes()).cloned());
    shm::run_blocks(team, &call).unwrap_or_else(|| run_otherwise(team, call))
}

/// For a call that the flat board has not taken.
#[inline(never)]
fn run_otherwise(team: &Arc<Team>, call: Call) -> Result {
    let state = State::of(team);
    if let (Collective::Barrier, None, Some(across)) = (call.collective, call.purpose, &state.across) {
        return barrier_across_nodes(team, across, state.wide.as_deref());
    }
    if let Some(outcome) = state.wide.as_ref().and_then(|wide| wide.run(team, &call)) {
        return outcome;
    }
    messages::operation::run(team, call)
}

/// A blocking barrier, in which a node's ranks meet on a board.
fn barrier_across_nodes(team: &Arc<Team>, across: &Across, wide: Option<&shm::Wide>) -> Result {
    across.prepare(team);
    let mut channel = Channel::new(team, Form::Blocking, None);
    channel.pace(Collective::Barrier);
    let algorithm = channel.choose(Collective::Barrier, 0);
    let by_messages = |layout: Option<Arc<Layout>>| {
        let shape = Shape { layout, ..Shape::new(Collective::Barrier, Sizes::Even(0), Sizes::Even(0)) };
        let operands = Operands::new(&Blocks::Absent, &Blocks::Absent, None);
        Operation::Scheduled(Execution::new(channel, shape, algorithm, operands)?).finish()
    };
    match wide.filter(|_| algorithm.has_levels()).and_then(|wide| wide.claim(team)) {
        Some(claim) => claim.meet_around(|| by_messages(Some(across.leaders_alone()))),
        None => by_messages(None),
    }
}
