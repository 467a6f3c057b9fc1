//! Requests (MPI 4.1 §3.7): the handle that the layers above see, the table behind it, and statuses.

pub mod entry;
pub mod escort;
pub mod status;

use std::any::Any;
use std::sync::Arc;

use self::entry::{Extension, Failure, Outcome, Owner, Phase, Stage};
use self::status::Status;
use super::deputy::leave_running;
use super::lane::Lane;
use super::lanes::{self, LaneId};
use super::wait::{Awaited, wait_for, wake_threads};
use crate::base::error::{Error, Result};
use crate::base::handle::{Id, Kind};
use crate::error;
use crate::transport::Peer;

/// A request, by the id that is also the user's handle. Any bits will do: each use checks them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Request(pub Id);

impl Request {
    /// Stands for every operation that was over before its call returned.
    pub const COMPLETE: Self = Self(Id::new(Kind::Request, 0));

    /// Stands for every receive from `MPI_PROC_NULL`.
    pub const FROM_NULL: Self = Self(Id::new(Kind::Request, 1));

    /// An active request, which is over when somebody calls [`Request::complete`].
    pub fn new(owner: Owner, extension: Option<Arc<dyn Extension>>) -> Result<Self> {
        Self::new_in(owner.lane(), owner, extension)
    }

    /// The same in a given lane. One that stands for a send or a receive must be in that of its team.
    pub fn new_in(lane: LaneId, owner: Owner, extension: Option<Arc<dyn Extension>>) -> Result<Self> {
        lane.with(|lane| lane.create_request(owner, extension))
    }

    /// An inactive request, which [`Extension::start`] sets going.
    pub fn persistent(owner: Owner, extension: Arc<dyn Extension>) -> Result<Self> {
        owner.lane().with(|lane| {
            let request = lane.create_request(owner, Some(extension))?;
            lane.entries[request.index()].persistent = true;
            lane.entries.set_phase(request.index(), Phase::Inactive);
            Ok(request)
        })
    }

    #[inline(always)]
    pub(super) fn index(self) -> u32 {
        self.0.index() as u32
    }

    #[inline(always)]
    pub(super) fn is_constant(self) -> bool {
        self.index() <= Self::FROM_NULL.index()
    }

    /// The error for a handle that names no request.
    #[cold]
    pub fn invalid(self) -> Error {
        error!(Request, "request is {:#x}, which is not a request or has been freed", self.0.0)
    }

    /// Like [`LaneId::with`], for a request from the user, who may not have initialised the library.
    #[inline(always)]
    fn with<R>(self, work: impl FnOnce(&mut Lane) -> Result<R>) -> Result<R> {
        if lanes::is_open() { self.lane().with(work) } else { Err(self.invalid()) }
    }

    #[inline]
    pub fn phase(self) -> Result<Phase> {
        if self == Self::COMPLETE && lanes::is_open() {
            return Ok(Phase::Complete);
        }
        self.with(|lane| lane.phase(self))
    }

    /// Whether a wait would return at once. It makes no progress.
    #[inline]
    pub fn is_complete(self) -> bool {
        self == Self::COMPLETE || !matches!(self.phase(), Ok(Phase::Active))
    }

    /// Whether the request is active, and a poll would find nothing to do. It may say no when that is so.
    #[inline(always)]
    pub fn is_surely_pending(self) -> bool {
        // The first lane does not know the id of a request in another.
        LaneId::FIRST
            .with_bias(
                #[inline(always)]
                |lane| (lane.entries.is_active(self) && lane.is_at_rest()).then_some(()),
            )
            .is_some()
    }

    /// The extension, if the request exists and has one of this type.
    pub fn extension<T: Extension>(self) -> Option<Arc<T>> {
        let extension: Arc<dyn Any + Send + Sync> =
            self.with(|lane| Ok(lane.entries.find(self).and_then(|entry| entry.extension.clone()))).ok()??;
        extension.downcast().ok()
    }

    /// Completes an active request. It fails if there is none, or if that ends the request and its extension fails.
    pub fn complete(self, status: Status, result: Result) -> Result {
        let ended = self.with(|lane| {
            let entry = lane.entries.find(self).filter(|entry| entry.phase == Phase::Active);
            let entry = entry.ok_or_else(|| error!(Request, "request is {:#x}, which is not active", self.0.0))?;
            let ended = if entry.held { None } else { entry.extension.take() };
            lane.complete(self, status, result);
            Ok(ended)
        })?;
        wake_threads();
        ended.map_or(Ok(()), |extension| extension.free())
    }

