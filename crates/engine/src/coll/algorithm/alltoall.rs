//! All-to-all exchanges (MPI 4.1 §6.8) and those between neighbors (§8.6).

use super::tree::levels;
use super::{Neighbors, Shape, Side};
use crate::coll::schedule::{Builder, Place, Span};

/// Sends `outgoing(rank)` to each partner and receives `incoming(rank)` from it, where there is one, with at most
/// `window` of each under way. Each rank starts with a different partner.
pub fn exchange(
    plan: &mut Builder,
    window: usize,
    outgoing: impl Fn(usize) -> Option<Span>,
    incoming: impl Fn(usize) -> Option<Span>,
) {
    let (rank, size) = plan.rank_and_size();
    let partners = plan.partners();
    let turns = size.max(partners);
    let member = |plan: &Builder, rank| if rank < partners { plan.partner(rank) } else { None };
    for turn in 0..turns {
        let (to, from) = ((rank + turn) % turns, (rank + turns - turn) % turns);
        plan.await_all_but(window - 1, window - 1);
        if let Some((member, data)) = member(plan, from).and_then(|member| Some((member, incoming(from)?))) {
            plan.receive_from(member, data);
        }
        if let Some((member, data)) = member(plan, to).and_then(|member| Some((member, outgoing(to)?))) {
            plan.send_to(member, data);
        }
    }
    if plan.place.remote_size.is_none() {
        plan.copy(outgoing(rank).unwrap_or(Span::EMPTY), incoming(rank).unwrap_or(Span::EMPTY));
    }
}

/// Each block goes straight to its rank.
pub fn direct(plan: &mut Builder, window: usize, send: Side, receive: Side) {
    exchange(plan, window, |to| Some(send.block(to)), |from| Some(receive.block(from)));
}

/// Like [`direct`], with no message for an empty block. A rank waits for ever if a count is 0 at the other end only.
pub fn sparse(plan: &mut Builder, send: Side, receive: Side) {
    let filled = |block: Span| (block.len > 0).then_some(block);
    exchange(plan, super::WINDOW, |to| filled(send.block(to)), |from| filled(receive.block(from)));
}

/// A digest of the blocks that the caller sends or receives. Each is in that of both its ends, so the exclusive or of all
/// ranks' is 0 if [`sparse`] is safe, and otherwise only by a chance of one in 2^64.
pub fn digest(Place { rank, size, .. }: Place, shape: &Shape) -> usize {
    // The last steps of SplitMix64, which give each pair a number of its own, and none 0.
    let of_pair = |from: usize, to: usize| {
        let pair = (from as u64) << 32 | to as u64;
        let mixed = (pair ^ (pair >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) as usize
    };
    let (send, receive) = (if shape.in_place { &shape.receive } else { &shape.send }, &shape.receive);
    let others = || (0..size).filter(|&other| other != rank);
    let sent = others().filter(|&to| send.of(to) > 0).map(|to| of_pair(rank, to));
    let received = others().filter(|&from| receive.of(from) > 0).map(|from| of_pair(from, rank));
    sent.chain(received).fold(0, |digest, pair| digest ^ pair)
}

/// In place: pairs of ranks swap their blocks of at least `least` bytes, through scratch for one block.
pub fn swap(plan: &mut Builder, blocks: Side, least: usize) {
    let (rank, size) = plan.rank_and_size();
    let partners = (0..size).map(|turn| (turn + size - rank) % size);
    for partner in partners.filter(|&partner| partner != rank && blocks.sizes.of(partner) >= least) {
        let block = blocks.block(partner);
        let saved = plan.spare(block.len);
        plan.await_all();
        plan.copy(block, saved);
        plan.receive(partner, block);
        plan.send(partner, saved);
    }
}

/// Bruck's algorithm: in round k, the blocks whose remaining distance has bit k move 2^k ranks up.
pub fn bruck(plan: &mut Builder, send: Span, receive: Span) {
    let (rank, size) = plan.rank_and_size();
    let block = send.len / size;
    // Block i of `held` has to travel i ranks in all.
    let held = plan.scratch(send.len);
    let (outgoing, incoming) = (plan.scratch(size / 2 * block), plan.scratch(size / 2 * block));
    let (below, above) = (rank * block, (size - rank) * block);
    plan.copy(send.part(below..send.len), held.part(0..above));
    plan.copy(send.part(0..below), held.part(above..send.len));

    for distance in levels(size) {
        let run = distance * block;
        let runs = size / (2 * distance);
        let rest = (size % (2 * distance)).saturating_sub(distance) * block;
        let (first, last) = (Span { offset: run, len: run, ..held }, held.part(held.len - rest..held.len));
        let (moving, dense, sparse) = (runs * run + rest, run as isize, 2 * run as isize);

        plan.copy_each(first, Span { len: run, ..outgoing }, runs, (sparse, dense));
        plan.copy(last, outgoing.part(moving - rest..moving));
        plan.receive((rank + size - distance) % size, incoming.part(0..moving));
        plan.send((rank + distance) % size, outgoing.part(0..moving));
        plan.await_all();
        plan.copy_each(Span { len: run, ..incoming }, first, runs, (dense, sparse));
        plan.copy(incoming.part(moving - rest..moving), last);
    }

    // Block i has come from i ranks below.
    let room = receive.len / size;
    for (first, source, times) in [(0, rank, rank + 1), (rank + 1, size - 1, size - 1 - rank)] {
        let from = Span { offset: first * block, len: block, ..held };
        plan.copy_each(
            from,
            receive.part(source * room..(source + 1) * room),
            times,
            (block as isize, -(room as isize)),
        );
    }
}

/// Sends `outgoing(i)` to the i-th destination, and receives block i from the i-th source.
pub fn neighbors(plan: &mut Builder, neighbors: &Neighbors, outgoing: impl Fn(usize) -> Span, receive: Side) {
    for (index, source) in neighbors.sources.iter().enumerate() {
        if let Some(source) = *source {
            plan.receive(source, receive.block(index));
        }
    }
    for index in 0..neighbors.destinations.len() {
        // In a periodic dimension of one or two ranks both neighbors are the same rank, and what is sent upwards
        // must meet its first receive, the one from below.
        let index = index ^ usize::from(neighbors.cartesian);
        if let Some(destination) = neighbors.destinations[index] {
            plan.send(destination, outgoing(index));
        }
    }
}
