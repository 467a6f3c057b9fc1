//! Makes an intercommunicator's team from two groups whose roots can talk.
//!
//! Each root sends an *offer*, the addresses and new contexts of its group, and then its verdict on the other's. So
//! both sides fail or neither does, and within a side every rank gets the root's outcome.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use nix::sys::socket::{SockType, getsockopt, sockopt};

use super::wire::{receive_message, send_message};
use crate::base::error::{Class, Error, Result};
use crate::coll::plain;
use crate::error;
use crate::object::{Context, Group, Members, Team};
use crate::runtime::Job;
use crate::transport::shm::handover;
use crate::transport::{Address, Peer};

/// One member in an offer.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Seat {
    address: Address,
    context: u64,
}

/// The other side's offer, which both roots have approved.
pub struct Agreed(Vec<u8>);

/// Collective over an intracommunicator's `team`. At the root, `meet` is given this side's offer, and finds the other side.
pub fn link(team: &Arc<Team>, root: usize, meet: impl FnOnce(&[u8]) -> Result<Agreed>) -> Result<Arc<Team>> {
    // Another job may live in other namespaces.
    let context = handover::serve().and_then(|()| Context::reserve());
    let contexts = plain::allgather(team, context.as_ref().ok().map(Context::id))?;
    let context = context?;
    let contexts =
        (0..).zip(contexts).map(|(rank, id)| id.ok_or_else(|| error!(Other, "rank {rank} is out of resources")));
    let contexts = contexts.collect::<Result<Vec<_>>>()?;
    let theirs = from_root(team, root, || {
        let seat = |(peer, context): (Peer, &u32)| Seat { address: peer.address(), context: (*context).into() };
        meet(bytemuck::cast_slice(&Vec::from_iter(team.group().peers().zip(&contexts).map(seat))))
            .map(|agreed| agreed.0)
    })?;
    let (peers, remote): (Vec<_>, _) =
        seats(&theirs).map(|seat| (Peer::introduce(seat.address), seat.context as u32)).unzip();
    Job::join()?.note_company(team.group().peers().chain(peers.iter().copied()).map(Peer::index));
    Ok(Team::inter(context, Members::new(team.group().clone(), contexts), Members::new(Group::new(peers), remote)))
}

/// The last step of a meeting, once the offers have crossed. The outer error is the socket's.
pub fn conclude(socket: BorrowedFd, theirs: Vec<u8>) -> io::Result<Result<Agreed>> {
    let verdict = examine(&theirs);
    send_message(socket, verdict.as_ref().err().map_or("", Error::message).as_bytes())?;
    let objection = String::from_utf8_lossy(&receive_message(socket, None)?).into_owned();
    Ok(verdict.and_then(|()| match objection.as_str() {
        "" => Ok(Agreed(theirs)),
        _ => Err(error!(Other, "the other side refuses: {objection}")),
    }))
}

/// `MPI_Comm_join`. `alone` is a team of this process only.
pub fn join(alone: &Arc<Team>, fd: i32) -> Result<Arc<Team>> {
    // SAFETY: the user keeps the descriptor open during the call; if it is not open at all, using it only fails.
    let socket = (fd >= 0).then(|| unsafe { BorrowedFd::borrow_raw(fd) });
    let socket = socket.filter(|socket| getsockopt(socket, sockopt::SockType) == Ok(SockType::Stream));
    let socket = socket.ok_or_else(|| error!(Arg, "fd is {fd}, which is not a stream socket"))?;
    link(alone, 0, |offer| {
        let exchange = send_message(socket, offer).and_then(|()| conclude(socket, receive_message(socket, None)?));
        exchange.map_err(|why| error!(Other, "cannot join through fd {fd}: {why}"))?
    })
}

/// Runs `work` at the root, and gives every rank its outcome.
fn from_root(team: &Arc<Team>, root: usize, work: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let (failure, bytes) = match (team.rank() == root).then(work).transpose() {
        Ok(bytes) => (None, bytes.unwrap_or_default()),
        Err(error) => (Some(error.class()), error.message().into()),
    };
    let mut failure: [Option<Class>; 1] = [failure];
    plain::broadcast(team, &mut failure, root)?;
    let bytes = plain::broadcast_vec(team, &bytes, root)?;
    match failure {
        [Some(class)] => Err(Error::new(class, format_args!("{}", String::from_utf8_lossy(&bytes)))),
        [None] => Ok(bytes),
    }
}

fn seats(offer: &[u8]) -> impl Iterator<Item = Seat> {
    offer.chunks_exact(size_of::<Seat>()).map(bytemuck::pod_read_unaligned)
}

/// Whether this process can work with those of an offer.
fn examine(offer: &[u8]) -> Result {
    let first = Address::parse(offer.get(..size_of::<Address>()).unwrap_or_default())?;
    if !offer.len().is_multiple_of(size_of::<Seat>()) {
        return Err(error!(Other, "the list of the other side's ranks is damaged"));
    }
    if first.fingerprint != Peer::me().address().fingerprint {
        return Err(error!(Other, "the two jobs differ in settings that must be equal; compare their `skein info`"));
    }
    Peer::introduce(first).neighbor().map(drop)
}