    /// The outcome, unless the request is still active. With `finish`, a complete request ends or becomes inactive.
    #[inline]
    pub fn outcome(self, finish: bool) -> Result<Option<Outcome>> {
        if self == Self::COMPLETE && lanes::is_open() {
            return Ok(Some(Outcome { released: finish, ..Outcome::EMPTY }));
        }
        match self.with(|lane| lane.plain_outcome(self, finish))? {
            Some(outcome) => Ok(Some(outcome)),
            None if self.is_complete() => self.extended_outcome(finish).map(Some),
            None => Ok(None),
        }
    }

    /// The outcome of a request that is not active, whatever it carries.
    #[inline(never)]
    fn extended_outcome(self, finish: bool) -> Result<Outcome> {
        if let Some(outcome) = self.with(|lane| lane.persistent_outcome(self, finish))? {
            return Ok(outcome);
        }
        let (mut status, mut error, owner, extension, phase, persistent) = self.with(|lane| {
            let entry = lane.entries.held(self)?;
            let (owner, extension) = (entry.owner.clone(), entry.extension.clone());
            Ok((entry.status, entry.error.clone(), owner, extension, entry.phase, entry.persistent))
        })?;
        if phase == Phase::Inactive {
            return Ok(Outcome::EMPTY);
        }
        let released = finish && !persistent;
        if let Some(extension) = extension {
            let queried = extension.query(&mut status);
            let freed = if released { extension.free() } else { Ok(()) };
            error = error.or(queried.and(freed).err());
        }
        if finish {
            self.lane().with(|lane| lane.finish(self));
        }
        Ok(Outcome { status, failure: error.map(|error| Box::new(Failure { error, owner })), released })
    }

    /// Ends one of the library's own requests, which is complete.
    #[inline]
    pub fn finish(self) -> (Status, Result) {
        if self == Self::COMPLETE {
            return (Status::EMPTY, Ok(()));
        }
        let outcome = self.outcome(true).ok().flatten().expect("the request is ours, and complete");
        (outcome.status, outcome.failure.map_or(Ok(()), |failure| Err(failure.error)))
    }

    /// Waits for one of the library's own requests, and ends it.
    #[inline]
    pub fn wait(self) -> (Status, Result) {
        while wait_for(|| Awaited::Request(self), || self.is_complete()).is_err() {
            self.abort_if_interrupted();
        }
        self.finish()
    }

    /// `MPI_Start`
    pub fn start(self) -> Result {
        let extension = self.with(|lane| {
            let entry = lane.entries.held(self)?;
            match (&entry.extension, entry.persistent, entry.phase) {
                (Some(extension), true, Phase::Inactive) => {
                    let extension = extension.clone();
                    lane.entries.set_phase(self.index(), Phase::Active);
                    Ok(extension)
                }
                (_, true, _) => Err(error!(Request, "request is {:#x}, which is already active", self.0.0)),
                _ => Err(error!(Request, "request is {:#x}, which is not persistent", self.0.0)),
            }
        })?;
        extension.start(self).inspect_err(|_| self.lane().with(|lane| lane.finish(self))).map(|()| leave_running())
    }

    /// `MPI_Cancel`
    pub fn cancel(self) -> Result {
        let extension = self.with(|lane| {
            let entry = lane.entries.held(self)?;
            if entry.phase == Phase::Inactive {
                return Err(error!(
                    Request,
                    "request is {:#x}, which is persistent and has not been started", self.0.0
                ));
            }
            let extension = entry.extension.clone();
            lane.cancel(self);
            Ok(extension)
        })?;
        wake_threads();
        extension.map_or(Ok(()), |extension| extension.cancel(self))
    }

    /// Cancels a send whose request has been let go of, if it `is_under_way`, and says whether that worked. For a
    /// receiver on another node that takes its answer.
    pub fn cancel_abandoned(self, is_under_way: impl FnOnce() -> bool) -> Result<bool> {
        let is_held = self.lane().with(|lane| {
            let is_under_way = is_under_way();
            if is_under_way {
                lane.entries[self.index()].held = true;
                lane.cancel(self);
            }
            is_under_way
        });
        if !is_held {
            return Ok(false);
        }
        let stage = || self.lane().with(|lane| lane.entries[self.index()].stage);
        let waited =
            wait_for(|| Awaited::Request(self), || !matches!(stage(), Stage::Offered(offered) if offered.is_recalled));
        let is_cancelled = self.is_complete() && self.lane().with(|lane| lane.entries[self.index()].status.cancelled);
        waited.and(self.free()).map(|()| is_cancelled)
    }

    /// `MPI_Request_free`: an active operation goes on, and its request ends when it does.
    pub fn free(self) -> Result {
        self.with(|lane| lane.abandon(self))?.map_or(Ok(()), |extension| extension.free())
    }

