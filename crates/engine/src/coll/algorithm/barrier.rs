//! Barriers by messages (MPI 4.1 §6.3).

use super::tree::{Node, levels};
use crate::coll::schedule::{Builder, Member, Span};

/// In round k a rank signals the one 2^k above it.
pub fn dissemination(plan: &mut Builder) {
    let (rank, size) = plan.rank_and_size();
    for distance in levels(size) {
        plan.await_receives();
        plan.receive((rank + size - distance) % size, Span::EMPTY);
        plan.send((rank + distance) % size, Span::EMPTY);
    }
}

/// The hypercube tree of triggered signals: one counter of arrivals fires the signal to the parent when all children
/// have arrived, and the signals to the children when the parent has answered. On an intercommunicator the two roots
/// are each other's parent.
pub fn tree(plan: &mut Builder) {
    let node = Node::new(plan.rank_and_size(), 0);
    for child in &node.children {
        plan.receive(child.rank, Span::EMPTY);
    }
    match (node.parent, plan.place.remote_size) {
        (Some(parent), _) => {
            // The parent cannot answer before it is signalled, so its answer is the last arrival.
            plan.receive(parent, Span::EMPTY);
            plan.await_all_but(usize::MAX, 1);
            plan.send(parent, Span::EMPTY);
        }
        (None, Some(_)) => {
            plan.await_receives();
            plan.receive_from(Member::Remote(0), Span::EMPTY);
            plan.send_to(Member::Remote(0), Span::EMPTY);
        }
        (None, None) => {}
    }
    plan.await_receives();
    for child in node.children.iter().rev() {
        plan.send(child.rank, Span::EMPTY);
    }
}

/// The barrier between nodes: [`tree`] on each half of the ranks, whose two roots are each other's parent. That saves a
/// round, so two nodes take only one.
pub fn twin_trees(plan: &mut Builder) {
    let mut node = Node::new(plan.rank_and_size(), 0);
    let Some(parent) = node.parent.or_else(|| node.children.pop().map(|twin| twin.rank)) else { return };
    for child in &node.children {
        plan.receive(child.rank, Span::EMPTY);
    }
    plan.await_receives();
    plan.send(parent, Span::EMPTY);
    plan.receive(parent, Span::EMPTY);
    plan.await_receives();
    for child in node.children.iter().rev() {
        plan.send(child.rank, Span::EMPTY);
    }
}
