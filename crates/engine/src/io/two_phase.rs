//! Two-phase aggregation: ranks whose data is finely interleaved exchange it, so that each of some *aggregators* reads
//! or writes a whole stretch of the file.
//!
//! It goes in rounds, in each of which the aggregators take neighbouring stretches, so its memory is bounded. A round
//! starts at the lowest offset that any rank has left, so holes cost nothing. Only bytes that some rank gave are written.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::collectives::{Collectives, values};
use super::division::Division;
use super::hints::{Hints, Switch};
use super::independent::{GAP_WORTH_A_CALL, Transfer};
use super::mode::Direction;
use super::scratch::Scratch;
use super::strips::{self, Strip};
use crate::base::error::Result;
use crate::coll::{self, plain::Plain};
use crate::datatype::Buffer;

/// Runs this long are written faster by their owners than they can be sent to another rank.
const LONG_RUN: usize = 16 << 10;

/// Aggregating a read copies each byte about this often. Sieving copies it once for each rank whose span holds it.
const COPIES: usize = 4;

/// What one rank is about to access.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Summary {
    first: usize,
    end: usize,
    bytes: usize,
    runs: usize,
    ascending: usize,
}

impl Summary {
    pub fn of(transfer: Transfer) -> Self {
        let (view, positions) = (transfer.view, transfer.positions());
        let ascending = positions.is_empty() || view.is_ascending(positions.end);
        let Range { start: first, end } = view.span(positions.clone());
        Self { first, end, bytes: positions.len(), runs: view.runs_in(positions), ascending: ascending.into() }
    }
}

/// The part of the file to aggregate, if the ranks should. They all reach the same verdict.
pub(super) fn plan(all: &[Summary], direction: Direction, hints: Hints, needs_locks: bool) -> Option<Range<usize>> {
    let active = || all.iter().filter(|rank| rank.bytes > 0);
    let total = |measure: fn(&Summary) -> usize| active().map(measure).fold(0, usize::saturating_add);
    let hull = active().map(|rank| rank.first).min()?..active().map(|rank| rank.end).max()?;
    let (switch, overlap) = match direction {
        Direction::Read => (hints.aggregate_reads, COPIES),
        Direction::Write => (hints.aggregate_writes, 1),
    };
    let interleaved = total(|rank| rank.end - rank.first) > hull.len().saturating_mul(overlap);
    let runs = total(|rank| rank.runs);
    let fine = runs > 2 * active().count() && total(|rank| rank.bytes) / runs < LONG_RUN;
    // Writers that lock interleaved spans would take turns.
    let collide = needs_locks && direction == Direction::Write;
    let wanted = switch == Switch::Enable || switch == Switch::Automatic && interleaved && (fine || collide);
    (wanted && all.iter().all(|rank| rank.ascending != 0)).then_some(hull)
}

/// What one rank tells another at the start of a round.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Share {
    strips: usize,
    bytes: usize,
    /// The lowest offset that the sender has left after this round.
    next: usize,
}

/// Consecutive blocks, one for each rank, of `length` values.
///
/// # Safety
/// The buffers must not outlive that many values at `start`.
unsafe fn blocks<T: Plain>(mut start: *const T, shares: &[Share], length: fn(&Share) -> usize) -> Vec<Buffer<'static>> {
    let block = |share| {
        // SAFETY: the caller's promise.
        let buffer = unsafe { values(start, length(share)) };
        start = start.wrapping_add(length(share));
        buffer
    };
    shares.iter().map(block).collect()
}

/// One rank's part in an aggregated access.
pub(super) struct Aggregation<'a> {
    collectives: Collectives<'a>,
    transfer: Transfer<'a>,
    direction: Direction,
    hints: Hints,
    /// Their ranks, in ascending order.
    aggregators: Vec<usize>,
    /// The positions of the view that are still to do.
    left: Range<usize>,
    /// This rank's own data of a round, packed, if it is scattered in memory.
    packed: Scratch,
    /// As an aggregator: the data of each rank in turn, and the stretch of the file.
    collected: Scratch,
    stretch: Scratch,
}

impl<'a> Aggregation<'a> {
    /// Returns how many of this rank's bytes were moved. If any rank fails, all do.
    pub async fn run(
        collectives: Collectives<'a>,
        transfer: Transfer<'a>,
        direction: Direction,
        hints: Hints,
        aggregators: Vec<usize>,
        hull: Range<usize>,
    ) -> Result<usize> {
        let mut left = transfer.positions();
        let mut outcome = Ok(());
        if direction == Direction::Read {
            outcome = transfer.storage.size().map(|size| left.end = transfer.view.position_from(size, left.clone()));
        }
        let (bytes, [packed, collected, stretch]) = (left.len(), Default::default());
        let mut this = Self { collectives, transfer, direction, hints, aggregators, left, packed, collected, stretch };
        let mut next = hull.start;
        while next < hull.end {
            (next, outcome) = this.round(next..hull.end, outcome).await?;
        }
        collectives.agree(outcome).await.and(Ok(bytes))
    }

