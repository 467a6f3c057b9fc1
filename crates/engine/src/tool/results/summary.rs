//! The profile of the whole job. It displays as the text summary, and is the data of `page.html`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::{fmt, mem};

use serde::Serialize;

use super::Site;
use super::findings::{Findings, MATRIX_SIDE, PAIRS, merged};
use crate::tool::record::journal::{Flow, Tally};
use crate::tool::record::meeting::Delay;
use crate::tool::record::polls;

const PAGE: &str = include_str!("page.html");

/// The calls and the places in the text summary, and the places and the communicators on the page.
const ROWS_IN_TEXT: usize = 5;
const PLACES_ON_PAGE: usize = 40;
const COMMS_ON_PAGE: usize = 12;

#[derive(Default, Serialize)]
pub struct Summary {
    program: String,
    /// One that has left no findings has no host and no time.
    ranks: Vec<Rank>,
    /// In order of first appearance, which is how ranks refer to them.
    calls: Vec<Call>,
    /// The longest first.
    places: Vec<Place>,
    /// Shorter delays were sampled.
    threshold: u64,
    comms: Vec<(String, Tally)>,
    #[serde(skip)]
    all_comms: BTreeMap<String, Tally>,
    sizes: [Vec<u64>; 4],
    /// The ranks for which a row or column of the matrix stands.
    group: usize,
    cells: Vec<Flow>,
    pairs: Vec<Flow>,
}

#[derive(Default, Serialize)]
struct Rank {
    host: String,
    elapsed: u64,
    inside: u64,
    /// The time that others spent waiting for it.
    awaited: u64,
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

/// The calls of one function from one line.
#[derive(Default, Serialize)]
struct Place {
    line: String,
    call: String,
    total: Tally,
    /// The part of its time before the last rank arrived, or in calls that never returned. It is not known for a call that polls.
    waiting: Option<u64>,
    /// The rank that caused the most of that, and how much, unless that is under a hundredth of the time.
    latest: Option<(u32, u64)>,
    #[serde(skip)]
    by_late_rank: BTreeMap<u32, u64>,
}

impl Summary {
    pub(super) fn add(&mut self, findings: &Findings) {
        if self.ranks.is_empty() || findings.rank == 0 {
            (self.program, self.group) = (findings.program.clone(), findings.size.div_ceil(MATRIX_SIDE));
        }
        let mut by_call: BTreeMap<_, Tally> = BTreeMap::new();
        findings.sites.iter().for_each(|site| by_call.entry(&site.call).or_default().add(site.tally));
        let mut rank = Rank { host: findings.host.clone(), elapsed: findings.elapsed, ..Rank::default() };
        for (name, tally) in by_call.into_iter().filter(|(_, tally)| tally.calls > 0) {
            let index = self.calls.iter().position(|call| call.name == *name).unwrap_or_else(|| {
                self.calls.push(Call { name: name.clone(), total: Tally::default(), most: (0, 0) });
                self.calls.len() - 1
            });
            let call = &mut self.calls[index];
            call.total.add(tally);
            call.most = call.most.max((tally.nanos, findings.rank));
            rank.calls.push((index, tally.nanos));
            rank.inside = rank.inside.saturating_add(tally.nanos);
        }
        self.ranks.resize_with(self.ranks.len().max(findings.size), Rank::default);
        self.ranks[findings.rank] = rank;
        findings.comms.iter().for_each(|(name, tally)| self.all_comms.entry(name.clone()).or_default().add(*tally));
        for (sums, counts) in self.sizes.iter_mut().zip(&findings.sizes) {
            sums.resize(sums.len().max(counts.len()), 0);
            sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum = sum.saturating_add(*count));
        }
        self.pairs.extend(&findings.pairs);
        self.cells.extend(&findings.cells);
        if self.cells.len() > 4 * MATRIX_SIDE.pow(2) {
            self.cells = merged(mem::take(&mut self.cells));
        }
    }

