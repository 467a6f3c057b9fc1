//! Broadcasts (MPI 4.1 §6.4). None writes the root's buffer.

use super::tree::Node;
use super::{WINDOW, allgather};
use crate::coll::schedule::{Builder, Span};

/// Down the tree, to the largest subtree first.
pub fn tree(plan: &mut Builder, data: Span, root: usize) {
    let node = Node::new(plan.rank_and_size(), root);
    if let Some(parent) = node.parent {
        plan.receive(parent, data);
        plan.await_receives();
    }
    for child in node.children.iter().rev() {
        plan.send(child.rank, data);
    }
}

/// The root sends to every rank.
pub fn direct(plan: &mut Builder, data: Span, root: usize) {
    let (rank, size) = plan.rank_and_size();
    if rank != root {
        return plan.receive(root, data);
    }
    for distance in 1..size {
        plan.await_all_but(WINDOW, 0);
        plan.send((root + distance) % size, data);
    }
}

/// For long data. On fewer than four ranks, the tree's root sends no more than it would in pieces.
pub fn long(plan: &mut Builder, data: Span, root: usize) {
    if plan.place.size < 4 { tree(plan, data, root) } else { scatter_allgather(plan, data, root) }
}

/// Scatters equal pieces down the tree and gathers them everywhere, so that no rank sends more than twice the data, and
/// each receives it once. Pieces are cut at any byte, so the buffer must be contiguous.
pub fn scatter_allgather(plan: &mut Builder, data: Span, root: usize) {
    let node = Node::new(plan.rank_and_size(), root);
    let piece = data.len.div_ceil(plan.place.size);
    let pieces =
        |ranks: std::ops::Range<usize>| data.part(data.len.min(ranks.start * piece)..data.len.min(ranks.end * piece));
    if let Some(parent) = node.parent {
        plan.receive(parent, pieces(node.block));
        plan.await_receives();
    }
    for child in node.children.into_iter().rev() {
        plan.send(child.rank, pieces(child.block));
    }
    let size = plan.place.size;
    allgather::disseminate(plan, pieces, |rank| Node::new((rank, size), root).block.len());
}
