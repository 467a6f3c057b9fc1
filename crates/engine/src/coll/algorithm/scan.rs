//! Scans (MPI 4.1 §6.11). In each, `input` may be `output`.
//!
//! The prefix over k ranks has the bits of a reduction over k ranks. So it is combined from its last block of the tree
//! backwards, and the values of the blocks before a rank must reach it one by one.

use super::bcast;
use super::layout::Layout;
use super::reduce::combine_with;
use super::tree::levels;
use crate::coll::schedule::{Builder, Span};

/// One rank's part in one scan.
pub struct Scan {
    input: Span,
    output: Span,
    /// The value of the block that the caller has heard from.
    block_value: Span,
    prefix: Option<Span>,
}

impl Scan {
    pub fn new((input, output): (Span, Span), inclusive: bool) -> Self {
        Self { input, output, block_value: input, prefix: inclusive.then_some(input) }
    }

    /// Recursive doubling.
    pub fn doubling(mut self, plan: &mut Builder) {
        self.double(plan, false);
        self.finish(plan);
    }

    /// With `is_followed`, there are more ranks above these, so the value of them all is wanted.
    fn double(&mut self, plan: &mut Builder, is_followed: bool) {
        let (rank, size) = plan.rank_and_size();
        for width in levels(size).filter(|width| rank ^ width < size) {
            let partner = rank ^ width;
            // Only the ranks above a block need its value.
            let needed = is_followed || (rank | (2 * width - 1)) + 1 < size;
            let theirs = self.swap(plan, partner, [partner], needed);
            if let Some(theirs) = theirs.filter(|_| partner < rank) {
                self.prepend(plan, theirs);
            }
        }
    }

    /// Gets the value of the sibling block from `partner`, and gives that of the caller's to `takers`. Unless the two
    /// together are `needed`, only the lower one travels.
    fn swap(
        &mut self,
        plan: &mut Builder,
        partner: usize,
        takers: impl IntoIterator<Item = usize>,
        needed: bool,
    ) -> Option<Span> {
        let is_lower = plan.place.rank < partner;
        let theirs = (needed || !is_lower).then(|| plan.spare(self.input.len));
        if let Some(theirs) = theirs {
            plan.receive(partner, theirs);
        }
        if needed || is_lower {
            takers.into_iter().for_each(|taker| plan.send(taker, self.block_value));
        }
        let theirs = theirs?;
        plan.await_all();
        if needed {
            let out = if self.block_value == self.input { plan.scratch(self.input.len) } else { self.block_value };
            combine_with(plan, partner, theirs, self.block_value, out);
            self.block_value = out;
        }
        Some(theirs)
    }

    fn prepend(&mut self, plan: &mut Builder, lower: Span) {
        match self.prefix {
            Some(prefix) => plan.combine(lower, prefix, self.output),
            None => plan.copy(lower, self.output),
        }
        self.prefix = Some(self.output);
    }

    fn finish(self, plan: &mut Builder) {
        if let Some(prefix) = self.prefix {
            plan.copy(prefix, self.output);
        }
    }

    /// The same doubling, but above the largest blocks that lie on one node only their lowest ranks go on with it. Each
    /// then hands the values of the lower blocks to the rest of its own.
    pub fn two_level(mut self, plan: &mut Builder, layout: &Layout) {
        let ((rank, size), len) = (plan.rank_and_size(), self.input.len);
        let block = layout.block_of(rank);
        let members = Vec::from_iter(block.clone());
        plan.among(&members, |plan| self.double(plan, block.end < size));

        let lower = plan.packed(block.start.count_ones() as usize * len);
        let nth = |index: u32| lower.part(index as usize * len..(index as usize + 1) * len);
        let widths = levels(size).filter(|&width| rank == block.start && width >= block.len() && rank ^ width < size);
        for width in widths {
            // The ranks that would be the partners of this block's may be part of a larger block, or several smaller.
            let opposite = rank ^ width..size.min((rank ^ width) + block.len().next_power_of_two());
            let next = |block: &std::ops::Range<usize>| (block.end < opposite.end).then(|| layout.block_of(block.end));
            let first = layout.block_of(opposite.start);
            let partner = first.start;
            let leaders = std::iter::successors(Some(first), next).map(|block| block.start);
            let takers = leaders.filter(|leader| opposite.contains(leader));
            let theirs = self.swap(plan, partner, takers, (rank | (2 * width - 1)) + 1 < size);
            if let Some(theirs) = theirs.filter(|_| partner < rank) {
                plan.copy(theirs, nth((rank % width).count_ones()));
            }
        }

        if block.start > 0 {
            plan.among(&members, |plan| bcast::tree(plan, lower, 0));
            plan.await_all();
        }
        for index in 0..block.start.count_ones() {
            let value = plan.spare(len);
            plan.copy(nth(index), value);
            self.prepend(plan, value);
        }
        self.finish(plan);
    }
}