    /// Follows the last rank's findings.
    pub(super) fn conclude(&mut self, sites: &[Site], delays: impl Iterator<Item = Delay>, threshold: u64) {
        (self.cells, self.pairs) = (merged(mem::take(&mut self.cells)), merged(mem::take(&mut self.pairs)));
        self.pairs.truncate(PAIRS);
        self.comms = mem::take(&mut self.all_comms).into_iter().collect();
        self.comms.sort_by_key(|(_, tally)| Reverse(tally.nanos));
        self.comms.truncate(COMMS_ON_PAGE);
        // The compiler may have made several calls of one line.
        let mut places: BTreeMap<_, Place> = BTreeMap::new();
        for site in sites {
            let place = places.entry((&site.place, &site.call)).or_default();
            place.total.add(site.tally);
            place.waiting = Some(place.waiting.unwrap_or(0).saturating_add(site.unfinished));
        }
        for Delay { site, late_rank, nanos } in delays {
            let site = &sites[site as usize];
            let sum = places.entry((&site.place, &site.call)).or_default().by_late_rank.entry(late_rank).or_default();
            *sum = sum.saturating_add(nanos);
        }
        for ((line, call), mut place) in places.into_iter().filter(|(_, place)| place.total.calls > 0) {
            place.conclude(line, call, &mut self.ranks);
            self.places.push(place);
        }
        self.places.sort_by_key(|place| Reverse(place.total.nanos));
        self.places.truncate(PLACES_ON_PAGE);
        self.threshold = threshold;
    }

    /// Without a `<`, no name can end the element that holds the data.
    pub fn page(&self) -> String {
        let data = serde_json::to_string(self).expect("a summary is plain data");
        PAGE.replacen("PROFILE_DATA", &data.replace('<', "\\u003c"), 1)
    }
}

impl Place {
    fn conclude(&mut self, line: &str, call: &str, ranks: &mut [Rank]) {
        (self.line, self.call) = (line.into(), call.into());
        let Some(unfinished) = self.waiting.take().filter(|_| !polls(call)) else { return };
        // A sample may say more than there was.
        let scale = (self.total.nanos.saturating_sub(unfinished) as f64
            / self.by_late_rank.values().map(|&nanos| nanos as f64).sum::<f64>())
        .min(1.0);
        let delays = self.by_late_rank.iter().map(|(&rank, &nanos)| (rank, (nanos as f64 * scale) as u64));
        for (rank, nanos) in delays.clone() {
            ranks.get_mut(rank as usize).into_iter().for_each(|rank| rank.awaited = rank.awaited.saturating_add(nanos));
        }
        self.waiting = Some(unfinished + delays.clone().map(|delay| delay.1).sum::<u64>());
        self.latest = delays.max_by_key(|delay| delay.1).filter(|delay| delay.1 > self.total.nanos / 100);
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
        let sum = |time: fn(&Rank) -> u64| self.ranks.iter().map(time).fold(0, u64::saturating_add);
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
        for Call { name, total: Tally { calls, nanos, bytes }, most } in calls.into_iter().take(ROWS_IN_TEXT) {
            let (share, mean, most) = (percent(*nanos), seconds(nanos / ranks), seconds(most.0));
            write!(out, "\n  {name:<26} {share:>6.1}% {calls:>11} {mean:>9.3} {most:>9.3} {bytes:>14}")?;
        }
        write!(out, "\n  {:<26} {:>7} {:>11} {:>9}  place", "call", "of run", "waiting", "for rank")?;
        for Place { line, call, total, waiting, latest, .. } in self.places.iter().take(ROWS_IN_TEXT) {
            let waiting = waiting.map_or("-".into(), |nanos| format!("{:.1}%", percent(nanos)));
            let latest = latest.map_or("-".into(), |(rank, _)| rank.to_string());
            write!(out, "\n  {call:<26} {:>6.1}% {waiting:>11} {latest:>9}  {line}", percent(total.nanos))?;
        }
        Ok(())
    }
}
