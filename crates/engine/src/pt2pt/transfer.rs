//! Plain sends and receives. A ready send is a standard one.

use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::datatype::Buffer;
use crate::object::{Comm, Space};
use crate::progress::{self, Mode, Owner, Pattern, Request, Source, Status};

/// What a user's receive takes, unless its source is `MPI_PROC_NULL`.
#[inline(always)]
pub(super) fn pattern(source: Source, tag: Option<i32>, comm: &Comm) -> Option<Pattern> {
    let source = match source {
        Source::Rank(rank) => Some(rank),
        Source::Any => None,
        Source::Null => return None,
    };
    Some(Pattern::new(&comm.team, Space::User, source, tag))
}

/// The request of an operation with `MPI_PROC_NULL`: the `usual` one, unless the communicator is revoked.
#[cold]
pub(super) fn with_nobody(comm: &Ref<Comm>, usual: Request) -> Result<Request> {
    let Err(error) = comm.team.check_unrevoked() else { return Ok(usual) };
    let request = Request::new(Owner::Comm(comm.clone()), None)?;
    request.complete(Status::EMPTY, Err(error)).and(Ok(request))
}

/// The same for the start of a persistent request.
#[cold]
pub(super) fn start_with_nobody(request: Request, status: Status) -> Result {
    request.complete(status, if let Owner::Comm(comm) = request.owner() { comm.team.check_unrevoked() } else { Ok(()) })
}

/// `MPI_Send`, `MPI_Rsend` and `MPI_Ssend`
#[inline(always)]
pub fn send(buffer: Buffer, dest: Option<usize>, tag: i32, comm: &Ref<Comm>, mode: Mode) -> Result {
    let Some(dest) = dest else { return comm.team.check_unrevoked() };
    progress::send_and_wait(comm.team.route(Space::User, dest), tag, buffer, mode)
}

/// `MPI_Isend`, `MPI_Irsend` and `MPI_Issend`
#[inline(always)]
pub fn isend(buffer: Buffer, dest: Option<usize>, tag: i32, comm: &Ref<Comm>, mode: Mode) -> Result<Request> {
    let Some(dest) = dest else { return with_nobody(comm, Request::COMPLETE) };
    progress::send_for(comm, comm.team.route(Space::User, dest), tag, buffer, mode)
}

/// `MPI_Recv`. The status is good even if the message was truncated.
#[inline(always)]
pub fn recv(buffer: Buffer, source: Source, tag: Option<i32>, comm: &Ref<Comm>) -> (Status, Result) {
    let Some(pattern) = pattern(source, tag, comm) else { return (Status::FROM_NULL, comm.team.check_unrevoked()) };
    progress::receive_and_wait(pattern, buffer, || Owner::Comm(comm.clone()))
}

/// `MPI_Irecv`
#[inline(always)]
pub fn irecv(buffer: Buffer, source: Source, tag: Option<i32>, comm: &Ref<Comm>) -> Result<Request> {
    let Some(pattern) = pattern(source, tag, comm) else { return with_nobody(comm, Request::FROM_NULL) };
    progress::receive(pattern, buffer, || Owner::Comm(comm.clone()))
}
