//! The wait and test calls (MPI 4.1 §3.7.3 to §3.7.6), for requests of every kind.
//!
//! A call fails as a whole for a handle that names no request, and then it has changed nothing. If its wait fails, the
//! requests that it has not recorded stay with the user. The failure of an operation is part of its [`Outcome`]. Where
//! there is a `finish` argument, false gives the `MPI_Request_get_status` form, which leaves the requests as they are.

use crate::base::error::Result;
use crate::progress::{self, Awaited, Lane, LaneId, Outcome, Phase, Request};
use crate::runtime;

/// The user's array of requests, and where their outcomes go. The methods may be called inside the lane.
pub trait Requests {
    fn count(&self) -> usize;

    /// `None` is `MPI_REQUEST_NULL`.
    fn get(&self, index: usize) -> Option<Request>;

    /// Takes the outcome of one request. The calls come in order of index.
    fn record(&mut self, index: usize, outcome: Outcome);
}

/// The lane of an array's requests. While a process has one lane, any request tells.
#[inline(always)]
fn lane_of(_: &impl Requests) -> LaneId {
    Request::COMPLETE.lane()
}

/// What a call on any or some of the requests found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// All are null or inactive, which is `MPI_UNDEFINED`.
    NoneActive,
    /// This many outcomes were recorded.
    Complete(usize),
}

/// `MPI_Wait`
#[inline]
pub fn wait(request: Request) -> Result<Outcome> {
    #[inline(never)]
    fn slowly(request: Request) -> Result<Outcome> {
        progress::wait_for(|| Awaited::Request(request), || request.is_complete())?;
        request.outcome(true)?.ok_or_else(|| request.invalid())
    }
    if request == Request::COMPLETE { Ok(Outcome { released: true, ..Outcome::EMPTY }) } else { slowly(request) }
}

/// `MPI_Test`
#[inline(always)]
pub fn test(request: Request, finish: bool) -> Result<Option<Outcome>> {
    #[inline(never)]
    fn slowly(request: Request, finish: bool) -> Result<Option<Outcome>> {
        if !request.is_complete() && !progress::poll_once() && !request.is_complete() {
            return Ok(None);
        }
        request.outcome(finish)
    }
    if request.is_surely_pending() && !runtime::is_crowded() { Ok(None) } else { slowly(request, finish) }
}

/// `MPI_Waitall`
pub fn wait_all(requests: &mut impl Requests) -> Result {
    survey(requests)?;
    let mut next = 0;
    while next < requests.count() {
        if progress::is_open() {
            next = lane_of(requests).with(|lane| record_plain_run(lane, requests, next))?;
        }
        if next < requests.count() {
            let outcome = requests.get(next).map_or(Ok(Outcome::EMPTY), wait)?;
            requests.record(next, outcome);
            next += 1;
        }
    }
    Ok(())
}

/// Finishes requests from `first` on for as long as they are complete and need nothing special.
#[inline]
fn record_plain_run(lane: &mut Lane, requests: &mut impl Requests, first: usize) -> Result<usize> {
    for index in first..requests.count() {
        let Some(request) = requests.get(index) else { return Ok(index) };
        let Some(outcome) = lane.plain_outcome(request, true)? else { return Ok(index) };
        requests.record(index, outcome);
    }
    Ok(requests.count())
}

/// `MPI_Testall`. Says whether all were complete, and records nothing otherwise.
pub fn test_all(requests: &mut impl Requests, finish: bool) -> Result<bool> {
    if survey(requests)?.active && (!progress::poll_once() || survey(requests)?.active) {
        return Ok(false);
    }
    for index in 0..requests.count() {
        let outcome = requests.get(index).map_or(Ok(None), |request| request.outcome(finish))?;
        requests.record(index, outcome.unwrap_or(Outcome::EMPTY));
    }
    Ok(true)
}

/// `MPI_Waitany` if `most` is 1, otherwise `MPI_Waitsome`.
pub fn wait_some(requests: &mut impl Requests, most: usize) -> Result<Found> {
    let mut seen = survey(requests)?;
    if seen.is_pending() {
        let (mut completions, mut latest) = (None, Ok(seen));
        progress::wait_for(
            || Awaited::Something,
            || {
                // Looking through the requests takes long, so do it only when one may have changed.
                let now = Some(lane_of(requests).with(|lane| lane.completions()));
                if std::mem::replace(&mut completions, now) != now {
                    latest = survey(requests);
                }
                !latest.as_ref().is_ok_and(|seen| seen.is_pending())
            },
        )?;
        seen = latest?;
    }
    record_complete(requests, seen, most, true)
}

/// `MPI_Testany` if `most` is 1, otherwise `MPI_Testsome`.
pub fn test_some(requests: &mut impl Requests, most: usize, finish: bool) -> Result<Found> {
    let mut seen = survey(requests)?;
    if seen.active && (seen.is_pending() || most > 1) && progress::poll_once() {
        seen = survey(requests)?;
    }
    record_complete(requests, seen, most, finish)
}

fn record_complete(requests: &mut impl Requests, seen: Survey, most: usize, finish: bool) -> Result<Found> {
    let Some(first) = seen.first_complete else {
        return Ok(if seen.active { Found::Complete(0) } else { Found::NoneActive });
    };
    let mut recorded = 0;
    for index in first..requests.count() {
        if let Some(request) = requests.get(index)
            && request.phase()? == Phase::Complete
            && let Some(outcome) = request.outcome(finish)?
        {
            requests.record(index, outcome);
            recorded += 1;
            if recorded == most {
                break;
            }
        }
    }
    Ok(Found::Complete(recorded))
}

#[derive(Clone, Copy, Default)]
struct Survey {
    active: bool,
    first_complete: Option<usize>,
}

impl Survey {
    fn is_pending(self) -> bool {
        self.active && self.first_complete.is_none()
    }
}

/// Checks every handle, and notes how things stand.
#[inline]
fn survey(requests: &impl Requests) -> Result<Survey> {
    let count = requests.count();
    if !progress::is_open() {
        return (0..count).find_map(|index| requests.get(index)).map_or(Ok(Survey::default()), |it| Err(it.invalid()));
    }
    lane_of(requests).with(|lane| {
        let (mut seen, mut index) = (Survey::default(), 0);
        loop {
            // Most are active or null, and those take a loop of their own that stores nothing.
            while index < count && requests.get(index).is_none_or(|request| seen.active && lane.is_active(request)) {
                index += 1;
            }
            let Some(request) = (index < count).then(|| requests.get(index)).flatten() else { return Ok(seen) };
            match lane.phase(request)? {
                Phase::Active => seen.active = true,
                Phase::Complete => _ = seen.first_complete.get_or_insert(index),
                Phase::Inactive => {}
            }
            index += 1;
        }
    })
}
