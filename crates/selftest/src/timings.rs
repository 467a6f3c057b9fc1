//! The main rows, within every node and between all nodes that are neighbours, and the nodes that are slow in them.

use std::time::{Duration, Instant};

use skein_engine::base::info::Info;
use skein_engine::coll::{Collective, timing};
use skein_engine::datatype::{Buffer, Datatype, Predefined};
use skein_engine::progress::{Mode, Source};
use skein_engine::pt2pt;
use skein_engine::rma::{Assertions, Depth, Place, Window};
use skein_engine::runtime;
use skein_settings::kind::Shown;

use crate::page::{Page, some_of};
use crate::site::{self, Ring, Site};
use crate::watch::{self, OrEnd, Wait};

/// A row for a pair is the quickest of the batches that fit in the whole time, so that a passing load slows no node.
const BATCH: Duration = Duration::from_millis(2);
const WHOLE: Duration = Duration::from_millis(40);

const AGAIN: i32 = 0;
const ENOUGH: i32 = 1;

const MIB: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Row {
    PingPong,
    Put,
    Collective(Collective),
}

/// With its bytes, and how many times the median a node must take to be called slow. Short messages vary more, with
/// the distance between two cores. Collectives judge no node, since their time depends on its ranks.
const ROWS: [(Row, usize, f64); 8] = [
    (Row::PingPong, 8, 3.0),
    (Row::PingPong, 64 << 10, 2.0),
    (Row::PingPong, MIB, 1.7),
    (Row::Put, 8, 3.0),
    (Row::Collective(Collective::Barrier), 8, f64::INFINITY),
    (Row::Collective(Collective::Allreduce), 8, f64::INFINITY),
    (Row::Collective(Collective::Allreduce), MIB, f64::INFINITY),
    (Row::Collective(Collective::Bcast), MIB, f64::INFINITY),
];

const SCOPES: [&str; 2] = ["within a node", "between nodes"];

pub fn measure(page: &mut Page, site: &Site) {
    watch::begin("the timings");
    let is_end = site.is_leader() || site.node.rank == site.node.size - 1;
    let ends = site.node.split(is_end.then_some(0));
    let pairs = [ends.as_ref(), Some(&site.across).filter(|_| site.is_leader())];
    let teams = [Some(&site.node), Some(&site.world).filter(|_| site.spans_nodes())];
    page.line(format_args!("\n{:35}{:28}{}", "Timings of the median node", SCOPES[0], SCOPES[1]));
    let mut remarks = Vec::new();
    for (row, bytes, factor) in ROWS {
        let label = row.label(bytes);
        let cells = [0, 1].map(|scope| {
            watch::begin(&format!("the timing of {label} {}", SCOPES[scope]));
            let ring = if let Row::Collective(_) = row { teams[scope] } else { pairs[scope] };
            site.world.barrier();
            let seconds = ring.filter(|ring| ring.size > 1).map(|ring| row.time(ring, bytes));
            let all = if site.is_leader() { site.across.gather(&(site::own_node(), seconds)) } else { Vec::new() };
            let all = Vec::from_iter(all.into_iter().filter_map(|(node, seconds)| Some((node, seconds?))));
            // Ranks that take turns on their CPUs say nothing of the host.
            let factor = if runtime::is_crowded() { f64::INFINITY } else { factor };
            let Some((median, slow)) = judge(all, factor) else { return "-".into() };
            let named = slow.iter().map(|(node, seconds)| format!("{node} ({:.1} times the median)", seconds / median));
            if !slow.is_empty() {
                remarks.push(format!("in {label} {}: {}", SCOPES[scope], some_of(&Vec::from_iter(named))));
            }
            page.slow_nodes.extend(slow.into_iter().map(|(node, _)| node));
            let rate = if bytes > 8 { format!(", {:.2} GB/s", bytes as f64 / median / 1e9) } else { "".into() };
            format!("{:.2} us{rate}", median * 1e6)
        });
        page.line(format_args!("  {label:33}{:28}{}", cells[0], cells[1]));
    }
    remarks.iter().for_each(|remark| page.row("SLOW", remark));
    page.slow_nodes.sort();
    page.slow_nodes.dedup();
}

/// The median of the nodes' times, and those that take over `factor` times as long, the slowest first.
fn judge(mut times: Vec<(String, f64)>, factor: f64) -> Option<(f64, Vec<(String, f64)>)> {
    times.sort_by(|a, b| b.1.total_cmp(&a.1));
    let median = times.get(times.len() / 2)?.1;
    times.retain(|&(_, time)| time > factor * median);
    Some((median, times))
}

