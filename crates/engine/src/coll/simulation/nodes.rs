//! The algorithms of two levels, on ranks that are dealt to nodes in every way.

use std::sync::Arc;

use super::machine::{self, ELEMENT, Process, Random};
use super::model::Case;
use crate::coll::algorithm::layout::Layout;
use crate::coll::algorithm::{self, BUNDLED_BYTES, Root, Shape, Sizes, UNCUT_BYTES};
use crate::coll::schedule::Place;
use crate::coll::select::Algorithm::{self, Lengths, Striped, TwoLevel};
use crate::coll::select::Collective::{self, *};

/// Runs a call against the model, whose reductions know nothing of nodes.
fn run(collective: Collective, algorithm: Algorithm, nodes: &[u32], elements: usize, seed: u64) -> Vec<Process> {
    let (size, in_place) = (nodes.len(), seed.is_multiple_of(2));
    Case { collective, algorithm, size, other_size: 0, elements, in_place, seed }.check_on(nodes)
}

/// The same in two levels, and it checks that only leaders use the network. A scan has one for each block of the tree.
fn check(collective: Collective, nodes: &[u32], elements: usize, seed: u64) -> Vec<Process> {
    let (processes, layout) = (run(collective, TwoLevel, nodes, elements, seed), Layout::new(nodes));
    for node in 0..layout.nodes() {
        let users = layout.members(node).into_iter().filter(|&rank| processes[rank].uses_network).count();
        let leaders = if matches!(collective, Scan | Exscan) { layout.blocks(node..node + 1).len() } else { 1 };
        assert!(users <= leaders, "{users} ranks of node {node} use the network in {collective:?} on {nodes:?}");
    }
    processes
}

fn in_blocks(size: u32, per_node: u32) -> Vec<u32> {
    (0..size).map(|rank| rank / per_node).collect()
}

/// Ranks in blocks, in turn and at random.
fn layouts(random: &mut Random) -> Vec<Vec<u32>> {
    let mut layouts = Vec::new();
    for (size, width) in (2..=17).chain([70]).flat_map(|size| (1..=6).map(move |width| (size, width))) {
        let mut used = 0;
        let mut any_node = |_| {
            let node = random.below(used.min(width as usize) + 1);
            used = used.max(node + 1);
            node as u32
        };
        let scattered = (0..size).map(&mut any_node).collect();
        layouts.extend([in_blocks(size, width), (0..size).map(|rank| rank % (width + 1)).collect(), scattered]);
    }
    layouts
}

fn those_with(algorithm: Algorithm) -> impl Iterator<Item = Collective> {
    Collective::ALL.into_iter().filter(move |collective| collective.all_algorithms().contains(&algorithm))
}

#[test]
fn two_levels_match_the_model_on_any_layout() {
    let mut random = Random(1);
    for collective in those_with(TwoLevel) {
        for nodes in layouts(&mut random) {
            for elements in [0, 1, 5] {
                check(collective, &nodes, elements, random.below(1 << 30) as u64);
            }
        }
    }
}

#[test]
fn stripes_match_the_model_on_any_layout() {
    let mut random = Random(2);
    for collective in those_with(Striped) {
        let mut layouts = layouts(&mut random);
        // Nodes that are wide enough for all stripes, and unequal.
        for count in 2..=7 {
            layouts.push((0..count).flat_map(|node| vec![node; 8 + random.below(30)]).collect());
        }
        for nodes in layouts {
            for elements in [0, 3, 101] {
                run(collective, Striped, &nodes, elements, random.below(1 << 30) as u64);
            }
        }
    }
}

#[test]
fn long_blocks_pass_their_leaders_by() {
    let mut random = Random(3);
    for nodes in layouts(&mut random).into_iter().step_by(7) {
        for collective in [Gatherv, Scatterv] {
            run(collective, TwoLevel, &nodes, 2 * BUNDLED_BYTES / ELEMENT, random.below(1 << 30) as u64);
        }
    }
}

#[test]
fn lengths_reach_the_root_and_the_leaders() {
    let mut random = Random(4);
    for (nodes, collective) in layouts(&mut random).iter().flat_map(|nodes| [(nodes, Gatherv), (nodes, Scatterv)]) {
        let (size, root, layout) = (nodes.len(), random.below(nodes.len()), Arc::new(Layout::new(nodes)));
        let words = |ranks: Vec<usize>| Vec::from_iter(ranks.into_iter().flat_map(|rank| (100 + rank).to_ne_bytes()));
        let table = |rank| match layout.table_len(rank, root) {
            0 => Vec::new(),
            _ if rank == root => words((0..size).collect()),
            _ => words(layout.members(layout.node_of(rank))),
        };
        let empty = Shape::new(collective, Sizes::Even(0), Sizes::Even(0));
        let shape = Shape { root: Root::Rank(root), layout: Some(layout.clone()), ..empty };
        let mut processes: Vec<_> = (0..size).map(|_| Process::default()).collect();
        for (rank, process) in processes.iter_mut().enumerate() {
            let (mut own, mut table) = (words(vec![rank]), table(rank));
            if collective == Gatherv || rank != root {
                table.fill(0);
            }
            if collective == Scatterv && rank != root {
                own.fill(0);
            }
            process.receive = vec![[own, table].concat()];
            process.schedule = algorithm::plan(Place { rank, size, remote_size: None }, &shape, Lengths);
        }
        machine::run(&mut processes, &mut random);
        for (rank, process) in processes.iter().enumerate() {
            assert_eq!(process.receive[0], [words(vec![rank]), table(rank)].concat(), "rank {rank} on {nodes:?}");
        }
    }
}

#[test]
fn a_long_broadcast_is_cut_among_the_leaders() {
    let elements = UNCUT_BYTES / ELEMENT + 1;
    let most = check(Bcast, &in_blocks(13, 1), elements, 3).iter().map(|process| process.bytes_sent).max();
    assert!(most <= Some(2 * elements * ELEMENT));
}

fn off_node_rounds(collective: Collective, nodes: &[u32]) -> usize {
    check(collective, nodes, 1, 7).iter().map(|process| process.off_node_rounds).max().unwrap()
}

#[test]
fn two_nodes_take_one_round_on_the_network() {
    for nodes in [&[0, 1][..], &[0, 0, 1, 1], &[0, 1, 0, 1], &[0, 0, 0, 1, 1, 1]] {
        for collective in [Barrier, Bcast, Gather, Scatter, Allgather, Alltoall, Reduce, Allreduce, ReduceScatter] {
            assert_eq!(off_node_rounds(collective, nodes), 1, "{collective:?} on {nodes:?}");
        }
    }
}

#[test]
fn rounds_on_the_network_grow_with_the_logarithm_of_the_nodes() {
    const LOG: usize = 6;
    for per_node in [48, 64] {
        let nodes = in_blocks(per_node << LOG, per_node);
        assert_eq!(off_node_rounds(Barrier, &nodes), 2 * LOG - 1);
        for collective in [Bcast, Gather, Scatter, Reduce, Allreduce] {
            assert_eq!(off_node_rounds(collective, &nodes), LOG, "{collective:?}");
        }
    }
}
