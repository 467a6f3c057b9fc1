//! Counts what the built-in rules send, as nodes get wider and jobs larger.

use std::collections::HashSet;
use std::ops::Range;

use super::traffic::{Call, Job, Traffic};
use crate::coll::algorithm::BUNDLED_BYTES;
use crate::coll::algorithm::tree::halves;
use crate::coll::select::Collective::*;

const LONG: usize = 8 << 20;

fn traffic(job: &Job, call: Call) -> Traffic {
    Traffic::of(job, call, job.choice(call.collective, call.bytes))
}

#[test]
fn messages_between_nodes_do_not_grow_with_their_ranks() {
    let calls = [
        (&[Barrier][..], &[0][..]),
        (&[Bcast, Reduce, Allreduce, ReduceScatter], &[8, 4 << 10, 256 << 10, LONG]),
        (&[Scan, Exscan], &[8, 4 << 10, 256 << 10]),
        (&[Gather, Scatter, Gatherv, Scatterv], &[8, 256, BUNDLED_BYTES]),
        (&[Gather, Scatter], &[64 << 10]),
        (&[Allgather, Allgatherv], &[8, 64]),
    ];
    for (nodes, narrowest) in [(4, 32), (5, 32), (3, 24)] {
        let jobs = [1, 2, 4].map(|factor| Job::in_blocks(nodes, narrowest * factor));
        for (collectives, sizes) in calls {
            for call in collectives.iter().flat_map(|&it| sizes.iter().map(move |&bytes| Call::new(it, bytes))) {
                let counts = jobs.each_ref().map(|job| traffic(job, call).between_nodes(job).count());
                assert!(counts[1].max(counts[2]) <= counts[0], "{counts:?} messages in {call:?} from {}", jobs[0].name);
            }
        }
    }
}

/// The most that enters one node, in vectors.
fn most_inflow(job: &Job, call: Call) -> f64 {
    let mut inflow = vec![0; job.layout.nodes()];
    traffic(job, call).between_nodes(job).for_each(|message| inflow[job.nodes[message.to] as usize] += message.len);
    inflow.into_iter().max().unwrap() as f64 / call.bytes as f64
}

#[test]
fn a_long_broadcast_enters_each_node_once() {
    for (nodes, ranks) in [2, 3, 7, 16].into_iter().flat_map(|nodes| [1, 32, 48, 64, 128].map(|ranks| (nodes, ranks))) {
        for job in [Job::in_blocks(nodes, ranks), Job::in_turn(nodes, ranks)] {
            assert_eq!(most_inflow(&job, Call::new(Bcast, LONG)), 1.0, "on {}", job.name);
        }
    }
}

/// The combining tree costs a node one more vector for each further block of it that the node has.
#[test]
fn a_long_allreduce_enters_each_node_twice() {
    for nodes in [2, 3, 7, 16] {
        for (ranks, vectors) in [(32, 2.0), (64, 2.0), (128, 2.0), (48, 3.0), (96, 3.0), (112, 4.0)] {
            let job = Job::in_blocks(nodes, ranks);
            let inflow = most_inflow(&job, Call::new(Allreduce, LONG));
            assert!(inflow <= vectors, "{inflow} vectors on {}", job.name);
        }
    }
}

/// The fewest values that must change nodes for the combining tree to be followed over `ranks`, and the nodes on which
/// the result can then be (Fitch's algorithm).
fn fewest_moves(job: &Job, ranks: Range<usize>) -> (usize, HashSet<u32>) {
    if ranks.len() == 1 {
        return (0, [job.nodes[ranks.start]].into());
    }
    let (lower, upper) = halves(ranks);
    let ((below, left), (above, right)) = (fewest_moves(job, lower), fewest_moves(job, upper));
    if left.is_disjoint(&right) { (below + above + 1, &left | &right) } else { (below + above, &left & &right) }
}

/// No schedule with the same bits brings less into the average node than those moves and one copy of the result.
#[test]
fn a_long_allreduce_is_near_the_least_that_its_bits_allow() {
    for (nodes, ranks) in [8, 16, 32].into_iter().flat_map(|nodes| [48, 96, 112].map(|ranks| (nodes, ranks))) {
        let job = Job::in_blocks(nodes, ranks);
        let least = (fewest_moves(&job, 0..job.nodes.len()).0 as f64 + f64::from(nodes - 1)) / f64::from(nodes);
        let inflow = most_inflow(&job, Call::new(Allreduce, LONG));
        println!("{}: {inflow:.2} vectors, and no fewer than {least:.2} are possible", job.name);
        assert!(least > 2.2 && (least..1.4 * least).contains(&inflow), "{inflow} and {least} on {}", job.name);
    }
}

#[test]
fn an_alltoallv_with_six_partners_costs_a_logarithm_more() {
    for job in [64, 128, 256].into_iter().flat_map(|size| [1, 4, size].map(|nodes| Job::in_blocks(nodes, size / nodes)))
    {
        let traffic = traffic(&job, Call { is_halo: true, ..Call::new(Alltoallv, 8) });
        let mut partners = vec![Vec::new(); job.nodes.len()];
        traffic.messages.iter().for_each(|message| partners[message.from].push(message.to));
        let most = 6 + job.nodes.len().ilog2() as usize;
        assert!(partners.iter().all(|sent| sent.len() <= most), "on {}", job.name);
        assert!(partners.iter().all(|sent| HashSet::<_>::from_iter(sent).len() >= 6), "on {}", job.name);
    }
}
