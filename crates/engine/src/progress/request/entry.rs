//! The table of requests, as the lane sees it.

use std::any::Any;
use std::sync::Arc;

use super::Request;
use super::status::Status;
use crate::base::error::{Error, Result};
use crate::base::handle::{Id, Ref};
use crate::datatype::{Buffer, HeldBuffer};
use crate::error;
use crate::object::Comm;
use crate::progress::LaneId;
use crate::progress::matching::Posting;
use crate::progress::protocol::outgoing::Eager;
use crate::progress::protocol::rendezvous::{Fetch, Offered, Stream};
use crate::sys::heap;
use crate::transport::Peer;
use crate::transport::packet::Envelope;
use crate::transport::shm::presence::Workload;

/// What a layer above adds to a request. Its methods are called outside the lane, but it may be dropped inside.
pub trait Extension: Any + Send + Sync {
    /// Begins the operation of a persistent request, which is now active.
    fn start(&self, _request: Request) -> Result {
        unreachable!("only persistent requests are started")
    }

    /// `MPI_Cancel`, after the lane has cancelled any send or receive that the request itself stands for.
    fn cancel(&self, _request: Request) -> Result {
        Ok(())
    }

    /// Has the last word on the status of a complete request.
    fn query(&self, _status: &mut Status) -> Result {
        Ok(())
    }

    /// Whether [`Extension::query`] has to be called. A persistent request without that ends its operation sooner.
    fn needs_query(&self) -> bool {
        true
    }

    /// Called when the request ends, unless it is an abandoned one that the lane completes.
    fn free(&self) -> Result {
        Ok(())
    }
}

/// Whose error handler hears of a request's failure.
#[derive(Clone, Default)]
pub enum Owner {
    #[default]
    Nobody,
    /// This also keeps the communicator's context for as long as the request needs it.
    Comm(Ref<Comm>),
    /// A window, file or session.
    Handle(Id),
}

impl Owner {
    pub(super) fn lane(&self) -> LaneId {
        if let Self::Comm(comm) = self { comm.team.lane() } else { LaneId::FIRST }
    }
}

pub struct Failure {
    pub error: Error,
    pub owner: Owner,
}

/// How a request ended.
pub struct Outcome {
    pub status: Status,
    pub failure: Option<Box<Failure>>,
    /// The request is gone, so the user's handle becomes null.
    pub released: bool,
}

impl Outcome {
    /// That of a null or inactive request.
    pub const EMPTY: Self = Self { status: Status::EMPTY, failure: None, released: false };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Persistent, and not started.
    Inactive,
    Active,
    Complete,
}

/// How far the lane has got with a request's message.
#[derive(Clone, Copy)]
pub(in crate::progress) enum Stage {
    /// The lane has nothing to do, or is filling the buffer from eager chunks.
    None,
    Posted(Posting),
    Eager(Eager),
    Offered(Offered),
    Streaming(Stream),
    Fetching(Fetch),
    /// The network is putting to or getting from the peer's window.
    Accessing(Peer),
    /// A send to this process, which waits as the unexpected message with this key.
    Kept(u32),
}

pub(in crate::progress) struct Entry {
    /// When the entry is vacant, the id of its next tenant.
    pub id: Id,
    /// Whether the user, or a layer above, still holds the request. If not, completion ends it.
    pub held: bool,
    pub persistent: bool,
    pub phase: Phase,
    pub status: Status,
    pub error: Option<Error>,
    pub owner: Owner,
    pub extension: Option<Arc<dyn Extension>>,
    pub buffer: Option<HeldBuffer>,
    pub stage: Stage,
    /// The key of the parked task that completion wakes.
    pub waiter: Option<u32>,
    next_vacant: Option<u32>,
}

// Each pending operation has one, and a small transfer writes most of it.
const _: () = assert!(size_of::<Entry>() <= 192);

pub(in crate::progress) struct Entries {
    entries: Vec<Entry>,
    /// The first vacant entry. They are reused newest first, for the cache.
    vacant: Option<u32>,
    /// How many requests have completed, so that a waiter can tell when to look again.
    pub completions: u64,
    /// The waiters of the requests that have completed since the last poll.
    pub woken: Vec<u32>,
    /// It counts the entries that are active.
    pub workload: &'static Workload,
    lane: LaneId,
    /// From an entry's id to its next.
    step: u32,
}

impl Entry {
    fn new(id: Id) -> Self {
        Self {
            id,
            held: false,
            persistent: false,
            phase: Phase::Inactive,
            status: Status::EMPTY,
            error: None,
            owner: Owner::Nobody,
            extension: None,
            buffer: None,
            stage: Stage::None,
            waiter: None,
            next_vacant: None,
        }
    }

    /// Sets the status of a receive that has matched a message of `len` bytes, and returns how many it takes.
    #[inline(always)]
    pub fn accept(&mut self, envelope: Envelope, len: usize) -> usize {
        #[cold]
        fn truncated(Envelope { source, tag, .. }: Envelope, len: usize, room: usize) -> Error {
            error!(
                Truncate,
                "the message from rank {source} with tag {tag} has {len} bytes, but the buffer holds only {room}"
            )
        }
        /// A message that ends inside a basic element cannot have the buffer's type signature.
        #[inline(never)]
        fn mismatch(Envelope { source, tag, .. }: Envelope, len: usize, buffer: Buffer) -> Option<Error> {
            let datatype = &**buffer.datatype();
            datatype.elements_in(len).is_none().then(|| {
                error!(Type, "the {len} bytes from rank {source} with tag {tag} end inside an element of {datatype}")
            })
        }
        let room = self.buffer().bytes();
        if len > room {
            self.error = Some(truncated(envelope, len, room));
        } else if len < room && !self.buffer().is_contiguous() {
            self.error = mismatch(envelope, len, self.buffer());
        }
        (self.status, self.stage) = (Status::of(envelope, len.min(room)), Stage::None);
        len.min(room)
    }