    /// Cuts off what belongs to this round. Returns each rank's share, their strips, and the start of our own stretch.
    fn divide(&mut self, rest: Range<usize>) -> (Vec<Share>, Vec<Strip>, Range<usize>) {
        let (team, view, aggregators) = (self.collectives.team, self.transfer.view, self.aggregators.len());
        let Division { start, width } =
            Division::new(rest, aggregators, self.hints.aggregation_buffer, self.hints.stripes);
        let (mut shares, mut strips, mut own) = (vec![Share::default(); team.size()], Vec::new(), 0..0);
        for (index, &rank) in self.aggregators.iter().enumerate() {
            let origin = start + index * width;
            let positions = self.left.start..view.position_from(origin + width, self.left.clone());
            let known = strips.len();
            strips::encode(view.runs(positions.clone()), origin, &mut strips);
            shares[rank] = Share { strips: strips.len() - known, bytes: positions.len(), next: 0 };
            self.left.start = positions.end;
            if rank == team.rank() {
                own = origin..origin + width;
            }
        }
        let next = if self.left.is_empty() { usize::MAX } else { view.offset(self.left.start) };
        shares.iter_mut().for_each(|share| share.next = next);
        (shares, strips, own)
    }

    /// Gives each rank's share for this one, and where the next round starts. In a large team, only the ranks that have
    /// data for an aggregator tell it so.
    async fn swap_shares(&self, outgoing: &[Share]) -> Result<(Vec<Share>, usize)> {
        if !coll::prefers_sparse(self.collectives.team) {
            let incoming = self.collectives.alltoall(outgoing).await?;
            let next = incoming.iter().map(|share| share.next).fold(usize::MAX, usize::min);
            return Ok((incoming, next));
        }
        let filled = outgoing.iter().copied().enumerate().filter(|(_, share)| share.bytes > 0).collect();
        let mut incoming = vec![Share::default(); outgoing.len()];
        self.collectives.deliver(filled).await?.for_each(|(rank, share)| incoming[rank] = share);
        let [next] = self.collectives.least([outgoing[0].next as u64]).await?;
        Ok((incoming, next as usize))
    }

    /// Moves the data at the start of `rest`, unless `earlier` is a failure on any rank. Returns where the next round
    /// starts, and how this rank's access to the file went.
    async fn round(&mut self, rest: Range<usize>, earlier: Result) -> Result<(usize, Result)> {
        let (collectives, data, done) = (self.collectives, self.transfer.data, self.left.start - self.transfer.start);
        let (outgoing, own_strips, stretch) = self.divide(rest);
        let len = self.left.start - self.transfer.start - done;
        let (incoming, next) = self.swap_shares(&outgoing).await?;
        let mut strips = vec![Strip::default(); incoming.iter().map(|share| share.strips).sum()];

        let scattered = data.host_bytes().is_none();
        let memory = earlier.and_then(|()| {
            let own = data.host_bytes().map_or_else(|| self.packed.room(len), |start| Ok(start.wrapping_add(done)))?;
            if scattered && self.direction == Direction::Write {
                // SAFETY: the range is within the data, and there is room for it.
                unsafe { data.try_pack(done, own, len) }?;
            }
            let collected = self.collected.room(incoming.iter().map(|share| share.bytes).sum())?;
            Ok((own, collected, self.stretch.room(stretch.len())?))
        });
        let (own, collected, image) = collectives.agree(memory).await?;

        // SAFETY: every array was sized by the shares that describe it, and outlives the collectives. Strips lie within
        // the stretch, and have as many bytes as their share.
        unsafe {
            let count = |share: &Share| share.strips;
            collectives
                .alltoallv(blocks(own_strips.as_ptr(), &outgoing, count), blocks(strips.as_mut_ptr(), &incoming, count))
                .await?;
            let (own_blocks, collected_blocks) =
                (blocks(own, &outgoing, |share| share.bytes), blocks(collected, &incoming, |share| share.bytes));
            let (storage, origin) = (self.transfer.storage, stretch.start);
            let touched = if strips.is_empty() { 0..0 } else { stretch };
            let mut outcome;
            if self.direction == Direction::Write {
                collectives.alltoallv(own_blocks, collected_blocks).await?;
                outcome = storage
                    .coherently(self.direction, touched, || self.write_stretch(origin, image, &strips, collected));
            } else {
                outcome = storage
                    .coherently(self.direction, touched, || self.read_stretch(origin, image, &strips, collected));
                collectives.alltoallv(collected_blocks, own_blocks).await?;
                if scattered {
                    outcome = outcome.and(data.try_unpack(done, own, len));
                }
            }
            Ok((next, outcome))
        }
    }

    unsafe fn write_stretch(
        &self,
        origin: usize,
        image: *mut u8,
        strips: &[Strip],
        mut collected: *const u8,
    ) -> Result {
        // SAFETY: the image has room for the stretch, and `collected` holds the bytes of all runs.
        unsafe {
            strips::for_each_run(strips, |offset, len| {
                image.add(offset).copy_from_nonoverlapping(collected, len);
                collected = collected.add(len);
            });
            let write = |range: Range<usize>| {
                self.transfer.storage.write(origin + range.start, image.add(range.start), range.len())
            };
            strips::covered(strips, 0).into_iter().try_for_each(write)
        }
    }

    unsafe fn read_stretch(&self, origin: usize, image: *mut u8, strips: &[Strip], mut collected: *mut u8) -> Result {
        // SAFETY: the image has room for the stretch, and `collected` for the bytes of all runs.
        unsafe {
            for range in strips::covered(strips, GAP_WORTH_A_CALL) {
                let found = self.transfer.storage.read(origin + range.start, image.add(range.start), range.len())?;
                // Another program may have shortened the file meanwhile.
                image.add(range.start + found).write_bytes(0, range.len() - found);
            }
            strips::for_each_run(strips, |offset, len| {
                collected.copy_from_nonoverlapping(image.add(offset), len);
                collected = collected.add(len);
            });
        }
        Ok(())
    }
}
