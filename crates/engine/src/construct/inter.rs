//! Intercommunicators (MPI 4.1 §7.6.2): joining two groups through their leaders, and merging them.
//!
//! The groups may belong to different jobs, so a group travels as a *roster* of its members' addresses and contexts.

use std::sync::Arc;

use super::comm::{self, child};
use super::team::{self, Ticket};
use crate::base::errhandler::Errhandler;
use crate::base::error::{Class, Error, Result};
use crate::base::handle::Ref;
use crate::base::info::Info;
use crate::coll::plain;
use crate::datatype::Buffer;
use crate::error;
use crate::object::{Comm, Group, Members, Space, Team};
use crate::progress::{self, Mode, Owner, Pattern};
use crate::transport::{Address, Peer};

/// One member's line in a roster: an address, then a context's id.
const ROSTER_LINE: usize = size_of::<Address>() + size_of::<u32>();

fn write_roster(group: &Group, contexts: &[u32]) -> Vec<u8> {
    let line = |(peer, context): (Peer, &u32)| [bytemuck::bytes_of(&peer.address()), &context.to_le_bytes()].concat();
    group.peers().zip(contexts).flat_map(line).collect()
}

fn read_roster(roster: &[u8], local: &Group) -> Result<Members> {
    let (mut peers, mut contexts) = (Vec::new(), Vec::new());
    for line in roster.chunks(ROSTER_LINE) {
        let (address, context) = line.split_last_chunk().unwrap_or((line, &[0; 4]));
        let address = Address::parse(address)?;
        if address.fingerprint != Peer::me().address().fingerprint {
            return Err(error!(Other, "the other group's shared settings or tuning table differ from this group's"));
        }
        peers.push(Peer::introduce(address));
        contexts.push(u32::from_le_bytes(*context));
    }
    if let Some(rank) = peers.iter().find_map(|&peer| local.rank_of(peer)) {
        return Err(error!(
            Comm,
            "rank {rank} of the local group is in the remote group too, but they must be disjoint"
        ));
    }
    Ok(Members::new(local.derive(peers), contexts))
}

/// Gives every member of `team` the outcome that `root` has: its bytes, or its error. The others pass `None`.
pub fn share_outcome(team: &Arc<Team>, root: usize, outcome: Option<Result<Vec<u8>>>) -> Result<Vec<u8>> {
    const SUCCESS: u8 = u8::MAX;
    let packed = match &outcome {
        Some(Ok(bytes)) => [bytes, &[SUCCESS][..]].concat(),
        Some(Err(error)) => [error.message().as_bytes(), &[error.class() as u8]].concat(),
        None => Vec::new(),
    };
    let mut bytes = plain::broadcast_vec(team, &packed, root)?;
    outcome.unwrap_or_else(|| match bytes.pop().and_then(|last| Class::ALL.get(usize::from(last))) {
        Some(&class) => Err(Error::new(class, format_args!("at rank {root}: {}", String::from_utf8_lossy(&bytes)))),
        None => Ok(bytes),
    })
}

/// Joins `local` to another group, which makes the same call. Only `leader` runs `swap`, which hands this group's
/// roster to the other group's leader and returns that one's. If it fails, the call fails in the whole group.
pub fn bridge(local: &Arc<Team>, leader: usize, swap: impl FnOnce(&[u8]) -> Result<Vec<u8>>) -> Result<Arc<Team>> {
    let context = team::reserve();
    let contexts = Ticket::ids(plain::allgather(local, Ticket::of(&context))?);
    // A group that has run out of contexts tells the other so with an empty roster.
    let roster = || contexts.as_ref().map(|contexts| write_roster(local.group(), contexts)).unwrap_or_default();
    let theirs = share_outcome(local, leader, (local.rank() == leader).then(|| swap(&roster())))?;
    let (context, members) = (context?, Members::new(local.group().clone(), contexts?));
    if theirs.is_empty() {
        return Err(Ticket::exhausted());
    }
    Ok(Team::inter(context, members, read_roster(&theirs, local.group())?))
}

