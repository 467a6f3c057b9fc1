//! Intercommunicators (MPI 4.1 §7.6.2): joining two groups through their leaders, and merging them.

use std::sync::Arc;

use super::bridge::{Swap, bridge, call_off};
use super::comm::{self, child};
use super::meeting::{self, Occasion};
use super::team::{self, Ticket};
use crate::base::errhandler::Errhandler;
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::base::info::Info;
use crate::coll::Purpose;
use crate::coll::plain;
use crate::datatype::Buffer;
use crate::error;
use crate::object::{Comm, Group, Members, Space, Team};
use crate::progress::{self, Awaited, Mode, Pattern};
use crate::transport::Peer;

/// Where a leader finds the other group's.
pub struct Counterpart<'a> {
    pub comm: &'a Ref<Comm>,
    pub rank: usize,
    pub tag: i32,
}

impl Swap for Counterpart<'_> {
    /// The user's receives cannot see these messages.
    fn swap(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let (team, mut found) = (&self.comm.team, None);
        // SAFETY: the bytes are only read, and the send is waited for.
        let ours = unsafe { Buffer::bytes_at(bytes.as_ptr().cast_mut(), bytes.len()) };
        let sending = progress::send(team.route(Space::Internal, self.rank), self.tag, ours, Mode::Standard)?;
        let pattern = Pattern::new(team, Space::Internal, Some(self.rank), Some(self.tag));
        let waited = progress::wait_for(
            || Awaited::Message(pattern),
            || {
                found = progress::take_probed(pattern);
                found.is_some() || team.is_revoked()
            },
        );
        let theirs = match found {
            Some((message, status)) => meeting::receive_whole(message, status.bytes),
            None => waited.and(team.check_unrevoked()).map(|()| Vec::new()).inspect_err(|error| sending.abort(error)),
        };
        sending.wait().1.and(theirs)
    }
}

/// A team of the two leaders.
impl Swap for Arc<Team> {
    fn swap(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        Ok(plain::allgatherv(self, bytes)?.swap_remove(1 - self.rank()))
    }
}

/// `MPI_Intercomm_create`. Only the leader asks for its `counterpart`, since those arguments mean nothing elsewhere.
pub fn create<'a>(
    local: &Comm,
    leader: usize,
    counterpart: impl FnOnce() -> Result<Counterpart<'a>>,
) -> Result<Ref<Comm>> {
    let _pursuit = Purpose::Intercomm.pursue();
    let team = comm::require_intra(local)?;
    let meet = || {
        let counterpart = counterpart()?;
        require_remote(team.group(), counterpart.comm.team.remote_group().peer(counterpart.rank))?;
        Ok(counterpart)
    };
    Ok(child(local, bridge(team, leader, meet)?))
}

fn require_remote(local: &Group, remote_leader: Peer) -> Result {
    let rank = local.rank_of(remote_leader);
    rank.map_or(Ok(()), |rank| Err(error!(Rank, "remote_leader names rank {rank} of the local group")))
}

/// `MPI_Intercomm_create_from_groups`. Only the leader asks who the `remote_leader` is.
pub fn create_from_groups(
    local: &Ref<Group>,
    leader: usize,
    remote_leader: impl FnOnce() -> Result<Peer>,
    string_tag: &[u8],
    hints: &Info,
    errhandler: &Ref<Errhandler>,
) -> Result<Ref<Comm>> {
    super::startup::await_next_member(local);
    if local.rank().is_none() {
        return Err(error!(Group, "this process is not a member of local_group"));
    }
    let meet = || {
        let mut leaders = [Peer::me(), remote_leader()?];
        require_remote(local, leaders[1])?;
        leaders.sort_by_key(|&leader| leader.global_name());
        meeting::meet(&Group::new(leaders), Occasion::Leaders, string_tag)
    };
    let side = match meeting::meet(local, Occasion::OneSide, string_tag) {
        Err(error) if local.rank() == Some(leader) => return Err(call_off(error, meet)),
        side => side?,
    };
    Ok(comm::orphan(bridge(&side, leader, meet)?, hints, errhandler))
}

/// `MPI_Intercomm_merge`
pub fn merge(inter: &Comm, high: bool) -> Result<Ref<Comm>> {
    let _pursuit = Purpose::Merge.pursue();
    let team = comm::require_inter(inter)?;
    let context = team::reserve(team);
    let is_of_world = team.group().is_of_world && team.remote_group().peers().all(Peer::is_of_our_job);
    let answers = team::gather(team, [high.into(), Ticket::of(&context).0, is_of_world.into()])?;
    let is_of_world = answers.iter().flatten().all(|&[_, _, is_of_world]| is_of_world != 0);
    let answers = answers.map(|all| Vec::from_iter(all.into_iter().map(|[high, id, _]| (high != 0, Ticket(id)))));
    let context = context?;
    let halves = team::groups(team).zip(answers);
    let mut halves: Vec<_> = halves.iter().collect();
    if halves.iter().any(|(_, answers)| answers.iter().any(|answer| answer.0 != answers[0].0)) {
        return Err(error!(NotSame, "the members of one group gave different values of high"));
    }
    halves.sort_by_key(|(group, answers)| (answers[0].0, group.peer(0).global_name()));
    let contexts = Ticket::ids(halves.iter().flat_map(|(_, answers)| answers).map(|answer| answer.1))?;
    let group = team.group().derive_as(is_of_world, halves.iter().flat_map(|(group, _)| group.peers()));
    Ok(child(inter, Team::new(context, Members::new(group, contexts))))
}