    /// Keeps the first failure of its transfer.
    #[inline]
    pub fn note(&mut self, outcome: Result) {
        if let Err(error) = outcome {
            self.error.get_or_insert(error);
        }
    }

    #[inline(always)]
    pub fn buffer(&self) -> Buffer<'_> {
        self.buffer.as_ref().expect("a transfer has a buffer").get()
    }
}

impl std::ops::Index<u32> for Entries {
    type Output = Entry;

    #[inline(always)]
    fn index(&self, index: u32) -> &Entry {
        &self.entries[index as usize]
    }
}

impl std::ops::IndexMut<u32> for Entries {
    #[inline(always)]
    fn index_mut(&mut self, index: u32) -> &mut Entry {
        &mut self.entries[index as usize]
    }
}

impl Entries {
    pub fn new(lane: LaneId) -> Self {
        let constant =
            |request: Request, status| Entry { held: true, phase: Phase::Complete, status, ..Entry::new(request.0) };
        let entries = vec![constant(Request::COMPLETE, Status::EMPTY), constant(Request::FROM_NULL, Status::FROM_NULL)];
        let (_, step) = Id::of_request(lane.number(), 0);
        Self { entries, vacant: None, completions: 0, woken: Vec::new(), workload: lane.workload(), lane, step }
    }

    /// A new, active request.
    #[inline(always)]
    pub fn create(&mut self, owner: Owner) -> Result<Request> {
        let (_, entry) = self.occupy()?;
        entry.owner = owner;
        Ok(Request(entry.id))
    }

    /// A new, active request with no owner, buffer or extension, and its index.
    #[inline(always)]
    pub fn occupy(&mut self) -> Result<(u32, &mut Entry)> {
        let index = match self.vacant {
            Some(index) => index,
            None => self.grow()?,
        };
        let entry = &mut self.entries[index as usize];
        (self.vacant, entry.held, entry.phase) = (entry.next_vacant, true, Phase::Active);
        self.workload.count_requests(1);
        Ok((index, entry))
    }

    #[cold]
    fn grow(&mut self) -> Result<u32> {
        let index = self.entries.len();
        if index == Id::LIMIT || heap::fallibly(|| self.entries.try_reserve(1)).is_err() {
            return Err(error!(NoMem, "{index} requests exist already, and there is no room for more"));
        }
        self.entries.push(Entry::new(Id::of_request(self.lane.number(), index).0));
        Ok(index as u32)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter()
    }

    /// The entry of a request that has not ended, held or not.
    #[inline(always)]
    pub fn find(&mut self, request: Request) -> Option<&mut Entry> {
        let exists = |entry: &Entry| entry.id == request.0 && (entry.held || entry.phase == Phase::Active);
        self.entries.get_mut(request.index() as usize).filter(|entry| exists(entry))
    }

    /// The entry of a request that may be waited for, started or freed.
    #[inline(always)]
    pub fn held(&mut self, request: Request) -> Result<&mut Entry> {
        let entry = self.entries.get_mut(request.index() as usize);
        entry.filter(|entry| entry.id == request.0 && entry.held).ok_or_else(|| request.invalid())
    }

    /// See [`Lane::is_active`](crate::progress::Lane::is_active).
    #[inline(always)]
    pub fn is_active(&self, request: Request) -> bool {
        let entry = self.entries.get(request.index() as usize);
        entry.is_some_and(|entry| (entry.id == request.0) & entry.held & (entry.phase == Phase::Active))
    }

    /// Completes a request whose status is set.
    #[inline(always)]
    pub fn complete(&mut self, index: u32) {
        debug_assert_eq!(self[index].phase, Phase::Active);
        self.completions += 1;
        self.workload.count_requests(-1);
        let entry = &mut self[index];
        (entry.phase, entry.stage, entry.buffer) = (Phase::Complete, Stage::None, None);
        if !entry.held || entry.waiter.is_some() {
            self.follow_up(index);
        }
    }

    /// Wakes the task that waits for a complete request, and ends the request if nobody holds it.
    #[cold]
    #[inline(never)]
    fn follow_up(&mut self, index: u32) {
        self.woken.extend(self.entries[index as usize].waiter.take());
        if !self[index].held {
            self.vacate(index);
        }
    }

    #[inline]
    pub fn complete_with(&mut self, index: u32, status: Status) {
        self[index].status = status;
        self.complete(index);
    }

    /// Changes the phase of a request other than by completing it.
    #[inline]
    pub fn set_phase(&mut self, index: u32, phase: Phase) {
        let old = std::mem::replace(&mut self[index].phase, phase);
        self.workload.count_requests(i32::from(phase == Phase::Active) - i32::from(old == Phase::Active));
    }

    /// Ends a request whose operation could not be begun.
    pub fn discard(&mut self, index: u32) {
        self.set_phase(index, Phase::Inactive);
        self.vacate(index);
    }

    /// Ends a request that is not active.
    #[inline(always)]
    pub fn vacate(&mut self, index: u32) {
        debug_assert_ne!(self[index].phase, Phase::Active);
        let entry = &mut self.entries[index as usize];
        entry.next_vacant = self.vacant.replace(index);
        (entry.id, entry.held, entry.persistent, entry.phase) =
            (entry.id.advanced(self.step), false, false, Phase::Inactive);
        (entry.error, entry.owner, entry.extension) = (None, Owner::Nobody, None);
    }
}
