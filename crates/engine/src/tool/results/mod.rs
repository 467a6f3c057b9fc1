//! Putting the ranks' findings together, and writing the profile and the trace.
//!
//! Rank 0 does that in `MPI_Finalize`. For a job that does not get there, our launcher does.

mod findings;
mod summary;
mod timeline;

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

pub use self::findings::Findings;
use self::findings::Site;
use self::summary::Summary;
use self::timeline::Track;
use super::record::journal::{Arrival, Wait};
use super::record::meeting::{self, MOST_RECORDS, Sampled};
use crate::diagnosis::{Frame, Lines};

/// The findings so far of one job. They may come in any order, and some never.
#[derive(Default)]
pub struct Results {
    /// The lowest rank so far, and its profile's and trace's files.
    files: Option<(usize, [PathBuf; 2])>,
    summary: Summary,
    /// The places of all ranks, to which the records here refer.
    sites: Vec<Site>,
    site_indices: HashMap<(String, Option<Frame>), u32>,
    /// By rank: the node, and the origin of its times.
    clocks: HashMap<u32, (u64, u64)>,
    /// By node.
    corrections: HashMap<u64, i64>,
    threshold: u64,
    arrivals: Vec<Arrival>,
    waits: Vec<Wait>,
    tracks: Vec<Track>,
    dropped: u64,
}

impl Results {
    pub fn add(&mut self, mut findings: Findings) {
        let rank = findings.rank;
        if self.files.as_ref().is_none_or(|(lowest, _)| rank < *lowest) {
            let files = [&findings.profile_file, &findings.trace_file];
            self.files = Some((rank, files.map(|file| OsString::from_vec(file.clone()).into())));
        }
        self.summary.add(&findings);
        self.clocks.insert(rank as u32, (findings.node, findings.origin));
        self.corrections.extend((findings.correction != 0).then_some((findings.node, findings.correction)));
        let sites = Vec::from_iter(findings.sites.into_iter().map(|site| self.add_site(site)));
        let translate = |site: &mut u32| sites.get(*site as usize).map(|index| *site = *index).is_some();
        findings.waits.retain_mut(|wait| translate(&mut wait.site));
        self.waits.extend(findings.waits);
        self.arrivals.extend(findings.arrivals);
        self.threshold = self.threshold.max(findings.threshold);
        while self.arrivals.len().max(self.waits.len()) > MOST_RECORDS && self.threshold < u64::MAX {
            self.threshold = self.threshold.saturating_mul(2).max(1);
            self.arrivals.retain(|arrival| arrival.reaches(self.threshold));
            self.waits.retain(|wait| wait.reaches(self.threshold));
        }
        self.dropped = self.dropped.saturating_add(findings.dropped);
        if !findings.trace_file.is_empty() {
            let Findings { host, comms, events, arrows, .. } = findings;
            let comms = comms.into_iter().map(|(name, _)| name).collect();
            self.tracks.push(Track { rank, host, delay: 0, sites, comms, events, arrows });
        }
    }

    fn add_site(&mut self, Site { call, frame, tally, unfinished, .. }: Site) -> u32 {
        let index = *self.site_indices.entry((call, frame)).or_insert_with_key(|(call, frame)| {
            self.sites.push(Site { call: call.clone(), frame: frame.clone(), ..Site::default() });
            self.sites.len() as u32 - 1
        });
        let site = &mut self.sites[index as usize];
        site.tally.add(tally);
        site.unfinished = site.unfinished.saturating_add(unfinished);
        index
    }

    /// Writes the files, and gives a message about each.
    pub fn write(mut self) -> Vec<String> {
        let Some((_, [profile_file, trace_file])) = self.files.take() else { return Vec::new() };
        self.find_places();
        self.use_one_clock();
        let mut messages = Vec::new();
        if !profile_file.as_os_str().is_empty() {
            let delays = meeting::delays(&mut self.arrivals, &self.waits, self.threshold);
            self.summary.conclude(&self.sites, delays, self.threshold);
            let (path, summary) = (profile_file.display(), &self.summary);
            messages.push(match fs::write(&profile_file, summary.page()) {
                Ok(()) => format!("the profile is in {path}\n{summary}"),
                Err(why) => format!("cannot write the profile to {path}: {why}\n{summary}"),
            });
        }
        if !trace_file.as_os_str().is_empty() {
            self.tracks.sort_by_key(|track| track.rank);
            let (path, dropped) = (trace_file.display(), self.dropped);
            let kept: usize = self.tracks.iter().map(|track| track.events.len()).sum();
            messages.push(match timeline::write(&trace_file, &self.tracks, &self.sites) {
                Err(why) => format!("cannot write the trace to {path}: {why}"),
                Ok(()) if dropped == 0 => format!("the trace is in {path}: {kept} events"),
                Ok(()) => {
                    format!(
                        "the trace is in {path}: {kept} events; SKEIN_TRACE_EVENTS left out the last {dropped} calls"
                    )
                }
            });
        }
        messages
    }

    fn find_places(&mut self) {
        let lines = Lines::find(self.sites.iter().flat_map(|site| &site.frame));
        let places = Vec::from_iter(self.sites.iter().map(|site| Some(lines.place(site.frame.as_slice())?.line)));
        for (site, place) in self.sites.iter_mut().zip(places) {
            site.place = place.unwrap_or_else(|| "elsewhere".into());
        }
    }

    /// Makes all times count from the origin of the earliest rank.
    fn use_one_clock(&mut self) {
        let corrected =
            |&(node, origin): &(u64, u64)| origin.wrapping_add_signed(*self.corrections.get(&node).unwrap_or(&0));
        let earliest = self.clocks.values().map(corrected).min().unwrap_or(0);
        let delay = |rank: u32| self.clocks.get(&rank).map_or(0, |clock| corrected(clock) - earliest);
        self.arrivals.iter_mut().for_each(|arrival| arrival.time = arrival.time.wrapping_add(delay(arrival.rank)));
        for wait in &mut self.waits {
            [wait.start, wait.end] = [wait.start, wait.end].map(|time| time.wrapping_add(delay(wait.rank)));
        }
        self.tracks.iter_mut().for_each(|track| track.delay = delay(track.rank as u32));
    }
}
