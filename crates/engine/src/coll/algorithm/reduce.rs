//! Reductions of whole vectors (MPI 4.1 §6.9, §6.10). In each, `input` may be `output`.
//!
//! All combine by the tree of [`super::tree`], lower ranks on the left. They differ in who computes what, never in
//! the order, so they serve non-commutative operations and give the same bits.

use std::ops::Range;

use super::tree::{Node, halves, levels};
use super::{WINDOW, alltoall};
use crate::coll::schedule::{Builder, Span};

/// Receives the value of `partner`'s block, sends `reply` to it if there is one, and sets `out` to that value joined
/// with `mine`.
pub fn join(plan: &mut Builder, partner: usize, reply: Option<Span>, mine: Span, out: Span) {
    let theirs = if mine == out { plan.spare(out.len) } else { out };
    plan.receive(partner, theirs);
    if let Some(reply) = reply {
        plan.send(partner, reply);
    }
    plan.await_all();
    combine_with(plan, partner, theirs, mine, out);
}

/// Sets `out` to the values of two blocks, with the lower ranks on the left.
pub fn combine_with(plan: &mut Builder, partner: usize, theirs: Span, mine: Span, out: Span) {
    if partner < plan.place.rank { plan.combine(theirs, mine, out) } else { plan.combine(mine, theirs, out) }
}

/// Up the tree. A rank other than the root may lend its `output` as working space.
pub fn tree(plan: &mut Builder, input: Span, output: Option<Span>, root: usize) {
    let node = Node::new(plan.rank_and_size(), root);
    let mut value = input;
    if !node.children.is_empty() {
        let out = output.unwrap_or_else(|| plan.scratch(input.len));
        for child in node.children {
            join(plan, child.rank, None, value, out);
            value = out;
        }
    }
    match (node.parent, output) {
        (Some(parent), _) => plan.send(parent, value),
        (None, Some(output)) => plan.copy(value, output),
        (None, None) => unreachable!("the root of a reduction has an output"),
    }
}

/// What a rank does with its block's value in recursive doubling.
pub enum Move {
    /// Swaps it for that of the sibling block, and combines the two.
    Swap(usize),
    /// Sends the combined value.
    Give(usize),
    /// Receives the combined value.
    Take(usize),
}

/// Sibling blocks swap their values, rank by rank. Where the upper block is short, the ranks of the lower one that had
/// a partner pass the result on to the rest, doubling their number in each round. Each move comes with the blocks' width.
pub fn doubling_moves(rank: usize, size: usize) -> Vec<(usize, Move)> {
    let mut moves = Vec::new();
    for width in levels(size) {
        let start = rank & !(2 * width - 1);
        let paired = width.min(size.saturating_sub(start + width));
        let index = rank - start;
        if index % width < paired {
            moves.push((width, Move::Swap(rank ^ width)));
        }
        let mut informed = paired;
        while index < width && (1..width).contains(&informed) {
            if index < informed && index + informed < width {
                moves.push((width, Move::Give(rank + informed)));
            } else if (informed..2 * informed).contains(&index) {
                moves.push((width, Move::Take(rank - informed)));
            }
            informed *= 2;
        }
    }
    moves
}

/// Recursive doubling of whole vectors.
pub fn doubling(plan: &mut Builder, input: Span, output: Span) {
    let mut value = input;
    for (_, step) in doubling_moves(plan.place.rank, plan.place.size) {
        match step {
            Move::Swap(partner) => join(plan, partner, Some(value), value, output),
            Move::Give(to) => plan.send(to, output),
            Move::Take(from) => {
                plan.await_all();
                plan.receive(from, output);
                plan.await_receives();
            }
        }
        value = output;
    }
    plan.copy(value, output);
}

/// Reduce-scatter in which each rank receives everybody's copy of its block and combines them all itself.
/// `output` must not overlap `input`.
pub fn scatter_direct(plan: &mut Builder, input: Span, output: Span, offsets: &[usize]) {
    let (rank, size) = plan.rank_and_size();
    let block = |rank: usize| input.part(offsets[rank]..offsets[rank + 1]);
    // A neighbor's copy lands in `output`, which saves a pair of ranks all scratch.
    let mut place = |from| match from {
        _ if from == rank => block(rank),
        _ if from == (rank + 1) % size => output,
        _ => plan.scratch(output.len),
    };
    let copies: Vec<Span> = (0..size).map(&mut place).collect();
    alltoall::exchange(plan, WINDOW, |to| Some(block(to)), |from| Some(copies[from]));
    plan.await_receives();
    let value = fold(plan, &copies, 0..size, (block(rank), output));
    plan.copy(value, output);
}

/// Combines the `copies` of a block of ranks into one of them: never `own`, and `output` if that is among them.
fn fold(plan: &mut Builder, copies: &[Span], ranks: Range<usize>, (own, output): (Span, Span)) -> Span {
    if ranks.len() == 1 {
        return copies[ranks.start];
    }
    let (lower, upper) = halves(ranks);
    let (left, right) = (fold(plan, copies, lower, (own, output)), fold(plan, copies, upper, (own, output)));
    let out = if right == own || left == output { left } else { right };
    plan.combine(left, right, out);
    out
}
