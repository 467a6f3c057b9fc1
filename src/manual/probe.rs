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

pub fn start_receive(buffer: Buffer, message: Out<MPI_Message>) -> Result<Request> {
    let code = message.get().code();
    let object = (code != MPI_MESSAGE_NO_PROC).then(|| handle::object(message.name(), message.get())).transpose()?;
    let request = pt2pt::imrecv(buffer, object)?;
    Ref::<Message>::release(Id(code));
    message.set(MPI_Message::null());
    Ok(request)
}

pub fn receive(buffer: Buffer, message: Out<MPI_Message>, status: OutStatus) -> Result {
    super::request::report(complete::wait(start_receive(buffer, message)?)?, status)
}
