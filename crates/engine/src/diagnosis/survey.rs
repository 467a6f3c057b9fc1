//! Reads the states of running ranks from outside. That needs no help from them, so a stopped rank shows too.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::{Diagnosis, RankState};
use crate::runtime::call::{self, Records};
use crate::sys::threads::Activity;

/// The diagnosis of the living ranks that a launcher has started, for each job among them.
pub fn of_ranks(records: &Records) -> String {
    let jobs = by_job(living(records.file()));
    jobs.iter().map(|ranks| format!("{}\n{}", Diagnosis::heading(ranks), Diagnosis::of(ranks))).collect()
}

/// The ranks that this user runs on this host, by job.
pub fn running_jobs() -> Vec<Vec<RankState>> {
    let paths = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_ours = |process: &PathBuf| process.metadata().is_ok_and(|it| it.uid() == nix::unistd::geteuid().as_raw());
    let descriptors = paths("/proc".into()).filter(is_ours).flat_map(|process| paths(process.join("fd")));
    let holds_records = |descriptor: &PathBuf| descriptor.read_link().is_ok_and(|target| call::are_records(&target));
    let files = descriptors.filter(holds_records).filter_map(|descriptor| File::open(descriptor).ok());
    let mut seen = HashSet::new();
    by_job(files.filter(|file| file.metadata().is_ok_and(|it| seen.insert(it.ino()))).flat_map(|file| living(&file)))
}

fn living(records: &File) -> Vec<RankState> {
    let rank_states = call::read_all(records).filter_map(|(call, note)| {
        let mut rank_state = RankState::parse(&note)?;
        let is_stopped = Activity::is_stopped(rank_state.pid)?;
        let call = call.filter(|_| rank_state.waits.is_empty()).map(|call| call.to_string());
        let state = Vec::from_iter(call.into_iter().chain(is_stopped.then(|| "stopped".into())));
        rank_state.state = (!state.is_empty()).then(|| state.join(", "));
        Some(rank_state)
    });
    rank_states.collect()
}

fn by_job(rank_states: impl IntoIterator<Item = RankState>) -> Vec<Vec<RankState>> {
    let mut jobs = BTreeMap::<_, Vec<_>>::new();
    rank_states.into_iter().for_each(|rank_state| jobs.entry(rank_state.job).or_default().push(rank_state));
    let mut jobs = Vec::from_iter(jobs.into_values());
    jobs.iter_mut().for_each(|ranks| ranks.sort_by_key(|rank_state| rank_state.rank));
    jobs.sort_by_key(|ranks| ranks[0].pid);
    jobs
}
