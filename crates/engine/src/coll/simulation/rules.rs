//! Holds the model against what has been measured, and the built-in rules against the model.
//!
//! With `--nocapture` the tests print their tables.

use super::global_collectives;
use super::loggp::{Machine, Path};
use super::traffic::{Call, Job, Traffic};
use crate::coll::schedule::{Builder, Place, Region, Span};
use crate::coll::select::Algorithm::{self, *};
use crate::coll::select::Collective::*;

/// A rule is clearly worse than an algorithm if it takes this many times as long on every variant of the machine.
const CLEARLY: f64 = 1.5;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The time for each of a long row of messages from rank 0 to rank 1, of a ping-pong, or of swaps.
fn pattern(machine: &Machine, nodes: &[u32], name: &str, bytes: usize) -> f64 {
    const TURNS: usize = 64;
    let schedule = |rank: usize| {
        let (mut plan, data) =
            (Builder::new(Place { rank, size: 2, remote_size: None }), Span::new(Region::Send, bytes));
        for turn in 0..TURNS {
            let sender = if name == "pingpong" { turn % 2 } else { 0 };
            if name == "sendrecv" || rank != sender {
                plan.receive(1 - rank, data);
            }
            if name == "sendrecv" || rank == sender {
                plan.send(1 - rank, data);
            }
            if name != "stream" {
                plan.await_all();
            }
        }
        [plan.finish()]
    };
    machine.replay(&Traffic::of_schedules([0, 1].map(schedule)), nodes) / TURNS as f64
}

/// Each machine is fitted to a short and a long ping-pong of one table of `docs/performance.md`, and must then come
/// within a factor of two of the table's other rows that go by messages.
#[test]
fn the_model_is_near_what_was_measured() {
    let (far, one_node, two_nodes) = (Machine::CLUSTER, [0, 0], Job::in_blocks(2, 1));
    let imb = Machine { node: Path { latency: 70.0, overhead: 40.0, copy: 0.077, ..far.node }, ..far };
    let network = Path { latency: 2555.0, overhead: 3000.0, copy: 0.0, gap: 0.0, byte_gap: 0.637 };
    let tcp = Machine { network, ..far };
    let by_tcp = |collective, bytes| {
        let traffic = Traffic::of(&two_nodes, Call::new(collective, bytes), two_nodes.choice(collective, bytes));
        tcp.replay(&traffic, &two_nodes.nodes)
    };
    let fitted = [
        ("pingpong_8", 339.0, pattern(&far, &one_node, "pingpong", 8)),
        ("stream_8", 91.0, pattern(&far, &one_node, "stream", 8)),
        ("pingpong_256k", 33_515.0, pattern(&far, &one_node, "pingpong", 256 * KIB)),
        ("IMB PingPong 8", 150.0, pattern(&imb, &one_node, "pingpong", 8)),
        ("IMB PingPong 1m", 80_980.0, pattern(&imb, &one_node, "pingpong", MIB)),
        ("pingpong_8@1+1", 8_555.0, pattern(&tcp, &two_nodes.nodes, "pingpong", 8)),
        ("pingpong_1m@1+1", 681_649.0, pattern(&tcp, &two_nodes.nodes, "pingpong", MIB)),
    ];
    let predicted = [
        ("pingpong_1k", 748.0, pattern(&far, &one_node, "pingpong", KIB)),
        ("pingpong_16k", 2_910.0, pattern(&far, &one_node, "pingpong", 16 * KIB)),
        ("pingpong_16m", 2_431_753.0, pattern(&far, &one_node, "pingpong", 16 * MIB)),
        ("stream_256k", 32_242.0, pattern(&far, &one_node, "stream", 256 * KIB)),
        ("IMB Sendrecv 8", 200.0, pattern(&imb, &one_node, "sendrecv", 8)),
        ("IMB Sendrecv 4k", 970.0, pattern(&imb, &one_node, "sendrecv", 4 * KIB)),
        ("IMB Sendrecv 64k", 8_390.0, pattern(&imb, &one_node, "sendrecv", 64 * KIB)),
        ("IMB Sendrecv 1m", 121_650.0, pattern(&imb, &one_node, "sendrecv", MIB)),
        ("barrier@1+1", 13_400.0, by_tcp(Barrier, 0)),
        ("allreduce_8@1+1", 13_309.0, by_tcp(Allreduce, 8)),
        ("allreduce_1m@1+1", 892_815.0, by_tcp(Allreduce, MIB)),
    ];
    for (rows, factor) in [(&fitted[..], 1.1), (&predicted, 2.0)] {
        for (row, measured, modelled) in rows {
            let ratio = modelled / measured;
            println!("{row}: {modelled:.0} ns, {ratio:.2} of what was measured");
            assert!((1.0 / factor..factor).contains(&ratio), "{row}");
        }
    }
}

