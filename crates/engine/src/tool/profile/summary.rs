//! The profile of the whole job. It displays as the text summary, and is the data of `page.html`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::{env, fmt, mem};

use serde::Serialize;

use super::{Findings, Flow, PAIRS, Tally, merged, place};

const PAGE: &str = include_str!("page.html");

/// The calls in the text summary, and the communicators on the page.
const CALLS_IN_TEXT: usize = 5;
const COMMS_ON_PAGE: usize = 12;

#[derive(Default, Serialize)]
pub struct Summary {
    program: String,
    ranks: Vec<Rank>,
    /// In order of first appearance, which is how ranks refer to them.
    calls: Vec<Call>,
    comms: Vec<(String, Tally)>,
    #[serde(skip)]
    all_comms: BTreeMap<String, Tally>,
    sizes: [Vec<u64>; 4],
    /// The ranks for which a row or column of the matrix stands.
    group: usize,
    cells: Vec<Flow>,
    pairs: Vec<Flow>,
}

#[derive(Serialize)]
struct Rank {
    host: String,
    elapsed: u64,
    inside: u64,
    /// The index of a call, and its nanoseconds.
    calls: Vec<(usize, u64)>,
}

#[derive(Serialize)]
struct Call {
    name: String,
    total: Tally,
    /// The most nanoseconds of any rank, and that rank.
    most: (u64, usize),
}

impl Summary {
    pub fn new(group: usize) -> Self {
        let words: Vec<_> = env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
        Self { program: words.join(" "), group, ..Self::default() }
    }

    /// Takes the next rank's findings.
    pub(super) fn add(&mut self, Findings { host, elapsed, calls, comms, sizes, cells, pairs }: Findings) {
        let mut rank = Rank { host, elapsed, inside: 0, calls: Vec::new() };
        for (name, tally) in calls {
            let index = self.calls.iter().position(|call| call.name == name).unwrap_or_else(|| {
                self.calls.push(Call { name, total: Tally::default(), most: (0, 0) });
                self.calls.len() - 1
            });
            let call = &mut self.calls[index];
            call.total.add(tally);
            call.most = call.most.max((tally.nanos, self.ranks.len()));
            rank.calls.push((index, tally.nanos));
            rank.inside += tally.nanos;
        }
        self.ranks.push(rank);
        comms.into_iter().for_each(|(name, tally)| self.all_comms.entry(name).or_default().add(tally));
        for (sums, counts) in self.sizes.iter_mut().zip(sizes) {
            counts.into_iter().enumerate().for_each(|(bits, count)| *place(sums, bits) += count);
        }
        self.pairs.extend(pairs);
        self.cells.extend(cells);
        if self.cells.len() > 4 * super::MATRIX_SIDE.pow(2) {
            self.cells = merged(mem::take(&mut self.cells));
        }
    }

    /// Follows the last rank's findings.
    pub fn conclude(&mut self) {
        (self.cells, self.pairs) = (merged(mem::take(&mut self.cells)), merged(mem::take(&mut self.pairs)));
        self.pairs.truncate(PAIRS);
        self.comms = mem::take(&mut self.all_comms).into_iter().collect();
        self.comms.sort_by_key(|(_, tally)| Reverse(tally.nanos));
        self.comms.truncate(COMMS_ON_PAGE);
    }

    /// Without a `<`, no name can end the element that holds the data.
    pub fn page(&self) -> String {
        let data = serde_json::to_string(self).expect("a summary is plain data");
        PAGE.replacen("PROFILE_DATA", &data.replace('<', "\\u003c"), 1)
    }
}

impl Rank {
    /// Threads may together spend more time in MPI than passes.
    fn outside(&self) -> u64 {
        self.elapsed.saturating_sub(self.inside)
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let seconds = |nanos: u64| nanos as f64 / 1e9;
        let sum = |time: fn(&Rank) -> u64| self.ranks.iter().map(time).sum::<u64>();
        let percent = |nanos: u64| 100.0 * nanos as f64 / sum(|rank| rank.elapsed).max(1) as f64;
        let ranks = self.ranks.len() as u64;
        let elapsed = seconds(self.ranks.iter().map(|rank| rank.elapsed).max().unwrap_or(0));
        let (inside, plural) = (percent(sum(|rank| rank.inside)), if ranks == 1 { "" } else { "s" });
        writeln!(out, "  {ranks} rank{plural} ran for {elapsed:.3} s, {inside:.1}% of it in MPI.")?;
        let (busiest, rank) = self.ranks.iter().map(Rank::outside).zip(0..).max().unwrap_or((0, 0));
        let (busiest, mean) = (seconds(busiest), seconds(sum(Rank::outside) / ranks));
        writeln!(out, "  Outside MPI, the mean rank spent {mean:.3} s and the busiest, rank {rank}, {busiest:.3} s.")?;
        write!(
            out,
            "  {:<26} {:>7} {:>11} {:>9} {:>9} {:>14}",
            "call", "of run", "calls", "mean s", "most s", "bytes"
        )?;
        let mut calls: Vec<_> = self.calls.iter().collect();
        calls.sort_by_key(|call| Reverse(call.total.nanos));
        for Call { name, total: Tally { calls, nanos, bytes }, most } in calls.into_iter().take(CALLS_IN_TEXT) {
            let (share, mean, most) = (percent(*nanos), seconds(nanos / ranks), seconds(most.0));
            write!(out, "\n  {name:<26} {share:>6.1}% {calls:>11} {mean:>9.3} {most:>9.3} {bytes:>14}")?;
        }
        Ok(())
    }
}