    /// Whose error handler is responsible for the request.
    pub fn owner(self) -> Owner {
        self.with(|lane| Ok(lane.entries.held(self)?.owner.clone())).unwrap_or_default()
    }
}

impl Lane {
    /// See [`Request::new`].
    pub fn create_request(&mut self, owner: Owner, extension: Option<Arc<dyn Extension>>) -> Result<Request> {
        let request = self.entries.create(owner)?;
        self.entries[request.index()].extension = extension;
        Ok(request)
    }

    /// Completes an active request from inside the lane, as a [`Service`](super::Service) may.
    pub fn complete(&mut self, request: Request, status: Status, result: Result) {
        self.entries[request.index()].error = result.err();
        self.entries.complete_with(request.index(), status);
    }

    /// How many requests have completed so far.
    #[inline]
    pub fn completions(&self) -> u64 {
        self.entries.completions
    }

    /// Whether the request exists, is held and is active.
    #[inline(always)]
    pub fn is_active(&self, request: Request) -> bool {
        self.entries.is_active(request)
    }

    #[inline(always)]
    pub fn phase(&mut self, request: Request) -> Result<Phase> {
        Ok(self.entries.held(request)?.phase)
    }

    /// Like [`Request::outcome`], but gives `None` too if the request has failed or has an extension.
    #[inline(always)]
    pub fn plain_outcome(&mut self, request: Request, finish: bool) -> Result<Option<Outcome>> {
        let entry = self.entries.held(request)?;
        if entry.phase != Phase::Complete || entry.error.is_some() || entry.extension.is_some() {
            return Ok(None);
        }
        let status = entry.status;
        if finish && !request.is_constant() {
            self.entries.vacate(request.index());
        }
        Ok(Some(Outcome { status, failure: None, released: finish }))
    }

    /// The same for a persistent request that needs no query. Counting references to what it carries would take locked
    /// instructions, which wait for the send's stores to reach the other core.
    #[inline]
    fn persistent_outcome(&mut self, request: Request, finish: bool) -> Result<Option<Outcome>> {
        let entry = self.entries.held(request)?;
        let is_plain = entry.persistent && entry.phase == Phase::Complete && entry.error.is_none();
        if !is_plain || entry.extension.as_ref().is_some_and(|extension| extension.needs_query()) {
            return Ok(None);
        }
        if finish {
            entry.phase = Phase::Inactive;
        }
        Ok(Some(Outcome { status: entry.status, failure: None, released: false }))
    }

    fn finish(&mut self, request: Request) {
        match self.entries.find(request) {
            Some(entry) if entry.persistent => {
                entry.error = None;
                self.entries.set_phase(request.index(), Phase::Inactive);
            }
            Some(_) if !request.is_constant() => self.entries.vacate(request.index()),
            _ => {}
        }
    }

    /// Lets go of a request, and returns its extension if that ends it.
    pub(super) fn abandon(&mut self, request: Request) -> Result<Option<Arc<dyn Extension>>> {
        let entry = self.entries.held(request)?;
        if entry.phase == Phase::Active {
            entry.held = false;
        } else if !request.is_constant() {
            let extension = entry.extension.take();
            self.entries.vacate(request.index());
            return Ok(extension);
        }
        Ok(None)
    }

    /// Whether a send goes on whose request has been let go of, to a peer that `counts`.
    pub fn has_abandoned_sends(&self, counts: impl Fn(Peer) -> bool) -> bool {
        self.entries.iter().filter(|entry| !entry.held).any(|entry| match entry.stage {
            Stage::Eager(eager) => counts(eager.peer),
            Stage::Offered(offered) => counts(offered.peer),
            Stage::Streaming(stream) => counts(stream.peer),
            Stage::None | Stage::Posted(_) | Stage::Fetching(_) | Stage::Accessing(_) | Stage::Kept(_) => false,
        })
    }

    /// Cancels the send or receive of a request that has not ended, if that is still possible.
    fn cancel(&mut self, request: Request) {
        let index = request.index();
        let cancelled = match self.entries[index].stage {
            Stage::Posted(posting) => {
                self.matching.unpost(posting);
                true
            }
            Stage::Kept(message) => self.withdraw_message(message),
            Stage::Eager(eager) => eager.is_untouched() && self.unqueue(eager.peer, index),
            Stage::Offered(offered) => self.cancel_offer(index, offered),
            Stage::None | Stage::Streaming(_) | Stage::Fetching(_) | Stage::Accessing(_) => false,
        };
        if cancelled {
            self.entries.complete_with(index, Status::CANCELLED);
        }
    }
}