/// Whether writing all ranks' schedules takes time for each pair of ranks.
fn is_quadratic(call: Call, algorithm: Algorithm) -> bool {
    match call.collective {
        Alltoall | Alltoallv | Allgatherv | ReduceScatter => true,
        Allgather => matches!(algorithm, Ring | Direct),
        Reduce => algorithm == Halving,
        _ => false,
    }
}

/// Says how the built-in choice for a call is clearly worse than another, if it is.
fn objection(job: &Job, call: Call, is_affordable: impl Fn(Algorithm) -> bool) -> Option<String> {
    let chosen = Some(job.choice(call.collective, call.bytes)).filter(|&chosen| is_affordable(chosen))?;
    // `Sparse` is not safe for every program.
    let may_run = |&other: &Algorithm| {
        let is_barred = other.is_shared() || matches!(other, Triggered | Sparse);
        other != chosen && !is_barred && is_affordable(other) && (job.layout.nodes() > 1 || !other.has_levels())
    };
    let time = |machine: Machine, traffic: &Traffic| machine.replay(traffic, &job.nodes);
    let ours = Traffic::of(job, call, chosen);
    let our_time = time(Machine::CLUSTER, &ours);
    let halo = if call.is_halo { " to 6 ranks" } else { "" };
    let (name, bytes) = (call.collective.name(), call.bytes);
    let mut line = format!("{}, {name} of {bytes}{halo}: {} {:.1} µs", job.name, chosen.name(), our_time / 1e3);
    let mut is_beaten = false;
    for other in call.collective.all_algorithms().into_iter().filter(may_run) {
        let theirs = Traffic::of(job, call, other);
        let their_time = time(Machine::CLUSTER, &theirs);
        let wins_on = |machine| time(machine, &ours) > CLEARLY * time(machine, &theirs);
        let wins = our_time > CLEARLY * their_time && Machine::CLUSTER.variants().all(wins_on);
        line += &format!(", {} {:.2}{}", other.name(), their_time / our_time, if wins { "!" } else { "" });
        is_beaten |= wins;
    }
    println!("{line}");
    is_beaten.then_some(line)
}

/// Tries every collective at these sizes, with the quadratic algorithms on up to `most_ranks`.
///
/// The barrier is left out. Its tree has twice the rounds of a dissemination, but it is what a provider can trigger, and
/// it sends the fewest messages through a network whose congestion the model lacks.
fn check_rules(jobs: impl IntoIterator<Item = Job>, sizes: &[usize], most_ranks: usize) {
    let mut objections = Vec::new();
    for job in jobs {
        for collective in global_collectives().filter(|&collective| collective != Barrier) {
            // No rank's buffer has more than a gibibyte.
            let blocks = if collective == Bcast || collective.reduces() { 1 } else { job.nodes.len() };
            for &bytes in sizes.iter().filter(|&&bytes| bytes * blocks <= 1 << 30) {
                for is_halo in [false, true].into_iter().filter(|&is_halo| !is_halo || collective == Alltoallv) {
                    let call = Call { collective, bytes, is_halo };
                    let is_affordable = |algorithm| job.nodes.len() <= most_ranks || !is_quadratic(call, algorithm);
                    objections.extend(objection(&job, call, is_affordable));
                }
            }
        }
    }
    assert!(objections.is_empty(), "the model has better rules:\n{}", objections.join("\n"));
}

#[test]
fn no_built_in_rule_is_clearly_worse_than_another_algorithm() {
    let jobs = [(1, 64), (2, 32), (3, 24), (8, 8), (16, 4), (32, 2), (64, 1)]
        .map(|(nodes, ranks)| Job::in_blocks(nodes, ranks));
    let sizes = [8, 128, 512, 2 * KIB, 8 * KIB, 32 * KIB, 128 * KIB, 8 * MIB];
    check_rules(jobs.into_iter().chain([Job::in_turn(4, 16)]), &sizes, 72);
}

#[test]
#[ignore = "slow"]
fn no_built_in_rule_is_clearly_worse_on_large_machines() {
    let jobs = [(2, 128), (5, 48), (32, 8), (16, 128), (256, 8)].map(|(nodes, ranks)| Job::in_blocks(nodes, ranks));
    check_rules(jobs, &[16, 256, 4 * KIB, 16 * KIB, 64 * KIB, MIB], 256);
}
