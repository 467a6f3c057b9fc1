//! Buffered sends (MPI 4.1 §3.6).
//!
//! A buffered send is a standard send of a copy. An attached buffer is an allowance: it limits the bytes of the copies
//! under way, while the copies themselves are on the heap. So the space never fragments, and nothing refers to the
//! user's memory when a communicator or session ends with its buffer attached.
//!
//! A copy is dropped inside the lane when its send ends, so the lane is never entered with a ledger locked.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Weak};

use super::packed::Packed;
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::datatype::{Buffer, HeldBuffer};
use crate::error;
use crate::object::{Comm, Session, Space};
use crate::progress::{self, Awaited, Extension, Lane, LaneId, Owner, Request, Status, TaskState};
use crate::sys::sync::{Mutex, MutexGuard};

/// What the user attaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attachment {
    Memory {
        address: usize,
        size: usize,
    },
    /// `MPI_BUFFER_AUTOMATIC`
    Automatic,
}

/// The place for the buffer of the process, of a communicator or of a session.
#[derive(Clone, Default)]
pub struct Pool(Arc<Mutex<Ledger>>);

#[derive(Default)]
struct Ledger {
    attachment: Option<Attachment>,
    /// The bytes of the copies under way.
    used: usize,
    /// Their serial numbers.
    pending: BTreeSet<u64>,
    next_serial: u64,
}

impl Pool {
    pub fn of_process() -> &'static Self {
        static POOL: LazyLock<Pool> = LazyLock::new(Pool::default);
        &POOL
    }

    pub fn of_comm(comm: &Comm) -> &Self {
        comm.buffer.get_or_init(Self::default)
    }

    pub fn of_session(session: &Session) -> &Self {
        session.buffer.get_or_init(Self::default)
    }

    /// The one that sends on `comm` use: the first that has a buffer of its own, its session's and the process's.
    fn serving(comm: &Comm) -> &Self {
        let session = comm.team.group().session.as_ref().and_then(|session| session.buffer.get());
        let mut pools = [comm.buffer.get::<Self>(), session].into_iter().flatten();
        pools.find(|pool| pool.ledger().attachment.is_some()).unwrap_or_else(|| Self::of_process())
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock()
    }

    /// `MPI_Buffer_attach` and its kin
    pub fn attach(&self, attachment: Attachment) -> Result {
        let place = &mut self.ledger().attachment;
        if place.is_some() {
            return Err(error!(Buffer, "a buffer is attached already, and must be detached first"));
        }
        *place = Some(attachment);
        Ok(())
    }

    /// `MPI_Buffer_detach` and its kin. Having nothing to detach is no mistake.
    pub fn detach(&self) -> Result<Option<Attachment>> {
        self.flush().map(|()| self.forget())
    }

    /// Detaches without waiting. The messages under way go on.
    pub fn forget(&self) -> Option<Attachment> {
        self.ledger().attachment.take()
    }

    /// Tells, whenever it is called, whether all the messages that are under way now have left.
    fn watch(&self) -> impl Fn() -> bool + use<> {
        let (pool, end) = (self.clone(), self.ledger().next_serial);
        move || pool.ledger().pending.first().is_none_or(|&oldest| oldest >= end)
    }

    /// `MPI_Buffer_flush` and its kin
    pub fn flush(&self) -> Result {
        progress::wait_for(|| Awaited::Something, self.watch())
    }

    /// `MPI_Buffer_iflush` and its kin
    pub fn iflush(&self) -> Result<Request> {
        let have_left = self.watch();
        if have_left() {
            return Ok(Request::COMPLETE);
        }
        let request = Request::new(Owner::Nobody, None)?;
        progress::spawn(move || {
            if !have_left() {
                return TaskState::Idle;
            }
            request.complete(Status::EMPTY, Ok(())).expect("only this task completes the request");
            TaskState::Done
        });
        Ok(request)
    }

    fn try_reserve(&self, bytes: usize) -> Result<Reservation> {
        let mut ledger = self.ledger();
        let Ledger { attachment, used, next_serial: serial, .. } = *ledger;
        match attachment {
            None => Err(error!(Buffer, "no buffer is attached; see MPI_Buffer_attach")),
            Some(Attachment::Memory { size, .. }) if bytes > size.saturating_sub(used) => Err(error!(
                Buffer,
                "the message has {bytes} bytes, but the buffer has {size}, and earlier messages hold {used}"
            )),
            Some(_) => {
                (ledger.used, ledger.next_serial) = (used + bytes, serial + 1);
                ledger.pending.insert(serial);
                Ok(Reservation { pool: self.clone(), bytes, serial })
            }
        }
    }

    /// Before it gives up, it lets earlier messages leave for as long as they move.
    fn reserve(&self, bytes: usize) -> Result<Reservation> {
        loop {
            match self.try_reserve(bytes) {
                Err(_) if LaneId::all().any(|lane| lane.with(Lane::poll)) => {}
                // Another thread may have let one leave meanwhile.
                outcome => return outcome.or_else(|_| self.try_reserve(bytes)),
            }
        }
    }
}

