//! Joins two groups through their leaders, into the team of an intercommunicator.
//!
//! In each *round* a group gathers a value from every member, the leaders swap what was gathered, and each tells its
//! group. A member's error travels in place of its value, so both groups fail together. One round gives everybody's name
//! and context, which is all that ranks of one job need. Groups of several jobs then open the network if they span
//! nodes, and swap addresses. A last round keeps anybody from sending before all know all.

use std::net::IpAddr;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};

use super::dynamic::ties;
use super::startup::open_network;
use super::team::{self, Ticket};
use crate::base::error::{Class, Error, Result};
use crate::coll::plain;
use crate::error;
use crate::object::{Members, Team};
use crate::progress;
use crate::runtime::{Job, route};
use crate::transport::card::{Site, other_version};
use crate::transport::packet::VERSION;
use crate::transport::{Address, Peer};

/// A leader's way to the other group's.
pub trait Swap {
    /// Whether the other group is known to wait for this one from the start, and so must be told if it cannot come.
    const IS_AWAITED: bool = true;

    /// Hands `bytes` over, and gives what the other leader handed over.
    fn swap(&self, bytes: &[u8]) -> Result<Vec<u8>>;

    /// This end's IP address, if the way is a connection between hosts.
    fn address(&self) -> Option<IpAddr> {
        None
    }
}

/// What a leader says first, for its whole group.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Greeting {
    version: u64,
    fingerprint: u64,
    /// Where the leader's host can be reached, as an IPv6 address, or zeros.
    route: [u8; 16],
}

/// A member's value in the first round.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    job: u64,
    host: u64,
    rank: u32,
    context: u32,
}

/// A member's value in the second.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Contact {
    address: Address,
    site: Site,
}

/// Joins `local` to another group, which makes the same call. Only `leader` runs `meet`. If that fails, the call fails
/// in the whole group.
pub fn bridge<S: Swap>(local: &Arc<Team>, leader: usize, meet: impl FnOnce() -> Result<S>) -> Result<Arc<Team>> {
    let (context, me, job) = (team::reserve(local), Peer::me().address(), Job::join()?);
    let ours =
        plain::allgather(local, Entry { job: me.job, host: me.host, rank: me.rank, context: Ticket::of(&context).0 });
    let ours = match ours {
        Err(error) if local.rank() == leader => return Err(call_off(error, meet)),
        ours => ours?,
    };
    let bridge = Bridge { local, leader, way: (local.rank() == leader).then(meet) };

    let route = job.route().or_else(|| bridge.way.as_ref()?.as_ref().ok()?.address());
    let route = route.map(route::to_octets).unwrap_or_default();
    let greeting = Greeting { version: VERSION.into(), fingerprint: me.fingerprint, route };
    let answer = bridge.swap(|| [bytemuck::bytes_of(&greeting), bytemuck::cast_slice(&ours)].concat())?;
    if answer.is_empty() {
        return Err(error!(ProcFailed, "the other group has lost a member, or its communicator has been revoked"));
    }
    let (answer, theirs) = answer.split_at_checked(size_of::<Greeting>()).ok_or_else(other_version)?;
    let (answer, theirs): (Greeting, Vec<Entry>) = (bytemuck::pod_read_unaligned(answer), records(theirs)?);
    if answer.version != greeting.version {
        return Err(other_version());
    } else if answer.fingerprint != greeting.fingerprint {
        return Err(error!(Other, "the other group's shared settings or tuning table differ from this group's"));
    }
    let ids = |entries: &[Entry]| Ticket::ids(entries.iter().map(|entry| Ticket(entry.context)));
    let (context, our_ids, their_ids) = (context?, ids(&ours)?, ids(&theirs)?);

    let everybody = || ours.iter().chain(&theirs);
    let _meeting = crate::transport::hold::Meeting::begin();
    let peers = if everybody().all(|entry| entry.job == me.job) {
        theirs.iter().map(|entry| Peer(entry.rank)).collect()
    } else {
        let target = Some(route::from_octets(answer.route)).filter(|target| !target.is_unspecified());
        target.and_then(route::towards).inspect(|&route| job.note_route(route));
        bridge.introduce(everybody().any(|entry| entry.host != me.host))?
    };
    if let Some(rank) = peers.iter().find_map(|&peer| local.group().rank_of(peer)) {
        return Err(error!(
            Comm,
            "rank {rank} of the local group is in the remote group too, but they must be disjoint"
        ));
    }
    let remote = Members::new(local.group().derive(peers), their_ids);
    let team = Team::inter(context, Members::new(local.group().clone(), our_ids), remote);
    progress::reclaim_contexts(&team);
    ties::tie(&team).and(Ok(team))
}

