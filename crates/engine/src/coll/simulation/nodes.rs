//! The algorithms of two levels, on ranks that are dealt to nodes in every way.

use super::machine::{ELEMENT, Process, Random};
use super::model::Case;
use crate::coll::algorithm::UNCUT_BYTES;
use crate::coll::select::Algorithm::TwoLevel;
use crate::coll::select::Collective::{self, *};

/// Runs a call against the model, whose reductions know nothing of nodes, and checks that only leaders use the network.
fn check(collective: Collective, nodes: &[u32], elements: usize, seed: u64) -> Vec<Process> {
    let (size, in_place) = (nodes.len(), seed.is_multiple_of(2));
    let case = Case { collective, algorithm: TwoLevel, size, other_size: 0, elements, in_place, seed };
    let processes = case.check_on(nodes);
    let mut users: Vec<_> = processes.iter().filter(|it| it.uses_network).map(|it| it.node).collect();
    users.sort();
    assert!(users.is_sorted_by(|a, b| a < b), "two ranks of a node use the network in {case:?} on {nodes:?}");
    processes
}

fn in_blocks(size: u32, per_node: u32) -> Vec<u32> {
    (0..size).map(|rank| rank / per_node).collect()
}

#[test]
fn two_levels_match_the_model_on_any_layout() {
    let mut random = Random(1);
    for collective in Collective::ALL.into_iter().filter(|collective| collective.all_algorithms().contains(&TwoLevel)) {
        for (size, width) in (2..=17).chain([70]).flat_map(|size| (1..=6).map(move |width| (size, width))) {
            let mut used = 0;
            let mut any_node = |_| {
                let node = random.below(used.min(width as usize) + 1);
                used = used.max(node + 1);
                node as u32
            };
            let scattered = (0..size).map(&mut any_node).collect();
            for nodes in [in_blocks(size, width), (0..size).map(|rank| rank % (width + 1)).collect(), scattered] {
                for elements in [0, 1, 5] {
                    check(collective, &nodes, elements, random.below(1 << 30) as u64);
                }
            }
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
        for collective in [Barrier, Bcast, Gather, Scatter, Allgather, Alltoall, Reduce, Allreduce] {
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
