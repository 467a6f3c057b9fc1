//! Making, comparing and freeing communicators (MPI 4.1 §7.4), and their hints.
//!
//! A new communicator inherits its parent's error handler, but neither its name nor its hints.

use std::sync::Arc;

use super::group::{self, Likeness};
use super::meeting::{Occasion, meet};
use super::memory_kinds;
use super::team::{self, Duplication};
use crate::base::errhandler::{Errhandler, ErrhandlerCell};
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::base::info::Info;
use crate::coll::Purpose;
use crate::error;
use crate::object::{Comm, Group, Team};
use crate::progress::{self, Owner, Request, Status, TaskState};

/// The hints that the standard reserves. They are kept for whoever asks, and change nothing.
const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

/// Only communicators get lanes of their own: windows and files stay in the first.
pub(super) fn new(team: Arc<Team>, errhandler: ErrhandlerCell) -> Comm {
    progress::assign_lane(&team, team.chosen_lane());
    Comm::new(team, errhandler)
}

/// The communicator of a team that was made from `parent`.
pub fn child(parent: &Comm, team: Arc<Team>) -> Ref<Comm> {
    Ref::new(new(team, parent.errhandler.clone()))
}

/// A communicator that has no parent.
pub(super) fn orphan(team: Arc<Team>, hints: &Info, errhandler: &Ref<Errhandler>) -> Ref<Comm> {
    let comm = Ref::new(new(team, ErrhandlerCell::new(errhandler)));
    set_info(&comm, hints);
    comm
}

/// Refuses an intercommunicator.
pub fn require_intra(comm: &Comm) -> Result<&Arc<Team>> {
    if comm.team.is_inter() {
        return Err(error!(Comm, "{comm} is an intercommunicator, but this call needs an intracommunicator"));
    }
    Ok(&comm.team)
}

/// Refuses an intracommunicator.
pub fn require_inter(comm: &Comm) -> Result<&Arc<Team>> {
    if !comm.team.is_inter() {
        return Err(error!(Comm, "{comm} is an intracommunicator, but this call needs an intercommunicator"));
    }
    Ok(&comm.team)
}

/// `MPI_Comm_compare`
pub fn compare(first: &Ref<Comm>, second: &Ref<Comm>) -> Likeness {
    let (left, right) = (&first.team, &second.team);
    if first.same(second) {
        return Likeness::Identical;
    }
    let remote = group::compare(left.remote_group(), right.remote_group());
    group::compare(left.group(), right.group()).max(remote).max(Likeness::Congruent)
}

/// `MPI_Comm_set_info`
pub fn set_info(comm: &Comm, hints: &Info) {
    if !hints.is_empty() {
        let given = ASSERTIONS.iter().filter_map(|key| Some((key, hints.flag(key)?.to_string())));
        comm.info.lock().extend(given);
    }
}

/// `MPI_Comm_get_info`
pub fn info(comm: &Comm) -> Info {
    let mut hints: Info = ASSERTIONS.into_iter().map(|key| (key, "false")).collect();
    hints.set(memory_kinds::KEY, memory_kinds::of(comm.team.group()));
    hints.extend(comm.info.lock().iter());
    hints
}

/// `MPI_Comm_dup` and `MPI_Comm_dup_with_info`
pub fn dup(comm: &Ref<Comm>, hints: &Info) -> Result<Ref<Comm>> {
    let pursuit = Purpose::Dup.pursue();
    let team = team::duplicate(&comm.team)?;
    drop(pursuit);
    copy(comm, team, hints)
}

/// `MPI_Comm_idup` and `MPI_Comm_idup_with_info`
pub fn idup(comm: &Ref<Comm>, hints: &Info) -> Result<(Ref<Comm>, Request)> {
    let (team, mut rest) = Duplication::start(&comm.team)?;
    let request = Request::new(Owner::Comm(comm.clone()), None)?;
    progress::spawn(move || {
        let Some(outcome) = rest.poll() else { return TaskState::Blocked(rest.blockers()) };
        request.complete(Status::EMPTY, outcome).expect("only this task completes the request");
        TaskState::Done
    });
    match team.and_then(|team| copy(comm, team, hints)) {
        Ok(copy) => Ok((copy, request)),
        Err(error) => request.free().and(Err(error)),
    }
}

/// Gives `team` the topology of `comm`, and the attributes that their callbacks copy.
fn copy(comm: &Ref<Comm>, team: Arc<Team>, hints: &Info) -> Result<Ref<Comm>> {
    let copy = Ref::new(Comm { topology: comm.topology.clone(), ..new(team, comm.errhandler.clone()) });
    set_info(&copy, hints);
    // The first failure is the one to report.
    comm.attributes.copy_to(comm, &copy.attributes).inspect_err(|_| _ = copy.attributes.clear(&copy))?;
    Ok(copy)
}

/// `MPI_Comm_split`. No color is `MPI_UNDEFINED`.
pub fn split(comm: &Comm, color: Option<usize>, key: i32) -> Result<Option<Ref<Comm>>> {
    let _pursuit = Purpose::Split.pursue();
    Ok(team::split(&comm.team, color.map(|color| color as u32), key)?.map(|team| child(comm, team)))
}

fn require_subgroup(comm: &Comm, group: &Group) -> Result {
    let outsider = group::outsider(group, comm.team.group());
    outsider.map_or(Ok(()), |rank| Err(error!(Group, "rank {rank} of group is not a member of {comm}")))
}

/// `MPI_Comm_create`. It is a split, since the members of an intracommunicator may give disjoint groups.
pub fn create(comm: &Comm, group: &Group) -> Result<Option<Ref<Comm>>> {
    let _pursuit = Purpose::Create.pursue();
    let checked = require_subgroup(comm, group);
    let rank = group.rank().filter(|_| checked.is_ok());
    let color =
        rank.and_then(|_| if comm.team.is_inter() { Some(0) } else { comm.team.group().rank_of(group.peer(0)) });
    let made = split(comm, color, rank.unwrap_or(0) as i32)?;
    if made.as_ref().is_some_and(|made| group::compare(made.team.group(), group) != Likeness::Identical) {
        return Err(error!(Group, "the members of group did not all give the same group"));
    }
    checked.and(Ok(made))
}

/// `MPI_Comm_create_group`
pub fn create_group(comm: &Comm, group: &Ref<Group>, tag: i32) -> Result<Option<Ref<Comm>>> {
    let parent = require_intra(comm)?;
    require_subgroup(comm, group)?;
    if group.rank().is_none() {
        return Ok(None);
    }
    let group = group.derive_as(parent.group().is_of_world, group.peers());
    let tag = tag ^ (team::fingerprint(&group) as i32 & i32::MAX);
    Ok(Some(child(comm, team::duplicate(&Team::founding(Some(parent), group, tag))?)))
}

/// `MPI_Comm_create_from_group`
pub fn create_from_group(
    group: &Ref<Group>,
    string_tag: &[u8],
    hints: &Info,
    errhandler: &Ref<Errhandler>,
) -> Result<Option<Ref<Comm>>> {
    super::startup::await_next_member(group);
    if group.rank().is_none() {
        return Ok(None);
    }
    Ok(Some(orphan(meet(group, Occasion::Communicator, string_tag)?, hints, errhandler)))
}

/// What `MPI_Comm_free` does before the handle goes. Pending operations keep the communicator for as long as they need.
pub fn retire(comm: &Ref<Comm>) -> Result {
    progress::release_the_dead();
    comm.attributes.clear(comm)
}
