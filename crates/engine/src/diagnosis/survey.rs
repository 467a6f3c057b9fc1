//! Reads the states of running ranks from outside. That needs no help from them, so a stopped rank shows too.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::RankState;
use crate::runtime::call::{self, Call};
use crate::sys::threads::{self, Activity};

/// Where a rank's record is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Post {
    pub records: PathBuf,
    pub index: usize,
}

impl Post {
    /// The rank's latest call, and its state if it lives and has come far enough in starting to have one.
    pub fn read(&self) -> (Option<Call>, Option<RankState>) {
        let Some(entry) = File::open(&self.records).ok().and_then(|file| call::read(&file, self.index)) else {
            return (None, None);
        };
        (entry.call.clone(), living(entry))
    }

    /// Says whether `skein debug` is attached.
    pub fn set_debugged(&self, is_debugged: bool) -> std::io::Result<()> {
        call::set_debugged(&File::options().write(true).open(&self.records)?, self.index, is_debugged)
    }
}

/// The ranks that this user runs on this host, by job.
pub fn running_jobs() -> Vec<Vec<(Post, RankState)>> {
    let paths = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_ours = |process: &PathBuf| process.metadata().is_ok_and(|it| it.uid() == nix::unistd::geteuid().as_raw());
    let descriptors = paths("/proc".into()).filter(is_ours).flat_map(|process| paths(process.join("fd")));
    let holds_records = |descriptor: &PathBuf| descriptor.read_link().is_ok_and(|target| call::are_records(&target));
    let (mut seen, mut jobs) = (HashSet::new(), BTreeMap::<_, Vec<_>>::new());
    for records in descriptors.filter(holds_records) {
        let is_new = |file: &File| file.metadata().is_ok_and(|it| seen.insert(it.ino()));
        let Some(file) = File::open(&records).ok().filter(is_new) else { continue };
        let entries = (0..).map_while(|index| Some((index, call::read(&file, index)?)));
        for (index, rank_state) in entries.filter_map(|(index, entry)| Some((index, living(entry)?))) {
            jobs.entry(rank_state.job).or_default().push((Post { records: records.clone(), index }, rank_state));
        }
    }
    let mut jobs = Vec::from_iter(jobs.into_values());
    jobs.iter_mut().for_each(|ranks| ranks.sort_by_key(|(_, rank_state)| rank_state.rank));
    jobs.sort_by_key(|ranks| ranks[0].1.pid);
    jobs
}

fn living(entry: call::Entry) -> Option<RankState> {
    let mut rank_state = RankState::parse(&entry.note).filter(|it| it.birth == threads::birth(it.pid))?;
    let is_stopped = Activity::is_stopped(rank_state.pid)?;
    let call = entry.call.filter(|_| rank_state.waits.is_empty()).map(|call| call.to_string());
    let state = Vec::from_iter(call.into_iter().chain(is_stopped.then(|| "stopped".into())));
    rank_state.state = (!state.is_empty()).then(|| state.join(", "));
    Some(rank_state)
}
