//! A send and a receive in one call (MPI 4.1 §3.10).

use std::mem;
use std::sync::Arc;

use super::packed::Packed;
use super::transfer::{irecv, isend, recv};
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::datatype::Buffer;
use crate::object::Comm;
use crate::progress::{self, Extension, Mode, Owner, Request, Source, Status, TaskState};
use crate::sys::sync::Mutex;

/// `MPI_Sendrecv`. The status is good even if the message was truncated.
#[inline]
pub fn sendrecv(
    outgoing: Buffer,
    dest: Option<usize>,
    send_tag: i32,
    incoming: Buffer,
    source: Source,
    receive_tag: Option<i32>,
    comm: &Ref<Comm>,
) -> (Status, Result) {
    match isend(outgoing, dest, send_tag, comm, Mode::Standard) {
        Ok(sending) => {
            let (status, received) = recv(incoming, source, receive_tag, comm);
            (status, sending.wait().1.and(received))
        }
        Err(error) => (Status::EMPTY, Err(error)),
    }
}

/// `MPI_Sendrecv_replace`
pub fn sendrecv_replace(
    buffer: Buffer,
    dest: Option<usize>,
    send_tag: i32,
    source: Source,
    receive_tag: Option<i32>,
    comm: &Ref<Comm>,
) -> (Status, Result) {
    match Packed::of(buffer) {
        Ok(copy) => sendrecv(copy.buffer(), dest, send_tag, buffer, source, receive_tag, comm),
        Err(error) => (Status::EMPTY, Err(error)),
    }
}

/// `MPI_Isendrecv`
pub fn isendrecv(
    outgoing: Buffer,
    dest: Option<usize>,
    send_tag: i32,
    incoming: Buffer,
    source: Source,
    receive_tag: Option<i32>,
    comm: &Ref<Comm>,
) -> Result<Request> {
    let sending = isend(outgoing, dest, send_tag, comm, Mode::Standard)?;
    join(sending, irecv(incoming, source, receive_tag, comm), None, comm)
}

/// `MPI_Isendrecv_replace`
pub fn isendrecv_replace(
    buffer: Buffer,
    dest: Option<usize>,
    send_tag: i32,
    source: Source,
    receive_tag: Option<i32>,
    comm: &Ref<Comm>,
) -> Result<Request> {
    let copy = Packed::of(buffer)?;
    let sending = isend(copy.buffer(), dest, send_tag, comm, Mode::Standard)?;
    join(sending, irecv(buffer, source, receive_tag, comm), Some(copy), comm)
}

/// The two halves of a request, until a task is about to end them. That may run on another thread.
struct Halves(Mutex<Option<[Request; 2]>>);

impl Extension for Halves {
    fn cancel(&self, _: Request) -> Result {
        self.0.lock().iter().flatten().copied().filter(|half| !half.is_complete()).try_for_each(Request::cancel)
    }
}

/// One request for both halves, with the receive's status. It keeps `copy` until the send is over.
fn join(sending: Request, receiving: Result<Request>, mut copy: Option<Packed>, comm: &Ref<Comm>) -> Result<Request> {
    if sending == Request::COMPLETE {
        return receiving;
    }
    let joined = receiving.and_then(|receiving| {
        let halves = Arc::new(Halves(Some([sending, receiving]).into()));
        Ok((receiving, Request::new(Owner::Comm(comm.clone()), Some(halves.clone()))?, halves))
    });
    // After a failure the send goes on, with nobody to free its data.
    let (receiving, both, halves) = joined.inspect_err(|_| mem::forget(copy.take()))?;
    progress::spawn(move || {
        if crate::runtime::deaths::is_troubled() {
            receiving.abort_if_interrupted();
        }
        if let Some(half) = [sending, receiving].into_iter().find(|half| !half.is_complete()) {
            return TaskState::after(half);
        }
        drop(copy.take());
        *halves.0.lock() = None;
        let (status, received) = receiving.finish();
        both.complete(status, sending.finish().1.and(received)).expect("the request is active");
        TaskState::Done
    });
    Ok(both)
}
