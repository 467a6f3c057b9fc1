//! The wait and test calls: how the outcomes of requests reach handles, statuses and error handlers.
//!
//! All results are stored before an operation's failure is raised. Where there is a `finish` argument, false gives the
//! `MPI_Request_get_status` form.

use std::ffi::c_int;

use skein_engine::base::error::{Class, Error, Result};
use skein_engine::error;
use skein_engine::progress::{Failure, Outcome, Request};
use skein_engine::pt2pt::complete::{self, Found, Requests};

use crate::args::request::{self, RequestArray, decode};
use crate::args::{Out, OutArray, OutStatus};
use crate::codes;
use crate::flavor::*;

#[cold]
#[expect(clippy::boxed_local, reason = "the box keeps the caller's path short")]
fn raise(failure: Box<Failure>) -> Error {
    failure.error.on(failure.owner)
}

/// Stores the status of one request, and gives its failure.
#[inline(always)]
pub fn report(outcome: Outcome, status: OutStatus) -> Result {
    status.set(outcome.status);
    outcome.failure.map_or(Ok(()), |failure| Err(raise(failure)))
}

#[inline(always)]
pub fn wait(place: Out<MPI_Request>, status: OutStatus) -> Result {
    let Some(request) = decode(place.get()) else {
        status.set_empty();
        return Ok(());
    };
    let outcome = complete::wait(request)?;
    if outcome.released {
        place.set(MPI_Request::null());
    }
    report(outcome, status)
}

#[inline(always)]
pub fn test(place: Out<MPI_Request>, flag: Out<c_int>, status: OutStatus) -> Result {
    look(place.get(), Some(place), flag, status)
}

pub fn get_status(request: MPI_Request, flag: Out<c_int>, status: OutStatus) -> Result {
    look(request, None, flag, status)
}

/// Ends a complete request only if the `place` of its handle is given.
#[inline(always)]
fn look(request: MPI_Request, place: Option<Out<MPI_Request>>, flag: Out<c_int>, status: OutStatus) -> Result {
    if decode(request).is_some_and(complete::would_miss) {
        return flag.put(false);
    }
    look_closely(request, place, flag, status)
}

#[inline(never)]
fn look_closely(request: MPI_Request, place: Option<Out<MPI_Request>>, flag: Out<c_int>, status: OutStatus) -> Result {
    let Some(request) = decode(request) else {
        status.set_empty();
        return flag.put(true);
    };
    let Some(outcome) = complete::test(request, place.is_some()).inspect_err(|_| flag.set(0))? else {
        return flag.put(false);
    };
    if let Some(place) = place.filter(|_| outcome.released) {
        place.set(MPI_Request::null());
    }
    flag.put(true).and(report(outcome, status))
}

pub fn free(place: Out<MPI_Request>) -> Result {
    let request = request::held(place)?;
    request.phase()?;
    // The request is gone even if its free function fails.
    place.set(MPI_Request::null());
    request.free()
}

pub fn start_all(requests: RequestArray) -> Result {
    (0..requests.count).try_for_each(|index| {
        let request = request::request("an element of array_of_requests", requests.get(index))?;
        request.start().map_err(|error| error.on(request.owner()))
    })
}

/// A call on an array of requests.
pub struct Batch {
    requests: RequestArray,
    /// Has a place for each outcome that can be recorded.
    statuses: OutStatus,
    indices: Option<OutArray<c_int>>,
    /// Whether failures are told in the statuses, as they are unless the call completes a single request.
    in_status: bool,
    recorded: usize,
    last_index: usize,
    /// The first failure, and the index of its request.
    failure: Option<(usize, Box<Failure>)>,
}

impl Requests for Batch {
    #[inline(always)]
    fn count(&self) -> usize {
        self.requests.count
    }

    #[inline(always)]
    fn get(&self, index: usize) -> Option<Request> {
        decode(self.requests.get(index))
    }

