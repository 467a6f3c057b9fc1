//! To which other jobs this process is *connected* (MPI 4.1 §11.10.4). A failure ends connected jobs, and no others.
//!
//! A job is connected from the first communicator that has a process of it. It stays so until one such communicator has
//! been disconnected and no other, nor a window or a file, has a handle. The launcher is told of each change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{lifeline, spawn};
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::construct::recovery;
use crate::object::{Comm, Group, Team};
use crate::progress;
use crate::runtime::Job;
use crate::sys::sync::Mutex;
use crate::transport::{Peer, hold};

/// By the name of each connected job, whether a communicator with it has been disconnected.
static TIES: Mutex<BTreeMap<u64, bool>> = Mutex::new(BTreeMap::new());

fn other_jobs<'a>(groups: impl IntoIterator<Item = &'a Ref<Group>>) -> BTreeSet<u64> {
    let peers = groups.into_iter().flat_map(|group| group.peers());
    peers.filter(|peer| !peer.is_of_our_job()).map(|peer| peer.global_name().0).collect()
}

fn groups(team: &Team) -> [&Ref<Group>; 2] {
    [team.group(), team.remote_group()]
}

fn tell_launcher(other: u64, is_tied: bool) -> Result {
    Job::join()?.note_tie(Peer::me().global_name().0, other, is_tied)
}

/// Connects this process to the jobs of a new team.
pub fn tie(team: &Team) -> Result {
    let mut ties = TIES.lock();
    let mut fresh = other_jobs(groups(team)).into_iter().filter(|job| ties.insert(*job, false).is_none());
    fresh.try_for_each(|job| tell_launcher(job, true))
}

/// The end of `MPI_Comm_disconnect`, when nothing is under way on `team`. `held` gives the groups of windows and files.
pub fn disconnect(team: &Arc<Team>, held: impl FnOnce() -> Vec<Ref<Group>>) -> Result {
    let jobs = other_jobs(groups(team));
    if jobs.is_empty() {
        return Ok(());
    }
    TIES.lock().iter_mut().for_each(|(job, is_leaving)| *is_leaving |= jobs.contains(job));
    let left = leave(Some(team), held)?;
    // Nobody returns, and so perhaps fails, before the launcher has heard from the other side.
    recovery::part(team)?;
    progress::confirm_arrivals();
    let peers = groups(team).into_iter().flat_map(|group| group.peers());
    hold::note_disconnected(Vec::from_iter(peers.filter(|peer| left.contains(&peer.global_name().0))));
    lifeline::cut(|job| left.contains(&job));
    Ok(())
}

/// Follows the freeing of a window or a file, which may have been the last link to a job.
pub fn review(held: impl FnOnce() -> Vec<Ref<Group>>) -> Result {
    leave(None, held).map(|left| lifeline::cut(|job| left.contains(&job)))
}

/// Gives up the jobs that are being left and that nothing but `gone` leads to.
fn leave(gone: Option<&Arc<Team>>, held: impl FnOnce() -> Vec<Ref<Group>>) -> Result<Vec<u64>> {
    let mut ties = TIES.lock();
    if !ties.values().any(|is_leaving| *is_leaving) {
        return Ok(Vec::new());
    }
    let (mut comms, held) = (Ref::<Comm>::published(), held());
    comms.extend(spawn::parent().filter(|parent| parent.id().is_none()));
    let teams = comms.iter().map(|comm| &comm.team).filter(|team| gone.is_none_or(|gone| !Arc::ptr_eq(team, gone)));
    let needed = other_jobs(teams.flat_map(|team| groups(team)).chain(&held));
    let left = Vec::from_iter(ties.keys().copied().filter(|job| ties[job] && !needed.contains(job)));
    ties.retain(|job, _| !left.contains(job));
    left.iter().try_for_each(|job| tell_launcher(*job, false)).and(Ok(left))
}
