//! The profile: each rank's sums, which rank 0 folds into a [`Summary`] for a page and a few lines of text.

mod summary;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use self::summary::Summary;
use super::collect;
use super::observer::Work;
use super::recorder::Span;
use crate::base::error::Result;
use crate::object::Team;
use crate::runtime;

/// The most rows and columns of the traffic matrix. In larger jobs a cell stands for several ranks.
const MATRIX_SIDE: usize = 128;

/// How many of the pairs of ranks with the most traffic are listed.
const PAIRS: usize = 8;

/// Sums over calls.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Tally {
    calls: u64,
    nanos: u64,
    bytes: u64,
}

/// A source, a destination, the number of transfers and their bytes.
type Flow = [u64; 4];

/// A rank's sums so far.
#[derive(Default)]
pub struct Profile {
    /// These two are by the index of the name.
    calls: Vec<Tally>,
    comms: Vec<Tally>,
    /// By channel, and then by the bits of the size.
    sizes: [Vec<u64>; 4],
    traffic: FxHashMap<(u32, u32), Tally>,
}

/// What a rank sends to rank 0.
#[derive(Serialize, Deserialize)]
struct Findings {
    host: String,
    elapsed: u64,
    calls: Vec<(String, Tally)>,
    comms: Vec<(String, Tally)>,
    sizes: [Vec<u64>; 4],
    /// Between cells of the matrix.
    cells: Vec<Flow>,
    /// Between ranks.
    pairs: Vec<Flow>,
}

impl Tally {
    fn add(&mut self, other: Self) {
        let bytes = self.bytes.saturating_add(other.bytes);
        *self = Self { calls: self.calls + other.calls, nanos: self.nanos + other.nanos, bytes };
    }
}

/// A place in a list, which grows to have it.
fn place<T: Clone + Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    list.resize(list.len().max(index + 1), T::default());
    &mut list[index]
}

/// Adds up the flows that have the same ends, and puts the heaviest first.
fn merged(flows: impl IntoIterator<Item = Flow>) -> Vec<Flow> {
    let mut sums: BTreeMap<_, Flow> = BTreeMap::new();
    for [from, to, count, bytes] in flows {
        let sum = sums.entry((from, to)).or_default();
        *sum = [from, to, sum[2] + count, sum[3].saturating_add(bytes)];
    }
    let mut flows: Vec<_> = sums.into_values().collect();
    flows.sort_by_key(|flow| Reverse(flow[3]));
    flows
}

impl Profile {
    pub fn add<'a>(&mut self, span: &Span, transfers: impl Iterator<Item = &'a Work>) {
        let tally = Tally { calls: 1, nanos: span.own, bytes: span.bytes.unwrap_or(0) as u64 };
        place(&mut self.calls, span.call as usize).add(tally);
        if let Some(comm) = span.comm {
            place(&mut self.comms, comm as usize).add(tally);
        }
        for work in transfers {
            if let Some((channel, bytes)) = work.size {
                *place(&mut self.sizes[channel as usize], (usize::BITS - bytes.leading_zeros()) as usize) += 1;
            }
            for &(from, to, bytes) in &work.traffic {
                self.traffic.entry((from.0, to.0)).or_default().add(Tally { calls: 1, nanos: 0, bytes: bytes as u64 });
            }
        }
    }

    /// All ranks call this, and rank 0 writes the page and the summary.
    pub fn write(self, world: &Team, elapsed: u64, calls: &[&str], comms: &[String]) -> Result {
        let findings = self.findings(world.size(), elapsed, calls, comms);
        if world.rank() > 0 {
            return collect::send(world, &findings);
        }
        let mut summary = Summary::new(world.size().div_ceil(MATRIX_SIDE));
        summary.add(findings);
        (1..world.size()).try_for_each(|rank| collect::receive(world, rank).map(|findings| summary.add(findings)))?;
        summary.conclude();
        let path = collect::destination(&skein_settings::get().tools.profile_file);
        let fate = match fs::write(&path, summary.page()) {
            Ok(()) => format!("the profile is in {}", path.display()),
            Err(why) => format!("cannot write the profile to {}: {why}", path.display()),
        };
        runtime::report(format_args!("{fate}\n{summary}"));
        Ok(())
    }

    fn findings(self, ranks: usize, elapsed: u64, calls: &[&str], comms: &[String]) -> Findings {
        fn named(tallies: Vec<Tally>, names: &[impl ToString]) -> Vec<(String, Tally)> {
            names.iter().map(ToString::to_string).zip(tallies).filter(|(_, tally)| tally.calls > 0).collect()
        }
        // Peers beyond the job's size are in other jobs.
        let flows = self.traffic.into_iter().filter(|((from, to), _)| (*from.max(to) as usize) < ranks);
        let mut pairs = merged(flows.map(|((from, to), tally)| [from.into(), to.into(), tally.calls, tally.bytes]));
        let group = ranks.div_ceil(MATRIX_SIDE) as u64;
        let cells = merged(pairs.iter().map(|&[from, to, count, bytes]| [from / group, to / group, count, bytes]));
        pairs.truncate(PAIRS);
        let (calls, comms) = (named(self.calls, calls), named(self.comms, comms));
        Findings { host: runtime::host_name(), elapsed, calls, comms, sizes: self.sizes, cells, pairs }
    }
}
