//! The calls with which a program goes on after a death: the Forum's User Level Failure Mitigation.

use std::sync::Arc;

use super::comm::child;
use super::team::{self, Ticket};
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::coll::{Purpose, plain};
use crate::error;
use crate::object::{Comm, Context, Group, Members, Team};
use crate::progress::agreement::{self, Ballot, Matter, Verdict};
use crate::progress::{self, Owner, Request};
use crate::runtime::deaths;

/// `MPIX_Comm_is_revoked`. Programs call it in loops, so it makes progress.
pub fn is_revoked(comm: &Comm) -> bool {
    progress::poll_once();
    comm.team.is_revoked()
}

/// `MPIX_Comm_get_failed`, for the first `most`. Every later call knows of those deaths.
pub fn failed(comm: &Comm, most: usize) -> Ref<Group> {
    let failed = comm.team.failed();
    progress::release_the_dead();
    comm.team.group().derive(failed.into_iter().take(most))
}

fn ballot(flag: i32) -> Ballot {
    Ballot { flag: flag as u32, ticket: None }
}

fn outcome(verdict: &Verdict) -> Result {
    verdict.unacknowledged.map_or(Ok(()), |peer| Err(deaths::error(peer.global_name())))
}

/// `MPIX_Comm_agree`. The flag is good even after an error.
pub fn agree(comm: &Comm, flag: i32) -> Result<(i32, Result)> {
    let verdict = agreement::run(&comm.team, Matter::Program, ballot(flag))?;
    Ok((verdict.flag as i32, outcome(&verdict)))
}

/// `MPIX_Comm_iagree`. The call that completes the request has the flag stored.
pub fn iagree(comm: &Ref<Comm>, flag: i32, store: impl FnOnce(i32) + Send + 'static) -> Result<Request> {
    agreement::start(&comm.team, (Matter::Program, ballot(flag)), Owner::Comm(comm.clone()), move |verdict| {
        store(verdict.flag as i32);
        outcome(&verdict)
    })
}

/// The context for a shrunk team, and the ballot that tells the others of it.
fn apply(team: &Team) -> (Result<Context>, Ballot) {
    let context = team::reserve(team);
    let ticket = Some(Ticket::of(&context).0);
    (context, Ballot { flag: 0, ticket })
}

fn survivors(
    team: &Arc<Team>,
    context: Result<Context>,
    Verdict { failed, mut tickets, .. }: Verdict,
) -> Result<Arc<Team>> {
    failed.iter().for_each(|peer| _ = tickets.remove(peer));
    let context = context?;
    let members = team::groups(team).try_map(|group| {
        let living = || group.peers().filter(|peer| tickets.contains_key(peer));
        let ids = Ticket::ids(living().map(|peer| Ticket(tickets[&peer])))?;
        if ids.is_empty() {
            return Err(error!(ProcFailed, "all members of the remote group have died"));
        }
        Ok(Members::new(group.derive(living()), ids))
    })?;
    progress::release_the_dead();
    Ok(members.into_team(context))
}

/// `MPIX_Comm_shrink`
pub fn shrink(comm: &Comm) -> Result<Ref<Comm>> {
    let (context, ballot) = apply(&comm.team);
    let verdict = agreement::run(&comm.team, Matter::Program, ballot)?;
    Ok(child(comm, survivors(&comm.team, context, verdict)?))
}

/// `MPIX_Comm_ishrink`. The handle of the communicator that it gives comes to name the real one when a call completes
/// the request. Until then only its error handler and its name may be set.
pub fn ishrink(comm: &Ref<Comm>) -> Result<(Ref<Comm>, Request)> {
    let ((context, ballot), team) = (apply(&comm.team), comm.team.clone());
    let placeholder = child(comm, team.clone());
    let given = placeholder.clone();
    let request = agreement::start(&comm.team, (Matter::Program, ballot), Owner::Comm(comm.clone()), move |verdict| {
        let shrunk = child(&placeholder, survivors(&team, context, verdict)?);
        std::mem::swap(&mut *shrunk.name.lock(), &mut *placeholder.name.lock());
        // SAFETY: the program must not use the communicator before the request is complete.
        unsafe { shrunk.supplant(&placeholder) };
        Ok(())
    })?;
    Ok((given, request))
}

/// A barrier of those who are leaving a team or the job. It passes on a revoked team, and without the dead.
pub(super) fn part(team: &Arc<Team>) -> Result {
    if deaths::are_expected() {
        return agreement::run(team, Matter::Parting, ballot(0)).map(drop);
    }
    let _pursuit = Purpose::Disconnect.pursue();
    plain::barrier(team)
}
