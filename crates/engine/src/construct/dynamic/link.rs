//! Makes an intercommunicator's team from two groups whose roots have a socket between them.
//!
//! Each root sends its group's roster, and then its verdict on the other's, so that both sides fail or neither does.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use nix::sys::socket::{SockType, getsockopt, sockopt};

use super::wire::{receive_message, send_message};
use crate::base::error::{Error, Result};
use crate::construct::inter;
use crate::error;
use crate::object::Team;
use crate::runtime::{self, Job};
use crate::transport::shm::handover;
use crate::transport::{Address, Peer};

/// [`inter::bridge`] to a group that may belong to another job.
pub fn link(team: &Arc<Team>, root: usize, swap: impl FnOnce(&[u8]) -> Result<Vec<u8>>) -> Result<Arc<Team>> {
    // That job may live in other namespaces. If it does not, a failure here does no harm.
    handover::serve().unwrap_or_else(runtime::report);
    let linked = inter::bridge(team, root, swap)?;
    Job::join()?.note_company(linked.group().peers().chain(linked.remote_group().peers()).map(Peer::index));
    Ok(linked)
}

/// The last step of a swap, once the rosters have crossed. The outer error is the socket's.
pub fn conclude(socket: BorrowedFd, theirs: Vec<u8>) -> io::Result<Result<Vec<u8>>> {
    let verdict = reach_first(&theirs);
    send_message(socket, verdict.as_ref().err().map_or("", Error::message).as_bytes())?;
    let objection = String::from_utf8_lossy(&receive_message(socket, None)?).into_owned();
    Ok(verdict.and_then(|()| match objection.as_str() {
        "" => Ok(theirs),
        _ => Err(error!(Other, "the other side refuses: {objection}")),
    }))
}

/// `MPI_Comm_join`. `alone` is a team of this process only.
pub fn join(alone: &Arc<Team>, fd: i32) -> Result<Arc<Team>> {
    // SAFETY: the user keeps the descriptor open during the call; if it is not open at all, using it only fails.
    let socket = (fd >= 0).then(|| unsafe { BorrowedFd::borrow_raw(fd) });
    let socket = socket.filter(|socket| getsockopt(socket, sockopt::SockType) == Ok(SockType::Stream));
    let socket = socket.ok_or_else(|| error!(Arg, "fd is {fd}, which is not a stream socket"))?;
    link(alone, 0, |roster| {
        let swap = send_message(socket, roster).and_then(|()| conclude(socket, receive_message(socket, None)?));
        swap.map_err(|why| error!(Other, "cannot join through fd {fd}: {why}"))?
    })
}

/// Maps the memory of a roster's first member, which fails if that is on another machine or runs another version.
fn reach_first(roster: &[u8]) -> Result {
    let Some(first) = roster.get(..size_of::<Address>()) else { return Ok(()) };
    Peer::introduce(Address::parse(first)?).neighbor().map(drop)
}
