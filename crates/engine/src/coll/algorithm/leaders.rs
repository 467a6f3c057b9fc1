//! What is left for the leaders of a team that spans nodes, when each node's ranks meet in shared memory.
//!
//! Only they run these schedules, and each is the lowest rank of its node. Their receive buffer has packed data: the
//! blocks of the team in node order, or the node's partials.

use std::ops::Range;

use super::layout::Layout;
use super::partials::Partials;
use super::tree::levels;
use super::two_level::Levels;
use super::{Shape, Sizes, WINDOW, allgather, bcast, gather};
use crate::coll::schedule::{Builder, Region, Span};
use crate::coll::select::Collective;

/// The shape's `send` is the length of the receive buffer. Its `receive` is that of each rank's block, or of each
/// node's blocks together.
pub fn plan(plan: &mut Builder, shape: &Shape, root: usize) {
    let (layout, (rank, size)) = (shape.layout.as_ref().expect("the team spans nodes"), plan.rank_and_size());
    let levels = Levels::new(layout, rank, layout.members(layout.node_of(root))[0]);
    let (held, root) = (Span::new(Region::Receive, shape.send.of(0)), levels.root_node);
    let offsets = match shape.receive {
        Sizes::Even(block) => Vec::from_iter((0..=layout.nodes()).map(|node| layout.ranks_before(node) * block)),
        Sizes::Uneven(_) => shape.receive.offsets(layout.nodes()),
    };
    let blocks = |nodes: Range<usize>| held.part(offsets[nodes.start]..offsets[nodes.end]);
    // In a gather or scatter, only the root's node has room for the blocks of the others.
    let ours = || if levels.node == root { blocks(root..root + 1) } else { held };
    match shape.collective {
        Collective::Reduce => Partials::of_leader(&levels, held, size).reduce(plan),
        Collective::Allreduce => Partials::of_leader(&levels, held, size).double(plan),
        Collective::Scan => {
            let own = layout.blocks(levels.node..levels.node + 1).len() * shape.receive.of(0);
            let partials = Partials::of_leader(&levels, held.part(0..own), size);
            plan.among(&levels.leaders, |plan| scan(plan, layout, partials, held.part(own..held.len)));
        }
        collective => plan.among(&levels.leaders, |plan| match collective {
            Collective::Bcast => bcast::tree(plan, held, root),
            Collective::Gather => gather::gather_tree(plan, ours(), held, root, |node| offsets[node]),
            Collective::Scatter => gather::scatter_tree(plan, held, ours(), root, |node| offsets[node]),
            Collective::Allgather => allgather::disseminate(plan, blocks, |_| 1),
            // These bundles are few and may be long, so they go straight, and not at all if they are empty.
            Collective::Gatherv | Collective::Scatterv => {
                let is_root = levels.node == root;
                let bundle = |node| if is_root { blocks(node..node + 1) } else { held };
                let partners = if is_root { 0..layout.nodes() } else { root..root + 1 };
                for node in partners.filter(|&node| node != levels.node && bundle(node).len > 0) {
                    plan.await_all_but(WINDOW, WINDOW);
                    let receives = is_root == (collective == Collective::Gatherv);
                    if receives { plan.receive(node, bundle(node)) } else { plan.send(node, bundle(node)) }
                }
            }
            _ => unreachable!("{collective:?} has no schedule for leaders alone"),
        }),
    }
}

/// The `width` nodes, or fewer at the end, that form a block with `node`.
fn group(node: usize, width: usize, nodes: usize) -> Range<usize> {
    node & !(width - 1)..nodes.min((node | (width - 1)) + 1)
}

/// The blocks whose values the leader of `node` gets in a scan, which make up all lower ranks. There is no such list
/// unless each node has consecutive ranks.
pub fn lower_blocks(layout: &Layout, node: usize) -> Option<Vec<Range<usize>>> {
    let lower = levels(layout.nodes()).filter(|width| node & width != 0);
    let blocks = lower.flat_map(|width| layout.blocks(group(node ^ width, width, layout.nodes())));
    (layout.stretches().len() == 1).then(|| blocks.collect())
}

/// Recursive doubling, in which a leader keeps in `lower` what comes from lower nodes.
fn scan(plan: &mut Builder, layout: &Layout, mut partials: Partials, mut lower: Span) {
    let (node, nodes) = plan.rank_and_size();
    for width in levels(nodes).filter(|width| node ^ width < nodes) {
        let (partner, joined) = (node ^ width, group(node, 2 * width, nodes));
        // Only the nodes above a group need its values.
        let is_needed = joined.end < nodes;
        if partner > node && !is_needed {
            partials.send(plan, partner);
            continue;
        }
        let theirs = group(partner, width, nodes);
        partials.receive(plan, partner, theirs.clone(), is_needed);
        if partner < node {
            for value in partials.values().take(layout.blocks(theirs).len()) {
                plan.copy(value, lower.part(0..value.len));
                lower = lower.part(value.len..lower.len);
            }
        }
        if is_needed {
            partials.combine(plan, joined);
        }
    }
}
