//! Gathers to all (MPI 4.1 §6.7). In each, `mine` may be the caller's own block of `all`.

use std::ops::Range;

use super::tree::levels;
use super::{Side, alltoall};
use crate::coll::schedule::{Builder, Span};

/// Each block travels round the ring of ranks.
pub fn ring(plan: &mut Builder, mine: Span, all: Side) {
    let (rank, size) = plan.rank_and_size();
    let below = |distance| (rank + size - distance) % size;
    for round in 1..size {
        plan.await_all_but(1, 0);
        plan.receive(below(1), all.block(below(round)));
        plan.send((rank + 1) % size, if round == 1 { mine } else { all.block(below(round - 1)) });
    }
    plan.copy(mine, all.block(rank));
}

/// Every rank sends to every other.
pub fn direct(plan: &mut Builder, mine: Span, all: Side) {
    alltoall::exchange(plan, super::WINDOW, |_| Some(mine), |rank| Some(all.block(rank)));
}

/// Bruck's algorithm: what a rank holds doubles in each round. Blocks with displacements go through scratch.
pub fn bruck(plan: &mut Builder, mine: Span, all: Side) {
    let (rank, size) = plan.rank_and_size();
    let offsets = all.sizes.offsets(size);
    let packed = all.whole(size).unwrap_or_else(|| plan.scratch(offsets[size]));
    let blocks = |ranks: Range<usize>| packed.part(offsets[ranks.start]..offsets[ranks.end]);
    plan.copy(mine, blocks(rank..rank + 1));
    disseminate(plan, blocks, |_| 1);
    if all.whole(size).is_none() {
        plan.await_receives();
        for rank in 0..size {
            plan.copy(blocks(rank..rank + 1), all.block(rank));
        }
    }
}

/// Spreads the blocks. Each rank starts with `held(rank)` of them, from its own upwards, and receives only the others.
pub fn disseminate(plan: &mut Builder, blocks: impl Fn(Range<usize>) -> Span, held: impl Fn(usize) -> usize) {
    let (rank, size) = plan.rank_and_size();
    for distance in levels(size) {
        // Blocks stay in their final places, so a run that passes the last rank is two messages.
        let run_for = |receiver: usize| {
            let (first, end) = (receiver + distance.max(held(receiver)), receiver + size.min(2 * distance));
            let parts = [first..size.min(end), first.saturating_sub(size)..end.saturating_sub(size)];
            parts.into_iter().filter(|ranks| !ranks.is_empty()).map(&blocks)
        };
        let (to, from) = ((rank + size - distance) % size, (rank + distance) % size);
        plan.await_all();
        run_for(rank).for_each(|span| plan.receive(from, span));
        run_for(to).for_each(|span| plan.send(to, span));
    }
}
