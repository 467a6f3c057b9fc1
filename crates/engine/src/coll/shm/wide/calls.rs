//! Each collective's round on a wide board: whether the board carries its data, and the checks of its lengths.
//!
//! Every function gives `None` on all members if the call goes on by messages.

use std::sync::Arc;

use super::Claim;
use super::board::{Fault, Outcome, RING};
use super::flow::{self, Filler};
use super::movement::{Work, block, check_share, keep};
use super::reduction::Reduction;
use crate::base::error::Result;
use crate::coll::call::{Blocks, Call, check_size};
use crate::coll::messages::broadcast;
use crate::coll::messages::execution::{Channel, Form, numbered_tag};
use crate::coll::nodes::across::Across;
use crate::coll::nodes::leaders::Leaders;
use crate::coll::purpose::Purpose;
use crate::coll::select::{self, Algorithm, Collective};
use crate::coll::shm::reduction::TILE;
use crate::coll::shm::slot;
use crate::coll::shm::stream::pieces;
use crate::datatype::Buffer;
use crate::object::{Space, Team};
use crate::op::Reducer;
use crate::progress::{self, Mode, Owner, Pattern, Request};

/// The most that the top holds in its own memory, whatever the rules say.
const MOST_HELD: usize = 4 << 20;

/// A longer broadcast across nodes is cut into pieces, so that its steps overlap. That is left to messages.
const LONGEST_BCAST_ACROSS: usize = 64 << 10;

/// A longer block of a `MPI_Gatherv` is a message of its own, whatever the rules say, since the top holds them all.
const LONGEST_LABELLED: usize = 4 << 10;

/// The rules for scans are meant for heads with up to this many operands.
const SCAN_OPERANDS: usize = 8;

pub struct Caller<'a> {
    pub team: &'a Arc<Team>,
    pub call: &'a Call<'a>,
    pub root: usize,
    pub claim: &'a Claim,
    pub across: Option<&'a Across>,
    /// The number of ranks by which rules are looked up.
    pub ranks: usize,
}

