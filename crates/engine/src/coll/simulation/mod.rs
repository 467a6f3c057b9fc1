//! Tests every schedule without a transport: against a naive model on few ranks, and for its cost on thousands.
//!
//! `machine` runs schedules on data, which `model` checks. `traffic` leaves the data out, so that `growth` can count
//! large jobs and `loggp` can time them, for `rules`.

mod growth;
mod loggp;
mod machine;
mod model;
mod nodes;
mod rules;
mod sparse;
mod traffic;

use machine::{ELEMENT, Random};
use model::{Case, check_neighbors};

use crate::coll::algorithm::Neighbors;
use crate::coll::select::Algorithm::{self, *};
use crate::coll::select::Collective::{self, *};

fn global_collectives() -> impl Iterator<Item = Collective> {
    Collective::ALL.into_iter().filter(|collective| !matches!(collective, NeighborAllgather | NeighborAlltoall))
}

#[test]
fn every_algorithm_matches_the_model() {
    let mut seed = 0;
    for collective in global_collectives() {
        for &algorithm in collective.algorithms().iter().filter(|algorithm| !algorithm.is_shared()) {
            // 70 ranks are more than a window.
            for size in (1..=17).chain([70]) {
                for (elements, in_place) in [0, 1, 5, 37].into_iter().flat_map(|count| [(count, false), (count, true)])
                {
                    seed += 1;
                    Case { collective, algorithm, size, other_size: 0, elements, in_place, seed }.check();
                }
            }
        }
    }
}

#[test]
fn intercommunicators_match_the_model() {
    let mut seed = 0;
    for collective in global_collectives().filter(|collective| !matches!(collective, Scan | Exscan)) {
        for (size, other_size) in
            (1..=8).flat_map(|size| (1..=9).map(move |other| (size, other))).chain([(3, 70), (70, 40)])
        {
            for elements in [0, 1, 11] {
                seed += 1;
                let algorithm = collective.algorithms()[0];
                Case { collective, algorithm, size, other_size, elements, in_place: false, seed }.check();
            }
        }
    }
}

#[test]
fn neighbors_in_a_grid_get_the_block_sent_their_way() {
    for (rows, columns, periodic) in (0..18).map(|case| (case % 3 + 1, case / 3 % 3 + 1, case >= 9)) {
        let step = |at: usize, up: bool, len: usize| {
            let to = if up { at + 1 } else { at + len - 1 };
            (periodic || (to >= len) != up).then_some(to % len)
        };
        let neighbors = |rank| {
            let (row, column) = (rank / columns, rank % columns);
            let vertical = [false, true].map(|up| step(row, up, rows).map(|row| row * columns + column));
            let horizontal = [false, true].map(|up| step(column, up, columns).map(|column| row * columns + column));
            let sources = [vertical, horizontal].concat();
            Neighbors { destinations: sources.clone(), sources, cartesian: true }
        };
        let grid: Vec<_> = (0..rows * columns).map(neighbors).collect();
        for collective in [NeighborAllgather, NeighborAlltoall] {
            check_neighbors(collective, &grid, |_| vec![1, 0, 3, 2], 1);
        }
    }
}

#[test]
fn repeated_edges_of_a_graph_match_in_order() {
    for size in 1..=17 {
        let mut random = Random(size as u64);
        let (mut graph, mut arrivals) = (vec![Neighbors::default(); size], vec![Vec::new(); size]);
        for _ in 0..3 * size {
            let (from, to) = (random.below(size), random.below(size));
            arrivals[to].push(graph[from].destinations.len());
            graph[from].destinations.push(Some(to));
            graph[to].sources.push(Some(from));
        }
        for collective in [NeighborAllgather, NeighborAlltoall] {
            check_neighbors(collective, &graph, |rank| arrivals[rank].clone(), 2);
        }
    }
}

/// Checks the results, that no chain has more than `rounds` messages, and that no rank sends more than `blocks` times
/// its block.
fn check_cost(
    collective: Collective,
    algorithm: Algorithm,
    size: usize,
    elements: usize,
    rounds: usize,
    blocks: usize,
) {
    let case = Case { collective, algorithm, size, other_size: 0, elements, in_place: false, seed: 7 };
    let processes = case.check();
    let longest = processes.iter().map(|process| process.rounds).max().unwrap();
    let most = processes.iter().map(|process| process.bytes_sent).max().unwrap();
    assert!(longest <= rounds, "{longest} rounds in {case:?}");
    assert!(most <= blocks * elements * ELEMENT, "a rank sends {most} bytes in {case:?}");
}

const WIDE: usize = 4096;
const LOG: usize = WIDE.ilog2() as usize;

#[test]
fn small_collectives_take_logarithmic_rounds_on_4096_ranks() {
    for (collective, algorithm, rounds, blocks) in [
        (Barrier, Dissemination, LOG, 0),
        (Barrier, Tree, 2 * LOG, 0),
        (Bcast, Tree, LOG, LOG),
        (Gather, Tree, LOG, WIDE / 2),
        (Scatter, Tree, LOG, WIDE),
        (Allgather, Bruck, LOG, WIDE),
        (Reduce, Tree, LOG, 1),
        (Allreduce, Tree, 2 * LOG, LOG),
        (Allreduce, Doubling, LOG, LOG),
        (ReduceScatter, Tree, 2 * LOG, 2),
        (Scan, Doubling, LOG, LOG),
    ] {
        check_cost(collective, algorithm, WIDE, 1, rounds, blocks);
    }
}

#[test]
fn a_small_alltoall_takes_logarithmic_rounds_on_4096_ranks() {
    check_cost(Alltoall, Bruck, WIDE, 1, LOG, LOG * WIDE / 2);
}

#[test]
fn large_collectives_send_little_more_than_their_data_on_4096_ranks() {
    for (collective, algorithm, elements, rounds, blocks) in [
        (Bcast, ScatterAllgather, WIDE, 2 * LOG, 2),
        (Reduce, Halving, WIDE, LOG + 1, 1),
        (Allreduce, Halving, WIDE, 2 * LOG, 2),
        (ReduceScatter, Halving, WIDE, LOG + 1, 1),
        (Gather, Direct, 8, 1, 1),
        (Scatter, Signalled, 8, 2, WIDE),
    ] {
        check_cost(collective, algorithm, WIDE, elements, rounds, blocks);
    }
}

/// One rank past a power of two, and one short of it, are the extremes of an incomplete tree.
#[test]
fn reductions_cost_little_more_on_awkward_numbers_of_ranks() {
    for size in [WIDE / 2 + 1, WIDE - 1] {
        check_cost(Allreduce, Doubling, size, 1, 2 * LOG, 2 * LOG);
        check_cost(Allreduce, Halving, size, WIDE / 2, 2 * LOG, 3);
    }
}

/// These have a step for each pair of ranks, so 4,096 ranks would need gigabytes.
#[test]
fn direct_exchanges_send_each_block_once() {
    const SIZE: usize = 256;
    for (collective, algorithm) in [(Allgather, Ring), (Alltoall, Direct), (Alltoall, Pairwise), (Alltoallv, Direct)] {
        check_cost(collective, algorithm, SIZE, 2, SIZE, SIZE - 1);
    }
}