/// One message's share of a pool.
struct Reservation {
    pool: Pool,
    bytes: usize,
    serial: u64,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut ledger = self.pool.ledger();
        ledger.used -= self.bytes;
        ledger.pending.remove(&self.serial);
    }
}

/// The copy of a message. Its send, which nobody waits for, owns it.
struct Parcel {
    data: Packed,
    _reservation: Reservation,
}

impl Extension for Parcel {}

/// A send that was still under way when its call returned. The request is that send's only while the parcel lives.
struct Flight {
    request: Request,
    parcel: Weak<Parcel>,
}

fn launch(buffer: Buffer, dest: Option<usize>, tag: i32, comm: &Comm) -> Result<Option<Flight>> {
    comm.team.check_unrevoked()?;
    let Some(dest) = dest else { return Ok(None) };
    let _reservation = Pool::serving(comm).reserve(buffer.bytes())?;
    let parcel = Arc::new(Parcel { data: Packed::of(buffer)?, _reservation });
    let request = Request::new_in(comm.team.lane(), Owner::Nobody, Some(parcel.clone()))?;
    progress::send_and_abandon(request, comm.team.route(Space::User, dest), tag, parcel.data.buffer())?;
    Ok((Arc::strong_count(&parcel) > 1).then(|| Flight { request, parcel: Arc::downgrade(&parcel) }))
}

/// What the user's request knows. It is complete from the start, yet cancelling it can still recall the message.
#[derive(Default)]
struct Receipt {
    flight: Mutex<Option<Flight>>,
    is_cancelled: AtomicBool,
}

impl Extension for Receipt {
    fn cancel(&self, _: Request) -> Result {
        let flight = self.flight.lock().take();
        if let Some(Flight { request, parcel }) = flight {
            self.is_cancelled.store(request.cancel_abandoned(|| parcel.strong_count() > 0)?, Relaxed);
        }
        Ok(())
    }

    fn query(&self, status: &mut Status) -> Result {
        status.cancelled = self.is_cancelled.load(Relaxed);
        Ok(())
    }
}

struct Persistent {
    buffer: HeldBuffer,
    dest: Option<usize>,
    tag: i32,
    comm: Ref<Comm>,
    receipt: Receipt,
}

impl Extension for Persistent {
    fn start(&self, request: Request) -> Result {
        let flight = launch(self.buffer.get(), self.dest, self.tag, &self.comm)?;
        *self.receipt.flight.lock() = flight;
        self.receipt.is_cancelled.store(false, Relaxed);
        request.complete(Status::EMPTY, Ok(()))
    }

    fn cancel(&self, request: Request) -> Result {
        self.receipt.cancel(request)
    }

    fn query(&self, status: &mut Status) -> Result {
        self.receipt.query(status)
    }
}

/// `MPI_Bsend`
pub fn send(buffer: Buffer, dest: Option<usize>, tag: i32, comm: &Comm) -> Result {
    launch(buffer, dest, tag, comm).map(drop)
}

/// `MPI_Ibsend`
pub fn isend(buffer: Buffer, dest: Option<usize>, tag: i32, comm: &Comm) -> Result<Request> {
    let Some(flight) = launch(buffer, dest, tag, comm)? else { return Ok(Request::COMPLETE) };
    let receipt = Receipt { flight: Some(flight).into(), ..Receipt::default() };
    let request = Request::new_in(comm.team.lane(), Owner::Nobody, Some(Arc::new(receipt)))?;
    request.complete(Status::EMPTY, Ok(())).and(Ok(request))
}

/// `MPI_Bsend_init`
pub fn send_init(buffer: Buffer, dest: Option<usize>, tag: i32, comm: &Ref<Comm>) -> Result<Request> {
    let persistent = Persistent { buffer: buffer.hold(), dest, tag, comm: comm.clone(), receipt: Receipt::default() };
    Request::persistent(Owner::Comm(comm.clone()), Arc::new(persistent))
}