/// Where a leader finds the other group's.
pub struct Counterpart<'a> {
    pub comm: &'a Ref<Comm>,
    pub rank: usize,
    pub tag: i32,
}

impl Counterpart<'_> {
    /// The user's receives cannot see these messages.
    fn swap(&self, roster: &[u8]) -> Result<Vec<u8>> {
        let (team, mut found) = (&self.comm.team, None);
        // SAFETY: the roster is only read, and the send is waited for.
        let ours = unsafe { Buffer::bytes_at(roster.as_ptr().cast_mut(), roster.len()) };
        let sending = progress::send(team.route(Space::Internal, self.rank), self.tag, ours, Mode::Standard)?;
        progress::wait_until(|| {
            found = progress::take_probed(Pattern::new(team, Space::Internal, Some(self.rank), Some(self.tag)));
            found.is_some()
        });
        let (message, status) = found.expect("the wait ended on it");
        let mut theirs = vec![0; status.bytes];
        // SAFETY: the receive is waited for.
        let room = unsafe { Buffer::bytes_at(theirs.as_mut_ptr(), theirs.len()) };
        let received = progress::receive_probed(message, room, Owner::Nobody).and_then(|request| request.wait().1);
        sending.wait().1.and(received).and(Ok(theirs))
    }
}

/// `MPI_Intercomm_create`. Only the leader asks for its `counterpart`, since those arguments mean nothing elsewhere.
pub fn create<'a>(
    local: &Comm,
    leader: usize,
    counterpart: impl FnOnce() -> Result<Counterpart<'a>>,
) -> Result<Ref<Comm>> {
    let team = comm::require_intra(local)?;
    let swap = |roster: &[u8]| {
        let counterpart = counterpart()?;
        require_remote(team.group(), counterpart.comm.team.remote_group().peer(counterpart.rank))?;
        counterpart.swap(roster)
    };
    Ok(child(local, bridge(team, leader, swap)?))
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
    if local.rank().is_none() {
        return Err(error!(Group, "this process is not a member of local_group"));
    }
    let swap = |roster: &[u8]| {
        let mut leaders = [Peer::me(), remote_leader()?];
        require_remote(local, leaders[1])?;
        leaders.sort_by_key(|&leader| global_name(leader));
        let pair = comm::founders(Group::new(leaders), string_tag);
        Ok(plain::allgatherv(&pair, roster)?.swap_remove(1 - pair.rank()))
    };
    Ok(comm::orphan(bridge(&comm::founders(local.clone(), string_tag), leader, swap)?, hints, errhandler))
}

/// A name for a process that all others agree on, unlike a [`Peer`].
fn global_name(peer: Peer) -> (u64, u32) {
    let address = peer.address();
    (address.job, address.rank)
}

/// `MPI_Intercomm_merge`
pub fn merge(inter: &Comm, high: bool) -> Result<Ref<Comm>> {
    let team = comm::require_inter(inter)?;
    let context = team::reserve();
    let answers = team::gather(team, (high, Ticket::of(&context)))?;
    let context = context?;
    let halves = team::groups(team).zip(answers);
    let mut halves: Vec<_> = halves.iter().collect();
    if halves.iter().any(|(_, answers)| answers.iter().any(|answer| answer.0 != answers[0].0)) {
        return Err(error!(NotSame, "the members of one group gave different values of high"));
    }
    halves.sort_by_key(|(group, answers)| (answers[0].0, global_name(group.peer(0))));
    let contexts = Ticket::ids(halves.iter().flat_map(|(_, answers)| answers).map(|answer| answer.1))?;
    let group = team.group().derive(halves.iter().flat_map(|(group, _)| group.peers()));
    Ok(child(inter, Team::new(context, Members::new(group, contexts))))
}