/// The seconds of one call.
fn quickest(mut call: impl FnMut()) -> f64 {
    // These connect, and touch the memory.
    (0..2).for_each(|_| call());
    let (start, mut calls, mut least) = (Instant::now(), 1, f64::INFINITY);
    while start.elapsed() < WHOLE || least.is_infinite() {
        let batch = Instant::now();
        (0..calls).for_each(|_| call());
        let time = batch.elapsed();
        least = least.min(time.as_secs_f64() / calls as f64);
        calls *= if time < BATCH { 2 } else { 1 };
    }
    least
}

impl Row {
    fn label(self, bytes: usize) -> String {
        let bytes = Shown::Bytes(bytes);
        match self {
            Self::PingPong => format!("one-way ping-pong of {bytes}"),
            Self::Put => format!("put of {bytes} and flush"),
            Self::Collective(Collective::Barrier) => "barrier".into(),
            Self::Collective(collective) => format!("{} of {bytes}", collective.name()),
        }
    }

    /// In seconds. A rank is as quick as the better of its two pairs, so a slow one does not drag its neighbours in.
    fn time(self, ring: &Ring, bytes: usize) -> f64 {
        let Ring { comm, next, previous, .. } = ring;
        if let Self::Collective(collective) = self {
            return timing::time(&comm.team, collective, bytes, 2 * BATCH).or_end().as_secs_f64();
        }
        let (mut words, doubles) = (vec![0f64; bytes / 8], Datatype::predefined(Predefined::Double));
        let first = words.as_mut_ptr();
        // SAFETY: the words outlive every operation below, and are reached only through this pointer.
        let buffer = unsafe { Buffer::new(first.cast(), bytes / 8, doubles) };
        let send = |to: usize, tag| pt2pt::send(buffer, Some(to), tag, comm, Mode::Standard).or_end();
        let receive = |from: usize| {
            let (status, outcome) = pt2pt::recv(buffer, Source::Rank(from), None, comm);
            outcome.and(Ok(status.tag)).or_end()
        };
        let window = matches!(self, Self::Put).then(|| Window::allocate(&comm.team, bytes, 1, &Info::new()).or_end());
        let lead = || {
            watch::note(Wait::Partner, format_args!("timing with {}", next.name));
            let seconds = match &window {
                None => quickest(|| (send(next.rank, AGAIN), _ = receive(next.rank)).0) / 2.0,
                Some(window) => time_put(window, buffer, next.rank),
            };
            // SAFETY: no operation is under way.
            unsafe { first.write(seconds) };
            send(next.rank, ENOUGH);
            seconds
        };
        let follow = || {
            watch::note(Wait::Partner, format_args!("timing with {}", previous.name));
            while receive(previous.rank) == Some(AGAIN) {
                send(previous.rank, AGAIN);
            }
            // SAFETY: no operation is under way.
            unsafe { first.read() }
        };
        let (led, followed) = ring.in_turn(lead, follow);
        window.inspect(|window| window.free().or_end());
        led.min(followed)
    }
}

fn time_put(window: &Window, buffer: Buffer, target: usize) -> f64 {
    let place = Place::new(Some(target), 0, buffer.count(), buffer.datatype());
    window.lock_all(Assertions::default()).or_end();
    let seconds = quickest(|| {
        // SAFETY: the flush completes it.
        unsafe { window.put(buffer, place) }.or_end();
        window.flush(Some(target), Depth::Target).or_end();
    });
    window.unlock_all().or_end();
    seconds
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slow(times: &[f64]) -> Vec<String> {
        let times = times.iter().enumerate().map(|(node, &time)| (format!("node{node}"), time));
        judge(times.collect(), 2.0).unwrap().1.into_iter().map(|(node, _)| node).collect()
    }

    #[test]
    fn only_nodes_far_above_the_median_are_slow() {
        assert_eq!(slow(&[1.0, 2.5, 1.1, 9.0, 0.2]), ["node3", "node1"]);
        assert_eq!(slow(&[3.0, 1.0]), ["node0"]);
        assert!(slow(&[1.0, 1.9, 1.0]).is_empty() && slow(&[5.0]).is_empty());
        assert!(judge(Vec::new(), 2.0).is_none());
    }
}