/// For a leader whose group has failed before the first swap: gives the other nothing in that, so that both stay in step.
pub(super) fn call_off<S: Swap>(error: Error, meet: impl FnOnce() -> Result<S>) -> Error {
    if S::IS_AWAITED && error.is_fault() {
        // The other may have failed too.
        let _ = meet().and_then(|way| way.swap(&[]));
    }
    error
}

struct Bridge<'a, S> {
    local: &'a Arc<Team>,
    leader: usize,
    /// Only the leader has it.
    way: Option<Result<S>>,
}

impl<S: Swap> Bridge<'_, S> {
    /// Makes all members of both groups known to each other, and gives those of the other group.
    fn introduce(&self, spans_nodes: bool) -> Result<Vec<Peer>> {
        let opened = if spans_nodes { open_network() } else { Ok(()) };
        let contact = Contact { address: Peer::me().address(), site: Peer::me().site().expect("it is our own") };
        let introduce = |contacts: Vec<u8>| {
            let contacts = records::<Contact>(&contacts)?.into_iter();
            Ok(Vec::from_iter(contacts.map(|contact| Peer::introduce_at(contact.address, contact.site))))
        };
        let (ours, theirs) = self.round(opened.map(|()| bytemuck::bytes_of(&contact).to_vec()))?;
        let peers = introduce(ours).and(introduce(theirs));
        // Memory that cannot be mapped is better found now than at the first message.
        let on_node = peers.iter().flatten().filter(|_| self.way.is_some()).find(|peer| peer.is_on_node());
        let verdict = on_node.map_or(Ok(()), |peer| peer.neighbor().map(drop));
        self.round(peers.clone().and(verdict).map(|()| Vec::new()))?;
        peers
    }

    /// Gives the values of this group and of the other, each in the order of their ranks.
    fn round(&self, mine: Result<Vec<u8>>) -> Result<(Vec<u8>, Vec<u8>)> {
        let ours = plain::allgatherv(self.local, &pack(&mine)).and_then(|values| {
            let values = values.into_iter().enumerate();
            values.map(|(rank, value)| unpack(value, || format!("at rank {rank}"))).collect::<Result<Vec<_>>>()
        });
        let ours = mine.and(ours).map(|values| values.concat());
        let theirs = self.swap(|| pack(&ours))?;
        Ok((ours?, unpack(theirs, || "the other side refuses".into())?))
    }

    /// Gives every member what the leader got for its `bytes`, or the leader's error.
    fn swap(&self, bytes: impl FnOnce() -> Vec<u8>) -> Result<Vec<u8>> {
        let outcome = self.way.as_ref().map(|way| way.as_ref().map_err(Error::clone)?.swap(&bytes()));
        let told = plain::broadcast_vec(self.local, &outcome.as_ref().map(pack).unwrap_or_default(), self.leader);
        // A leader whose group has met a fault goes on, so that the other group hears of it in the next round.
        outcome.unwrap_or_else(|| unpack(told?, || format!("at rank {}", self.leader)))
    }
}

/// The last byte is the error's class, or this.
const SUCCESS: u8 = u8::MAX;

fn pack(outcome: &Result<Vec<u8>>) -> Vec<u8> {
    match outcome {
        Ok(bytes) => [bytes, &[SUCCESS][..]].concat(),
        Err(error) => [error.message().as_bytes(), &[error.class() as u8]].concat(),
    }
}

fn unpack(mut bytes: Vec<u8>, whence: impl FnOnce() -> String) -> Result<Vec<u8>> {
    match bytes.pop().and_then(|last| Class::ALL.get(usize::from(last))) {
        Some(&class) => Err(Error::new(class, format_args!("{}: {}", whence(), String::from_utf8_lossy(&bytes)))),
        None => Ok(bytes),
    }
}

/// A record for each member of a group, which is never empty.
fn records<T: Pod>(bytes: &[u8]) -> Result<Vec<T>> {
    let is_whole = !bytes.is_empty() && bytes.len().is_multiple_of(size_of::<T>());
    is_whole.then(|| bytemuck::pod_collect_to_vec(bytes)).ok_or_else(other_version)
}
