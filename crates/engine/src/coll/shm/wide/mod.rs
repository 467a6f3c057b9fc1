//! Blocking collectives of many ranks in shared memory, along a tree that follows the machine.
//!
//! On a *wide board* a member reads only what its parent and its children post. It serves a team with too many ranks
//! for the flat board, and each node of a team that spans nodes, whose [leaders](crate::coll::nodes::leaders) go on by messages.
//!
//! This file claims the board and decides whether a call runs on it. As on the flat board, a call takes its round even
//! if it goes on by messages, so that members whose lengths differ get an error.

mod board;
mod calls;
mod flow;
mod movement;
mod recipe;
mod reduction;
mod seat;
mod shape;
mod stream;
#[cfg(test)]
mod tests;
mod uneven;

use std::sync::Arc;

use board::{MOST_SLOTS, Part, Port, WideBoard};
use recipe::Ranked;
use seat::Seat;
use shape::Tree;

use super::claim::{Backing, Lazy, SharedBlocks};
use super::slot;
use crate::base::error::Result;
use crate::coll::algorithm::{Root, leaders};
use crate::coll::call::Call;
use crate::coll::messages::operation::allgather_by_messages;
use crate::coll::nodes::across::Across;
use crate::coll::plain::Maybe;
use crate::coll::select::{self, Algorithm, Collective};
use crate::coll::state::{State, is_crowded};
use crate::object::{Space, Team};
use crate::runtime::{self, Locality};

/// How many members form a group. A head's reads of their lines overlap, so up to about this many cost less than the
/// two hand-overs of another level.
const FAN_IN: usize = 8;

/// The same where members share their CPUs. There each level makes all of them take another turn on a CPU.
const CROWDED_FAN_IN: usize = 256;

/// How many rounds a member may be ahead of a neighbor, unless the node is crowded.
const SLOTS: usize = 32;

/// What a team keeps for its wide board.
pub struct Wide {
    /// By collective: whether it uses the board at any size.
    shares: [bool; Collective::COUNT],
    /// The number of ranks by which rules are looked up: those for few ranks are meant for the flat board.
    ranks: usize,
    claim: Lazy<Claim>,
}

/// The board of a team, once all its members have one.
pub struct Claim {
    board: WideBoard,
    /// The greatest [`Seat::dispersion`] of all nodes, and the same for [`Seat::most_operands`].
    dispersion: usize,
    most_operands: usize,
    /// Whether the team's barrier is the sense-reversing one, on a flat board, once it has that.
    counts_arrivals: bool,
    /// The number of this node in the team's layout.
    node: usize,
    _memory: SharedBlocks,
}

impl Wide {
    /// Whether a team that has a wide board runs a collective there, if it does so in shared memory at all.
    pub fn takes(collective: Collective) -> bool {
        use Collective::*;
        !matches!(collective, Alltoall | Alltoallv | NeighborAllgather | NeighborAlltoall)
    }

    /// For a team of `size` on one node, or else `across` nodes.
    pub fn new(size: usize, across: Option<&Across>) -> Box<Self> {
        use Collective::*;
        let (selection, ranks) = (select::current(), size.max(select::FLAT_RANKS + 1));
        let shares = Collective::ALL.map(|collective| match (collective, across) {
            (Barrier, Some(_)) => false,
            (Scan | Exscan, Some(across)) if across.layout.stretches().len() > 1 => false,
            (_, Some(across)) if !across.is_for_leaders(collective, 0) => false,
            _ => Self::takes(collective) && selection.ever_shares(collective, ranks),
        });
        Box::new(Self { shares, ranks, claim: Lazy::default() })
    }

    /// Calls that find none count towards claiming it.
    #[inline]
    pub fn claim(&self, team: &Arc<Team>) -> Option<&Claim> {
        self.claim.get().or_else(|| self.claim.want_from(|| Claim::new(team)))
    }

