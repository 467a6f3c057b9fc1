//! Two-level reductions that have the bits of the flat tree, however the ranks are dealt to nodes.
//!
//! A node's ranks need not be a block of the combining tree. So a leader holds a *partial* for each of the largest
//! blocks that lie on the nodes it has heard from, sends them all in one message, and combines those that have become
//! siblings. With a power of two of consecutive ranks on each node, there is only ever one.

use std::ops::Range;

use super::halving::within;
use super::reduce::{self, Move};
use super::tree::{Node, halves};
use super::two_level::Levels;
use crate::coll::schedule::{Builder, Region, Span};

/// A block of ranks, and where its value is.
type Partial = (Range<usize>, Span);

/// One rank's part in one reduction.
pub struct Partials<'a> {
    levels: &'a Levels<'a>,
    /// It may be the input. In a rooted reduction only the root has it.
    output: Span,
    size: usize,
    /// By rank.
    held: Vec<Partial>,
    /// Whether several values are copied into one message.
    packs: bool,
}

impl<'a> Partials<'a> {
    /// Reduces each block of the node, and leaves the values with its leader.
    pub fn of_node(plan: &mut Builder, levels: &'a Levels, input: Span, output: Span) -> Self {
        let ((rank, size), leader) = (plan.rank_and_size(), levels.leaders[levels.node]);
        let mut held = Vec::new();
        for block in levels.layout.blocks(levels.node..levels.node + 1) {
            let head = if block.contains(&leader) { leader } else { block.start };
            let has_value = rank == head || rank == leader;
            let value = has_value.then(|| if block == (rank..rank + 1) { input } else { plan.scratch(input.len) });
            let ranks: Vec<_> = block.clone().collect();
            plan.among(&ranks, |plan| reduce::tree(plan, input, value, head - block.start));
            let Some(value) = value else { continue };
            match (rank == head, rank == leader) {
                (true, false) => plan.send(leader, value),
                (false, true) => plan.receive(head, value),
                _ => {}
            }
            held.push((block, value));
        }
        plan.await_receives();
        Self { levels, output, size, held, packs: true }
    }

    /// The values that a leader holds for its node in a team of `size`, which are too long to be worth copying.
    pub fn of_long(levels: &'a Levels, held: Vec<Partial>, output: Span, size: usize) -> Self {
        Self { levels, output, size, held, packs: false }
    }

    /// The same for some `bytes` of the vector, where these are for those of `whole`.
    pub fn part(&self, whole: &Range<usize>, bytes: Range<usize>) -> Self {
        let part = |span| within(span, whole, bytes.clone());
        let held = self.held.iter().map(|(block, value)| (block.clone(), part(*value))).collect();
        Self { output: part(self.output), held, ..*self }
    }

    /// Puts the value of all ranks in its place.
    pub fn finish(&self, plan: &mut Builder) {
        plan.copy(self.held[0].1, self.output);
    }

    /// A leader's values, which lie one after another in `values`. The result takes the place of the first.
    pub fn of_leader(levels: &'a Levels, values: Span, size: usize) -> Self {
        let blocks = levels.layout.blocks(levels.node..levels.node + 1);
        let value =
            |index: usize| values.part(index * values.len / blocks.len()..(index + 1) * values.len / blocks.len());
        let (output, held) = (value(0), blocks.iter().cloned().zip((0..blocks.len()).map(value)).collect());
        Self { levels, output, size, held, packs: true }
    }

    /// What is held, by rank.
    pub fn values(&self) -> impl Iterator<Item = Span> {
        self.held.iter().map(|&(_, value)| value)
    }

    /// Up the tree of leaders.
    pub fn reduce(mut self, plan: &mut Builder) {
        let levels = self.levels;
        plan.among(&levels.leaders, |plan| {
            let node = Node::new(plan.rank_and_size(), levels.root_node);
            let mut nodes = levels.node..levels.node + 1;
            for child in node.children {
                nodes = nodes.start.min(child.block.start)..nodes.end.max(child.block.end);
                self.receive(plan, child.rank, child.block, false);
                self.combine(plan, nodes.clone());
            }
            match node.parent {
                Some(parent) => self.send(plan, parent),
                None => self.finish(plan),
            }
        });
    }

    pub fn allreduce(self, plan: &mut Builder) {
        let (levels, output) = (self.levels, self.output);
        self.double(plan);
        levels.spread(plan, output);
    }

    /// Gives every leader the result by recursive doubling, so two nodes take one round.
    pub fn double(mut self, plan: &mut Builder) {
        let levels = self.levels;
        plan.among(&levels.leaders, |plan| {
            let (node, count) = plan.rank_and_size();
            let block = |node: usize, width: usize| node & !(width - 1)..count.min((node | (width - 1)) + 1);
            for (width, step) in reduce::doubling_moves(node, count) {
                match step {
                    Move::Swap(partner) => {
                        self.receive(plan, partner, block(partner, width), true);
                        self.combine(plan, block(node, 2 * width));
                    }
                    Move::Give(to) => self.send(plan, to),
                    Move::Take(from) => {
                        self.held.clear();
                        self.receive(plan, from, block(node, 2 * width), false);
                    }
                }
            }
            self.finish(plan);
        });
        if !levels.leads {
            plan.await_all();
        }
    }

    pub fn send(&self, plan: &mut Builder, to: usize) {
        if !self.packs || self.held.len() == 1 {
            return self.held.iter().for_each(|&(_, value)| plan.send(to, value));
        }
        let message = plan.packed(self.held.len() * self.output.len);
        for (index, &(_, value)) in self.held.iter().enumerate() {
            plan.copy(value, self.nth(message, index));
        }
        plan.send(to, message);
    }

    /// Adds the partials of `nodes`, which their leader `from` sends. With `reply`, that gets those held so far.
    pub fn receive(&mut self, plan: &mut Builder, from: usize, nodes: Range<usize>, reply: bool) {
        let blocks = self.levels.layout.blocks(nodes);
        let theirs: Vec<_> = blocks.into_iter().map(|block| (block, plan.scratch(self.output.len))).collect();
        let message = (self.packs && theirs.len() > 1).then(|| plan.packed(theirs.len() * self.output.len));
        match message {
            Some(message) => plan.receive(from, message),
            None => theirs.iter().for_each(|&(_, value)| plan.receive(from, value)),
        }
        if reply {
            self.send(plan, from);
        }
        plan.await_all();
        if let Some(message) = message {
            theirs.iter().enumerate().for_each(|(index, &(_, value))| plan.copy(self.nth(message, index), value));
        }
        self.held.extend(theirs);
        self.held.sort_by_key(|(block, _)| block.start);
    }

    fn nth(&self, message: Span, index: usize) -> Span {
        message.part(index * self.output.len..(index + 1) * self.output.len)
    }

    /// Combines what is held, which covers `nodes`, as far as the tree allows.
    pub fn combine(&mut self, plan: &mut Builder, nodes: Range<usize>) {
        let blocks = self.levels.layout.blocks(nodes).into_iter();
        self.held = blocks.map(|block| (block.clone(), self.value(plan, block))).collect();
    }

    fn value(&self, plan: &mut Builder, block: Range<usize>) -> Span {
        let (first, value) = &self.held[self.held.partition_point(|(held, _)| held.start < block.start)];
        if *first == block {
            return *value;
        }
        let (lower, upper) = halves(block.clone());
        let (left, right) = (self.value(plan, lower), self.value(plan, upper));
        let out = match right.region {
            _ if block.len() == self.size => self.output,
            Region::Scratch(_) => right,
            _ => left,
        };
        plan.combine(left, right, out);
        out
    }
}
