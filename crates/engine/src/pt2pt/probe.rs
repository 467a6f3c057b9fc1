//! Probes, matched probes and matched receives (MPI 4.1 §3.8).

use super::transfer::pattern;
use crate::base::error::Result;
use crate::base::handle::{Kind, Object, Ref, Table};
use crate::datatype::Buffer;
use crate::error;
use crate::object::Comm;
use crate::progress::{self, Awaited, Glimpse, Owner, Pattern, Probed, Request, Source, Status};
use crate::runtime::{self, deaths};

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
#[inline(never)]
fn look<T>(pattern: &Pattern, find: impl Fn(&Pattern) -> Glimpse<T>) -> Result<Option<T>> {
    let mut polled = false;
    loop {
        let may_come = match find(pattern) {
            Glimpse::Found(found) => return Ok(Some(found)),
            Glimpse::Nothing => true,
            // The program gets its turn to test the barrier.
            Glimpse::Withheld => {
                progress::note_ended_barriers(pattern.lane());
                false
            }
        };
        if std::mem::replace(&mut polled, true) || !progress::poll_once() || !may_come {
            return if deaths::is_troubled() { look_last(pattern, find) } else { Ok(None) };
        }
    }
}

/// Fails if a fault keeps a message from coming, unless one came just before it.
#[cold]
#[inline(never)]
fn look_last<T>(pattern: &Pattern, find: impl Fn(&Pattern) -> Glimpse<T>) -> Result<Option<T>> {
    let Err(error) = pattern.check() else { return Ok(None) };
    match find(pattern) {
        Glimpse::Found(found) => Ok(Some(found)),
        Glimpse::Withheld => Ok(None),
        Glimpse::Nothing => Err(error),
    }
}

#[inline(always)]
fn wait_for<T>(pattern: Pattern, mut find: impl FnMut(Pattern) -> Option<T>) -> Result<T> {
    let mut found = None;
    progress::wait_for(
        || Awaited::Message(pattern),
        || {
            found = find(pattern);
            found.is_some()
        },
    )?;
    Ok(found.expect("the wait ended on it"))
}

/// What a probe of `MPI_PROC_NULL` gives.
#[cold]
fn of_nobody<T>(comm: &Comm, found: T) -> Result<T> {
    comm.team.check_unrevoked().and(Ok(found))
}

/// `MPI_Iprobe`
#[inline(always)]
pub fn iprobe(source: Source, tag: Option<i32>, comm: &Ref<Comm>) -> Result<Option<Status>> {
    let Some(pattern) = pattern(source, tag, comm) else { return of_nobody(comm, Some(Status::FROM_NULL)) };
    if !runtime::is_crowded()
        && !deaths::is_troubled()
        && let Some(found) = progress::glance_at_rest(pattern)
    {
        return Ok(found);
    }
    look(&pattern.rebuilt(), progress::glance)
}

/// `MPI_Probe`
#[inline(always)]
pub fn probe(source: Source, tag: Option<i32>, comm: &Ref<Comm>) -> Result<Status> {
    let Some(pattern) = pattern(source, tag, comm) else { return of_nobody(comm, Status::FROM_NULL) };
    let _held = comm.clone();
    wait_for(pattern, progress::probe)
}

/// `MPI_Improbe`
pub fn improbe(source: Source, tag: Option<i32>, comm: &Ref<Comm>) -> Result<Option<Matched>> {
    let Some(pattern) = pattern(source, tag, comm) else { return of_nobody(comm, Some(Matched::FROM_NULL)) };
    Ok(look(&pattern, progress::glance_and_take)?.map(|taken| Matched::new(taken, comm)))
}

/// `MPI_Mprobe`
#[inline(always)]
pub fn mprobe(source: Source, tag: Option<i32>, comm: &Ref<Comm>) -> Result<Matched> {
    let Some(pattern) = pattern(source, tag, comm) else { return of_nobody(comm, Matched::FROM_NULL) };
    if let Some(taken) = progress::take_probed_at_hand(pattern) {
        return Ok(Matched::new(taken, comm));
    }
    let comm = comm.clone();
    wait_for(pattern, progress::take_probed).map(|taken| Matched::new(taken, &comm))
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
