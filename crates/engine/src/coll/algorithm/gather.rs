//! Gathers and scatters (MPI 4.1 §6.5, §6.6). At the root, `mine` may be its own block of `all`.

use std::ops::Range;

use super::tree::Node;
use super::{Side, WINDOW};
use crate::coll::schedule::{Builder, Span};

/// The root's part when every partner sends straight to it.
pub fn collect(plan: &mut Builder, mine: Span, all: Side) {
    for rank in 0..plan.partners() {
        if let Some(from) = plan.partner(rank) {
            plan.await_all_but(0, WINDOW);
            plan.receive_from(from, all.block(rank));
        }
    }
    if plan.place.remote_size.is_none() {
        plan.copy(mine, all.block(plan.place.rank));
    }
}

/// The root's part when it sends straight to every partner.
pub fn distribute(plan: &mut Builder, all: Side, mine: Span) {
    for rank in 0..plan.partners() {
        if let Some(to) = plan.partner(rank) {
            plan.await_all_but(WINDOW, 0);
            plan.send_to(to, all.block(rank));
        }
    }
    if plan.place.remote_size.is_none() {
        plan.copy(all.block(plan.place.rank), mine);
    }
}

/// A direct scatter that the root starts when every rank has signalled that its receive is posted, so that no large
/// block arrives unexpected.
pub fn scatter_signalled(plan: &mut Builder, all: Side, mine: Span, root: usize) {
    let (rank, size) = plan.rank_and_size();
    if rank != root {
        plan.receive(root, mine);
        return plan.send(root, Span::EMPTY);
    }
    for rank in (0..size).filter(|&rank| rank != root) {
        plan.await_all_but(0, WINDOW);
        plan.receive(rank, Span::EMPTY);
    }
    plan.await_receives();
    distribute(plan, all, mine);
}

/// Where a rank keeps the blocks of its subtree, by range of ranks: the root in `all`, a leaf in `mine`, and any other
/// in scratch. `offset` gives the packed bytes before a rank's block.
fn subtree<F: Fn(usize) -> usize>(
    plan: &mut Builder,
    node: &Node,
    (mine, all): (Span, Span),
    offset: F,
) -> impl Fn(Range<usize>) -> Span + use<F> {
    let start = offset(node.block.start);
    let held = match node.parent {
        None => all,
        Some(_) if node.children.is_empty() => mine,
        Some(_) => plan.scratch(offset(node.block.end) - start),
    };
    move |ranks| held.part(offset(ranks.start) - start..offset(ranks.end) - start)
}

/// Gathers up the tree. Only the root has `all`; `offset` gives the packed bytes before a rank's block.
pub fn gather_tree(plan: &mut Builder, mine: Span, all: Span, root: usize, offset: impl Fn(usize) -> usize) {
    let (rank, size) = plan.rank_and_size();
    let node = Node::new((rank, size), root);
    let blocks = subtree(plan, &node, (mine, all), offset);
    for child in node.children {
        plan.receive(child.rank, blocks(child.block));
    }
    plan.copy(mine, blocks(rank..rank + 1));
    if let Some(parent) = node.parent {
        plan.await_receives();
        plan.send(parent, blocks(node.block));
    }
}

/// Scatters down the tree. Only the root has `all`; `offset` gives the packed bytes before a rank's block.
pub fn scatter_tree(plan: &mut Builder, all: Span, mine: Span, root: usize, offset: impl Fn(usize) -> usize) {
    let (rank, size) = plan.rank_and_size();
    let node = Node::new((rank, size), root);
    let blocks = subtree(plan, &node, (mine, all), offset);
    if let Some(parent) = node.parent {
        plan.receive(parent, blocks(node.block));
        plan.await_receives();
    }
    for child in node.children.into_iter().rev() {
        plan.send(child.rank, blocks(child.block));
    }
    plan.copy(blocks(rank..rank + 1), mine);
}
