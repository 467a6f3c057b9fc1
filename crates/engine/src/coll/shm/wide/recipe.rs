//! How a member combines the values that reach it, so that a result has the bits of the one combining tree.
//!
//! The board's tree follows the machine and the combining tree follows the ranks, so a subtree need not be a block of
//! ranks. Its head therefore passes on a *partial* for each of the largest blocks that lie wholly within it. With a
//! power of two of consecutive ranks in every group there is only ever one. With ranks dealt round the sockets nothing
//! can be combined below the top, and the tree only packs the operands together, unless their order does not matter.

use std::ops::Range;

use super::shape::Tree;
use crate::coll::algorithm::tree::{blocks_within, halves};

/// A block of ranks, and the number by which its value is asked for.
type Value = (Range<usize>, usize);

/// A step of a stack machine.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// Pushes the value with this number.
    Load(u32),
    /// Replaces the two uppermost values by their combination.
    Join,
    /// Pops a result.
    Emit,
}

/// It loads values in the order of their ranks, and emits results in that order too.
#[derive(Default)]
pub struct Recipe {
    pub steps: Vec<Step>,
    /// The most values on the stack.
    pub depth: usize,
    pub results: usize,
}

impl Recipe {
    /// Makes the `blocks` out of `values`. Both are in order, and each block is made up of whole values.
    fn new(blocks: impl IntoIterator<Item = Range<usize>>, values: &[Value]) -> Self {
        let mut recipe = Self::default();
        for block in blocks.into_iter().filter(|block| !block.is_empty()) {
            recipe.make(block, values, 1);
            recipe.steps.push(Step::Emit);
            recipe.results += 1;
        }
        recipe
    }

    /// Joins so many values into one, by their numbers.
    pub fn pool(values: usize) -> Self {
        let joins = (1..values as u32).flat_map(|number| [Step::Load(number), Step::Join]);
        let steps = [Step::Load(0)].into_iter().chain(joins).chain([Step::Emit]).collect();
        Self { steps, depth: values.min(2), results: 1 }
    }

    fn make(&mut self, block: Range<usize>, values: &[Value], depth: usize) {
        self.depth = self.depth.max(depth);
        let (first, number) = &values[values.partition_point(|(ranks, _)| ranks.start < block.start)];
        if *first == block {
            return self.steps.push(Step::Load(*number as u32));
        }
        let (lower, upper) = halves(block);
        self.make(lower, values, depth);
        self.make(upper, values, depth + 1);
        self.steps.push(Step::Join);
    }
}

/// The tree, with the members' ranks in a team of `size`.
pub struct Ranked<'a> {
    pub tree: &'a Tree,
    pub ranks: &'a [usize],
    pub size: usize,
}

/// A member's recipes for scans. Values are numbered as they lie in its memory: those that it inherits, and then the
/// [operands](Ranked::operands) that it has had from below.
pub struct Scans {
    /// How many it inherits: its parent's [cover](Ranked::cover), or at the top the partials of the lower nodes.
    pub inherited: usize,
    /// Makes its own cover.
    pub cover: Recipe,
    pub inclusive: Recipe,
    pub exclusive: Recipe,
}

impl Ranked<'_> {
    /// The runs of consecutive ranks in a member's subtree.
    fn runs(&self, member: usize) -> Vec<Range<usize>> {
        let mut ranks = Vec::from_iter(self.tree.subtree(member).iter().map(|&member| self.ranks[member]));
        ranks.sort_unstable();
        ranks.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len()).collect()
    }

    /// The blocks whose values a member sends up.
    pub fn partials(&self, member: usize) -> Vec<Range<usize>> {
        self.runs(member).into_iter().flat_map(|run| blocks_within(run, self.size)).collect()
    }

    /// The partials of a member's children, with the number of the child, and its own operand, with the next number.
    pub fn operands(&self, member: usize) -> Vec<Value> {
        let (children, rank) = (&self.tree.children[member], self.ranks[member]);
        let mut values = vec![(rank..rank + 1, children.len())];
        for (number, &child) in children.iter().enumerate() {
            values.extend(self.partials(child).into_iter().map(|block| (block, number)));
        }
        values.sort_by_key(|(block, _)| block.start);
        values
    }

    /// Makes a member's partials from its operands.
    pub fn reduction(&self, member: usize) -> Recipe {
        Recipe::new(self.partials(member), &self.operands(member))
    }

    /// The blocks whose values a member sends down in a scan. They make up all ranks as far as the last of its subtree:
    /// its operands as they came, and the largest blocks of the ranks between.
    fn cover(&self, member: usize) -> Vec<Range<usize>> {
        let mut blocks = Vec::new();
        for (operand, _) in self.operands(member) {
            let end = blocks.last().map_or(0, |last: &Range<usize>| last.end);
            blocks.extend(blocks_within(end..operand.start, self.size).chain([operand]));
        }
        blocks
    }

    /// The node has consecutive ranks, and the blocks of `lower` make up all below them.
    pub fn scans(&self, member: usize, lower: Vec<Range<usize>>) -> Scans {
        let (rank, runs) = (self.ranks[member], self.runs(member));
        let inherited = self.tree.parent(member).map_or(lower, |parent| self.cover(parent));
        let is_foreign = |(block, _): &Value| !runs.iter().any(|run| run.contains(&block.start));
        let mut values = Vec::from_iter(inherited.iter().cloned().zip(0..).filter(is_foreign));
        values.extend(self.operands(member).into_iter().map(|(block, _)| block).zip(inherited.len()..));
        values.sort_by_key(|(block, _)| block.start);
        let has_children = !self.tree.children[member].is_empty();
        Scans {
            inherited: inherited.len(),
            cover: Recipe::new(if has_children { self.cover(member) } else { Vec::new() }, &values),
            inclusive: Recipe::new(Some(0..rank + 1), &values),
            exclusive: Recipe::new(Some(0..rank), &values),
        }
    }
}
