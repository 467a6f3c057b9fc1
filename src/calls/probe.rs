//! The handles of matched messages (MPI 4.1 §3.8.2 and §3.8.3).

use skein_engine::base::error::Result;
use skein_engine::base::handle::{Id, Ref};
use skein_engine::datatype::Buffer;
use skein_engine::progress::Request;
use skein_engine::pt2pt::{self, Matched, Message, complete};

use crate::args::{Out, OutStatus, handle};
use crate::flavor::*;

/// Stores what a matched probe found, and tells whether it found anything.
pub fn deliver(found: Option<Matched>, message: Out<MPI_Message>, status: OutStatus) -> Result<bool> {
    let Some(found) = found else {
        message.set(MPI_Message::null());
        return Ok(false);
    };
    message.set(found.message.as_ref().map_or(Ok(MPI_Message::from_code(MPI_MESSAGE_NO_PROC)), handle::publish)?);
    status.set(found.status);
    Ok(true)
}

fn named<'call>(message: Out<MPI_Message>) -> Result<Option<&'call Ref<Message>>> {
    (message.get().code() != MPI_MESSAGE_NO_PROC).then(|| handle::object(message.name(), message.get())).transpose()
}

fn release(message: Out<MPI_Message>) {
    Ref::<Message>::release(Id(message.get().code()));
    message.set(MPI_Message::null());
}

pub fn start_receive(buffer: Buffer, message: Out<MPI_Message>) -> Result<Request> {
    pt2pt::imrecv(buffer, named(message)?).inspect(|_| release(message))
}

pub fn receive(buffer: Buffer, message: Out<MPI_Message>, status: OutStatus) -> Result {
    let Some(received) = named(message)?.and_then(|object| pt2pt::mrecv_at_once(buffer, object)) else {
        return super::request::report(complete::wait(start_receive(buffer, message)?)?, status);
    };
    release(message);
    status.set(received);
    Ok(())
}