    /// Runs a blocking call, or gives `None` on all members if it has to go by messages.
    pub fn run(&self, team: &Arc<Team>, call: &Call) -> Option<Result> {
        let (Root::Rank(root), true) = (call.root, self.shares[call.collective as usize]) else { return None };
        let across = State::of(team).across.as_deref();
        // Between nodes, only the tags of messages keep the library's own collectives apart from the program's.
        if call.purpose.is_some() && across.is_some() {
            return None;
        }
        let reducer = call.op.zip(call.vector()).map(|(op, vector)| op.reducer(vector.datatype())).transpose().ok()?;
        if reducer.as_ref().is_some_and(|reducer| reducer.kernel().is_none()) {
            return None;
        }
        let claim = self.claim(team)?;
        if claim.counts_arrivals
            && (call.collective, call.purpose) == (Collective::Barrier, None)
            && let Some(outcome) = super::run_sense_barrier(team)
        {
            return Some(outcome);
        }
        calls::Caller { team, call, root, claim, across, ranks: self.ranks }.run(reducer.as_ref()).transpose()
    }
}

impl Claim {
    /// One node's part in a barrier across nodes. Its leader runs `between` when all have arrived, and then releases
    /// them.
    pub fn meet_around(&self, between: impl FnOnce() -> Result) -> Result {
        self.board.round((slot::code(Collective::Barrier, None), 0), |round, _| flow::meet(round, between))
    }

    /// Collective over `team`. It gives `None` on all members or on none.
    #[cold]
    fn new(team: &Arc<Team>) -> Option<Self> {
        let across = State::of(team).across.as_deref();
        let node = across.map_or(0, |across| across.layout.node_of(team.rank()));
        let ranks = across.map_or_else(|| Vec::from_iter(0..team.size()), |across| across.layout.members(node));
        let member = ranks.binary_search(&team.rank()).expect("a process is on its node");

        // Processes that take turns on their CPUs gain nothing from being near each other.
        let all = allgather_by_messages(team, Maybe::new((!is_crowded(team)).then(runtime::locality))).ok()?;
        let places: Option<Vec<_>> = ranks.iter().map(|&rank| all[rank].get()).collect();
        drop(all);
        let is_crowded = places.is_none();
        let places = places.unwrap_or_else(|| vec![Locality::default(); ranks.len()]);
        let fan_in = skein_settings::get().coll.coll_fan_in.unwrap_or(if is_crowded { CROWDED_FAN_IN } else { FAN_IN });
        let lower = across.map_or(Some(Vec::new()), |across| leaders::lower_blocks(&across.layout, node));
        let ranked = Ranked { tree: &Tree::new(&places, fan_in), ranks: &ranks, size: team.size() };
        let seat = Seat::new(&ranked, member, lower);

        let partners = Vec::from_iter(seat.neighbors.iter().map(|&member| ranks[member]).chain([team.rank()]));
        let memory = SharedBlocks::new(team, &partners, size_of::<Part>(), Backing::WhenTouched)?;
        let port = |(&rank, base): (&usize, &*mut u8)| Port {
            part: base.cast(),
            doorbell: team.group().peer(rank).neighbor().expect("its part is mapped").doorbell(),
        };
        let ports = partners.iter().zip(&memory.bases).map(port).collect();
        let mut loads = vec![[seat.dispersion, seat.most_operands].map(|it| u16::try_from(it).unwrap_or(u16::MAX))];
        if across.is_some() {
            loads = allgather_by_messages(team, loads[0]).ok()?;
        }
        let [dispersion, most_operands] = [0, 1].map(|kind| loads.iter().map(|it| it[kind].into()).max().unwrap_or(1));
        let slots = if is_crowded { MOST_SLOTS } else { SLOTS };
        // SAFETY: the memory has a zeroed part of each partner, and is dropped after the board.
        let board = unsafe { WideBoard::new(seat, ports, slots, team.context(Space::User)) };
        let barrier = match is_crowded && team.size() > select::FLAT_RANKS {
            true => select::current().best_when_crowded(Collective::Barrier, team.size(), 0),
            false => select::current().best(Collective::Barrier, team.size(), 0),
        };
        let counts_arrivals = barrier == Algorithm::Sense;
        Some(Self { board, dispersion, most_operands, counts_arrivals, node, _memory: memory })
    }
}