impl Caller<'_> {
    /// A reduction has a `reducer`, with a kernel.
    pub fn run(&self, reducer: Option<&Reducer>) -> Result<Option<()>> {
        use Collective::*;
        let reduction = reducer.zip(self.call.vector()).and_then(|(reducer, input)| {
            let is_pooled = self.claim.dispersion > 1 && self.across.is_none() && reducer.ignores_order();
            reducer.kernel().map(|kernel| Reduction { reducer, kernel, input, is_pooled })
        });
        match (self.call.collective, reduction) {
            (Scan | Exscan, Some(reduction)) => self.scan(reduction),
            (_, Some(reduction)) => self.reduce(reduction),
            (Barrier, _) => self.carry(0, |work| flow::meet(work.round, || Ok(()))).map(Some),
            (Bcast, _) => self.bcast().map(Some),
            (Gather, _) => self.gather(),
            (Gatherv, _) => self.gather_uneven().map(Some),
            (Scatter | Scatterv, _) => self.scatter(),
            (Allgather | Allgatherv, _) => self.allgather(),
            (collective, _) => unreachable!("{collective:?} does not use a wide board"),
        }
    }

    /// Whether the rules give shared memory to a call of so many bytes.
    fn is_shared(&self, bytes: usize) -> bool {
        select::current().best(self.call.collective, self.ranks, bytes).is_shared()
    }

    /// Whether the board carries a call of `bytes` for which the top holds `held`. Across nodes it must be one for leaders.
    fn carries(&self, bytes: usize, held: usize) -> bool {
        self.is_shared(bytes) && held <= MOST_HELD && self.is_for_leaders(bytes)
    }

    fn is_for_leaders(&self, bytes: usize) -> bool {
        self.across.is_none_or(|across| across.is_for_leaders(self.call.collective, bytes))
    }

    fn count(&self) {
        select::count_use(self.call.collective, Algorithm::Shared);
        if self.across.is_some() {
            select::count_use(self.call.collective, Algorithm::TwoLevel);
        }
    }

    /// Runs a round of a call whose data has `length` bytes. Across nodes it takes the place of one by messages.
    #[inline]
    fn round<T>(&self, length: usize, body: impl FnOnce(Work) -> Outcome<T>) -> Result<T> {
        let leaders = self
            .across
            .map(|across| Leaders::new(Channel::new(self.team, Form::Blocking, None), &across.layout, self.claim.node));
        self.claim.board.round((slot::code(self.call.collective, self.call.purpose), length), |round, scratch| {
            body(Work { round, scratch, leaders: leaders.as_ref() })
        })
    }

    /// Like [`Caller::round`], for a call that is known to be carried.
    #[inline]
    fn carry<T>(&self, length: usize, body: impl FnOnce(Work) -> Outcome<T>) -> Result<T> {
        self.count();
        self.round(length, body)
    }

    /// The round of a call that goes on by messages. On one node the members compare their lengths in it. Across nodes
    /// they must all go on, since those of the other nodes do.
    fn decline(&self, length: usize) -> Result<Option<()>> {
        let call = (slot::code(self.call.collective, self.call.purpose), length);
        self.claim
            .board
            .round(call, |round, _| if self.across.is_some() { Ok(()) } else { flow::meet(round, || Ok(())) })?;
        Ok(None)
    }

    fn is_root(&self) -> bool {
        self.team.rank() == self.root
    }

    /// What the others give to a root is only the root's concern, so it alone hears of a discord.
    fn for_root(&self, outcome: Outcome) -> Outcome {
        if matches!(outcome, Err(Fault::Discord(_))) && !self.is_root() { Ok(()) } else { outcome }
    }

    /// Everything follows the length that the root posts, whatever the other ranks expect.
    fn bcast(&self) -> Result {
        let buffer = self.call.receive.first().expect("a rank has a buffer");
        let carries = |length| self.carries(length, 0) && (self.across.is_none() || length <= LONGEST_BCAST_ACROSS);
        let (length, has_come) = self.round(0, |work| work.bcast(buffer, self.root, carries))?;
        if !has_come {
            return broadcast::run_body(self.team, buffer, self.root, length, self.call.purpose);
        }
        self.count();
        broadcast::check_length(length, buffer)
    }

    /// The caller's own block of the receive buffer, with what it sends copied there unless that is in place.
    fn place_own_block(&self) -> (Buffer<'_>, Result) {
        let own = block(&self.call.receive, self.team.rank());
        let length = self.call.send.first().map_or(own.bytes(), |send| keep(send, Some(own)));
        let is_exact = self.call.collective.needs_exact_sizes();
        (own, check_size(is_exact, format_args!("a block of the send buffer"), length, own.bytes()))
    }

    fn gather(&self) -> Result<Option<()>> {
        let (send, receive) = (self.call.send.first(), self.call.receive.first());
        let length = receive.or(send).expect("a rank has a buffer").bytes();
        if !self.carries(length, length.saturating_mul(self.team.size())) {
            return self.decline(length);
        }
        let (mine, checked) =
            send.filter(|_| !self.is_root()).map_or_else(|| self.place_own_block(), |it| (it, Ok(())));
        self.carry(length, |work| self.for_root(work.gather(mine, &self.call.receive, self.root)))
            .and(checked)
            .map(Some)
    }

    /// Only a sender knows that its block is too long for the board. It says so there, and sends the root a message.
    fn gather_uneven(&self) -> Result {
        let (team, receive) = (self.team, &self.call.receive);
        // Another thread may free the datatype while this one waits.
        let _held = Vec::from_iter(receive.uneven_datatypes().cloned());
        let (mine, mut checked) = match self.call.send.first() {
            Some(send) if !self.is_root() => (send, Ok(())),
            _ => (Buffer::empty(), self.place_own_block().1),
        };
        // Across nodes, a block that is carried saves the network a message.
        let is_worthwhile = self.across.is_some() || self.is_shared(mine.bytes());
        let is_carried = self.is_root() || (is_worthwhile && mine.bytes() <= LONGEST_LABELLED);
        let mut requests: Vec<Result<Request>> = Vec::new();
        let outcome = self.carry(0, |work| {
            let tag = numbered_tag(Purpose::LongBlocks, work.round.number);
            if !is_carried {
                requests.push(progress::send(team.route(Space::Collective, self.root), tag, mine, Mode::Standard));
            }
            let take = |rank: usize, data: Option<&[u8]>| match (data, block(receive, rank)) {
                _ if rank == self.root => {}
                (Some(data), into) => {
                    let len = data.len();
                    // SAFETY: the block is there, and the buffer is one for receiving.
                    unsafe { Filler::new([into].into_iter()).put(data.as_ptr(), len) };
                    if checked.is_ok() {
                        checked = check_size(false, format_args!("the message from rank {rank}"), len, into.bytes());
                    }
                }
                (None, into) => {
                    let pattern = Pattern::new(team, Space::Collective, Some(rank), Some(tag));
                    requests.push(progress::receive(pattern, into, Owner::default));
                }
            };
            self.for_root(work.gather_uneven(is_carried.then_some(mine), self.root, take))
        });
        requests.into_iter().map(|request| request?.wait().1).fold(outcome.and(checked), Result::and)
    }

    fn allgather(&self) -> Result<Option<()>> {
        let (all, size) = (&self.call.receive, self.team.size());
        let (length, total) = match all {
            Blocks::Even(first) => (first.bytes(), first.bytes() * size),
            _ => {
                let total = (0..size).fold(0, |total: usize, rank| total.saturating_add(block(all, rank).bytes()));
                (total, total)
            }
        };
        if !self.carries(total / size, total) {
            return self.decline(length);
        }
        // With counts of their own, the others get as much of a block as they have room for.
        let (shared, own) = match self.place_own_block().1 {
            checked if self.call.collective.needs_exact_sizes() => (checked, Ok(())),
            checked => (Ok(()), checked),
        };
        self.carry(length, |work| work.allgather(all, total, shared)).and(own).map(Some)
    }

    /// The root alone decides whether the board carries the blocks, but for even ones across nodes: leaders would need
    /// a second message to learn of that.
    fn scatter(&self) -> Result<Option<()>> {
        let (all, into, size) = (&self.call.send, self.call.receive.first(), self.team.size());
        let is_carried = |most: usize| {
            let total = (0..size).fold(0, |total: usize, rank| total.saturating_add(block(all, rank).bytes()));
            self.is_shared(total / size) && flow::deal_bytes(size, total) <= most
        };
        let got = match (self.across, self.call.collective) {
            (None, _) => self.round(0, |work| work.scatter(all, into, self.root, self.is_root() && is_carried(RING))),
            (Some(_), Collective::Scatterv) => {
                self.round(0, |work| work.scatter_uneven(all, into, self.root, self.is_root() && is_carried(MOST_HELD)))
            }
            (Some(_), _) => {
                let length = all.first().or(into).expect("a rank has a buffer").bytes();
                if !self.carries(length, length.saturating_mul(size)) {
                    return self.decline(length);
                }
                self.round(0, |work| work.scatter_across(all, into, self.root, length))
            }
        };
        let Some(got) = got? else { return Ok(None) };
        self.count();
        check_share(self.call.collective.needs_exact_sizes(), got, into).map(Some)
    }

    fn reduce(&self, reduction: Reduction) -> Result<Option<()>> {
        let (length, output) = (reduction.input.bytes(), self.call.receive.first());
        // Where subtrees are no blocks of ranks, heads have several times the vector to handle.
        let weight = if reduction.is_pooled { length } else { length.saturating_mul(self.claim.dispersion) };
        let partials = self.across.map_or(length, |across| across.layout.leader_bytes(Collective::Allreduce, length));
        if !(self.is_shared(weight) && partials <= MOST_HELD && self.is_for_leaders(length)) {
            return self.decline(length);
        }
        match (self.call.shares(), output) {
            (Some(shares), Some(output)) => {
                let got = self.carry(length, |work| reduction.scatter(work, output, shares))?;
                check_size(
                    true,
                    format_args!("this rank's share on another"),
                    got.unwrap_or(0),
                    shares.of(self.team.rank()),
                )
            }
            (_, Some(output)) if self.call.collective == Collective::Allreduce => {
                self.carry(length, |work| reduction.allreduce(work, output))
            }
            _ => self.carry(length, |work| self.for_root(reduction.reduce(work, output, self.root))),
        }
        .map(Some)
    }

    /// On one node all members hear of a discord in the first round, so they agree on the number of rounds. Across
    /// nodes there is only one.
    fn scan(&self, reduction: Reduction) -> Result<Option<()>> {
        let (length, output) = (reduction.input.bytes(), self.call.receive.first());
        let weight = length.saturating_mul(self.claim.most_operands.div_ceil(SCAN_OPERANDS));
        if !self.is_shared(weight) || (self.across.is_some() && length > TILE) {
            return self.decline(length);
        }
        self.count();
        let is_inclusive = self.call.collective == Collective::Scan;
        let scan = |tile| self.round(length, |work| reduction.scan(work, output, is_inclusive, tile));
        pieces(length, TILE).try_for_each(scan).map(Some)
    }
}
