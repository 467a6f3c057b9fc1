//! Probes, matched probes and matched receives (MPI 4.1 §3.8).

use super::transfer::pattern;
use crate::base::error::Result;
use crate::base::handle::{Kind, Object, Ref, Table};
use crate::datatype::Buffer;
use crate::error;
use crate::object::Comm;
use crate::progress::{self, Awaited, Glimpse, Owner, Probed, Request, Source, Status};

/// What an `MPI_Message` names.
pub struct Message {
    pub comm: Ref<Comm>,
    probed: spin::mutex::SpinMutex<Option<Probed>, spin::Yield>,
}

impl Object for Message {
    const KIND: Kind = Kind::Message;

    fn table() -> &'static Table<Self> {
        static TABLE: Table<Message> = Table::new();
        &TABLE
    }
}

/// What a matched probe finds. No message is `MPI_MESSAGE_NO_PROC`.
pub struct Matched {
    pub message: Option<Ref<Message>>,
    pub status: Status,
}

impl Matched {
    const FROM_NULL: Self = Self { message: None, status: Status::FROM_NULL };

    fn new((probed, status): (Probed, Status), comm: &Ref<Comm>) -> Self {
        Self { message: Some(Ref::new(Message { comm: comm.clone(), probed: Some(probed).into() })), status }
    }
}

/// Looks, and if that finds nothing, makes progress and looks again. So a first call finds what was sent long ago.
#[inline(always)]
fn look<T>(mut find: impl FnMut() -> Glimpse<T>) -> Option<T> {
    let mut polled = false;
    loop {
        let may_come = match find() {
            Glimpse::Found(found) => return Some(found),
            Glimpse::Nothing => true,
            // The program gets its turn to test the barrier.
            Glimpse::Withheld => false,
        };
        if std::mem::replace(&mut polled, true) || !progress::poll_once() || !may_come {
            return None;
        }
    }
}

#[inline(always)]
fn wait_for<T>(source: Source, tag: Option<i32>, comm: &Comm, mut find: impl FnMut() -> Option<T>) -> Result<T> {
    let mut found = None;
    let awaited = || pattern(source, tag, comm).map_or(Awaited::Something, Awaited::Message);
    progress::wait_for(awaited, || {
        found = find();
        found.is_some()
    })?;
    Ok(found.expect("the wait ended on it"))
}

#[inline(always)]
fn peek(source: Source, tag: Option<i32>, comm: &Comm) -> Option<Status> {
    pattern(source, tag, comm).map_or(Some(Status::FROM_NULL), progress::probe)
}

fn take(source: Source, tag: Option<i32>, comm: &Ref<Comm>) -> Option<Matched> {
    let Some(pattern) = pattern(source, tag, comm) else { return Some(Matched::FROM_NULL) };
    progress::take_probed(pattern).map(|taken| Matched::new(taken, comm))
}

/// `MPI_Iprobe`
#[inline(always)]
pub fn iprobe(source: Source, tag: Option<i32>, comm: &Ref<Comm>) -> Option<Status> {
    look(|| pattern(source, tag, comm).map_or(Glimpse::Found(Status::FROM_NULL), progress::glance))
}

/// `MPI_Probe`
#[inline(always)]
pub fn probe(source: Source, tag: Option<i32>, comm: &Ref<Comm>) -> Result<Status> {
    let comm = comm.clone();
    wait_for(source, tag, &comm, || peek(source, tag, &comm))
}

/// `MPI_Improbe`
pub fn improbe(source: Source, tag: Option<i32>, comm: &Ref<Comm>) -> Option<Matched> {
    let Some(pattern) = pattern(source, tag, comm) else { return Some(Matched::FROM_NULL) };
    look(|| progress::glance_and_take(pattern)).map(|taken| Matched::new(taken, comm))
}

/// `MPI_Mprobe`
#[inline(always)]
pub fn mprobe(source: Source, tag: Option<i32>, comm: &Ref<Comm>) -> Result<Matched> {
    let comm = comm.clone();
    wait_for(source, tag, &comm, || take(source, tag, &comm))
}

/// `MPI_Mrecv`, if that needs no request. Otherwise [`imrecv`] and [`Request::wait`] must follow.
#[inline]
pub fn mrecv_at_once(buffer: Buffer, message: &Message) -> Option<Status> {
    let mut probed = message.probed.lock();
    progress::receive_probed_at_once(probed.take()?, buffer).map_err(|kept| *probed = Some(kept)).ok()
}

/// `MPI_Imrecv`. The caller releases the message's handle.
pub fn imrecv(buffer: Buffer, message: Option<&Ref<Message>>) -> Result<Request> {
    let Some(message) = message else { return Ok(Request::FROM_NULL) };
    let probed = message.probed.lock().take().ok_or_else(|| error!(Request, "message has been received already"))?;
    progress::receive_probed(probed, buffer, Owner::Comm(message.comm.clone()))
}