    #[inline(always)]
    fn record(&mut self, index: usize, outcome: Outcome) {
        let status = self.status(self.recorded);
        status.set(outcome.status);
        if outcome.released {
            self.requests.clear(index);
        } else if self.get(index).is_none() {
            status.set_error(MPI_SUCCESS);
        }
        if let Some(indices) = self.indices {
            indices.put_at(self.recorded, index).expect("there is an index for each request");
        }
        if outcome.failure.is_some() || self.failure.is_some() {
            self.record_error(index, outcome.failure);
        }
        (self.recorded, self.last_index) = (self.recorded + 1, index);
    }
}

impl Batch {
    #[inline(always)]
    pub fn new(requests: RequestArray, statuses: OutStatus) -> Self {
        Self { requests, statuses, indices: None, in_status: true, recorded: 0, last_index: 0, failure: None }
    }

    #[inline(always)]
    fn status(&self, place: usize) -> OutStatus {
        // SAFETY: the engine records each request once at most, and only one for a call with a single status.
        unsafe { self.statuses.at(place) }
    }

    /// Once one operation has failed, every status tells how its own went.
    #[cold]
    fn record_error(&mut self, index: usize, failure: Option<Box<Failure>>) {
        if self.in_status {
            let first_untold = if self.failure.is_none() { 0 } else { self.recorded };
            (first_untold..=self.recorded).for_each(|place| self.status(place).set_error(MPI_SUCCESS));
            if let Some(failure) = &failure {
                self.status(self.recorded).set_error(codes::issue(&format!("request {index}"), &failure.error));
            }
        }
        // A request that is only left pending is not the one to blame.
        let (earlier, this) = (self.failure.take(), failure.map(|failure| (index, failure)));
        let is_cause = earlier.as_ref().is_some_and(|(_, failure)| failure.error.class() != Class::Pending);
        self.failure = if is_cause { earlier } else { this.or(earlier) };
    }

    #[inline(always)]
    fn verdict(self) -> Result {
        #[cold]
        fn in_status(index: usize, failure: &Failure) -> Error {
            error!(InStatus, "request {index} failed: {}", failure.error).on(failure.owner.clone())
        }
        match self.failure {
            None => Ok(()),
            Some((index, failure)) if self.in_status => Err(in_status(index, &failure)),
            Some((_, failure)) => Err(raise(failure)),
        }
    }

    #[inline(always)]
    /// Programs built on MPICH read the error fields after this call even when it succeeds.
    pub fn wait_all(mut self) -> Result {
        complete::wait_all(&mut self)?;
        if self.failure.is_none() {
            (0..self.recorded).for_each(|index| self.status(index).set_error(MPI_SUCCESS));
        }
        self.verdict()
    }

    pub fn test_all(mut self, flag: Out<c_int>, finish: bool) -> Result {
        flag.put(complete::test_all(&mut self, finish)?)?;
        self.verdict()
    }

    pub fn wait_any(mut self, index: Out<c_int>) -> Result {
        self.in_status = false;
        let found = complete::wait_some(&mut self, 1)?;
        self.tell_any(found, index)
    }

    pub fn test_any(mut self, index: Out<c_int>, flag: Out<c_int>, finish: bool) -> Result {
        self.in_status = false;
        let found = complete::test_some(&mut self, 1, finish)?;
        flag.put(found != Found::Complete(0))?;
        self.tell_any(found, index)
    }

    fn tell_any(self, found: Found, index: Out<c_int>) -> Result {
        if found == Found::NoneActive {
            self.statuses.set_empty();
        }
        index.put((self.recorded > 0).then_some(self.last_index))?;
        self.verdict()
    }

    pub fn wait_some(mut self, count: Out<c_int>, indices: OutArray<c_int>) -> Result {
        self.indices = Some(indices);
        let found = complete::wait_some(&mut self, usize::MAX)?;
        self.tell_some(found, count)
    }

    pub fn test_some(mut self, count: Out<c_int>, indices: OutArray<c_int>, finish: bool) -> Result {
        self.indices = Some(indices);
        let found = complete::test_some(&mut self, usize::MAX, finish)?;
        self.tell_some(found, count)
    }

    fn tell_some(self, found: Found, count: Out<c_int>) -> Result {
        count.put((found != Found::NoneActive).then_some(self.recorded))?;
        self.verdict()
    }
}
