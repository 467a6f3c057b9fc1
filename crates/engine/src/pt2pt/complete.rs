//! The wait and test calls (MPI 4.1 §3.7.3 to §3.7.6), for requests of every kind.
//!
//! A call fails as a whole for a handle that names no request, and then it has changed nothing. The failure of an
//! operation is part of its [`Outcome`]. Where there is a `finish` argument, false gives the `MPI_Request_get_status`
//! form, which leaves the requests as they are.
//!
//! A call on all requests gives up once one has met a fault, since the others may wait for the program to deal with that.

use crate::base::error::{Error, Result};
use crate::error;
use crate::progress::{self, Awaited, Failure, Lane, LaneId, Lanes, Outcome, Phase, Request};
use crate::runtime::{self, deaths};

/// The user's array of requests, and where their outcomes go. The methods may be called inside the lane.
pub trait Requests {
    fn count(&self) -> usize;

    /// `None` is `MPI_REQUEST_NULL`.
    fn get(&self, index: usize) -> Option<Request>;

    /// Takes the outcome of one request. The calls come in order of index.
    fn record(&mut self, index: usize, outcome: Outcome);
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
        let waited = progress::wait_for(|| Awaited::Request(request), || request.is_complete());
        waited.map_err(|error| error.on(request.owner()))?;
        request.outcome(true)?.ok_or_else(|| request.invalid())
    }
    if request == Request::COMPLETE { Ok(Outcome { released: true, ..Outcome::EMPTY }) } else { slowly(request) }
}

/// `MPI_Test`
pub fn test(request: Request, finish: bool) -> Result<Option<Outcome>> {
    let may_be_complete = request.is_complete() || progress::poll_once() || request.is_complete();
    let outcome = if may_be_complete { request.outcome(finish) } else { Ok(None) };
    if deaths::is_troubled() && matches!(outcome, Ok(None)) {
        request.check_uninterrupted().map_err(|error| error.on(request.owner()))?;
    }
    outcome
}

/// A short cut: true only if [`test`](fn@test) would do nothing, and find nothing.
#[inline(always)]
pub fn would_miss(request: Request) -> bool {
    request.is_surely_pending() && !runtime::is_crowded()
}

/// `MPI_Waitall`
pub fn wait_all(requests: &mut impl Requests) -> Result {
    survey(requests)?;
    let (mut next, mut setbacks) = (0, 0);
    while next < requests.count() {
        if progress::has_several_lanes() {
            next = record_run_of_one_lane(requests, next)?;
        } else if progress::is_open() {
            next = LaneId::FIRST.with(|lane| record_plain_run(lane, requests, next, |_| true))?;
        }
        if next < requests.count() {
            let Some(outcome) = wait_among(requests, next, &mut setbacks)? else {
                return record_as_they_are(requests, next, true);
            };
            requests.record(next, outcome);
            next += 1;
        }
    }
    Ok(())
}

/// Waits for the request at `index`, unless it or a later one meets a fault. They have been looked through for one after
/// so many `setbacks`.
#[inline(never)]
fn wait_among(requests: &impl Requests, index: usize, setbacks: &mut u64) -> Result<Option<Outcome>> {
    let Some(request) = requests.get(index) else { return Ok(Some(Outcome::EMPTY)) };
    let mut is_spoilt = false;
    let done = || {
        if progress::setbacks() != *setbacks {
            (*setbacks, is_spoilt) = (progress::setbacks(), has_met_fault(requests, index));
        }
        is_spoilt || request.is_complete()
    };
    if progress::wait_for(|| Awaited::Request(request), done).is_err() || is_spoilt {
        return Ok(None);
    }
    request.outcome(true)?.ok_or_else(|| request.invalid()).map(Some)
}

#[cold]
fn has_met_fault(requests: &impl Requests, first: usize) -> bool {
    (first..requests.count()).filter_map(|index| requests.get(index)).any(Request::has_met_fault)
}

/// The outcome of a request that stays active.
#[cold]
fn left_pending(request: Request, error: Error) -> Outcome {
    Outcome { failure: Some(Box::new(Failure { error, owner: request.owner() })), ..Outcome::EMPTY }
}

/// Records all requests from `first` on, the active ones as pending.
#[cold]
fn record_as_they_are(requests: &mut impl Requests, first: usize, finish: bool) -> Result {
    for index in first..requests.count() {
        let outcome = match requests.get(index) {
            None => Outcome::EMPTY,
            Some(request) => request.outcome(finish)?.unwrap_or_else(|| {
                let pending = request.check_uninterrupted().err();
                left_pending(request, pending.unwrap_or_else(|| error!(Pending, "another request has met a fault")))
            }),
        };
        requests.record(index, outcome);
    }
    Ok(())
}

/// The first request that a death has interrupted.
#[cold]
fn interrupted(requests: &impl Requests) -> Option<(usize, Outcome)> {
    (0..requests.count()).find_map(|index| {
        let request = requests.get(index)?;
        Some((index, left_pending(request, request.check_uninterrupted().err()?)))
    })
}

#[inline(never)]
fn record_run_of_one_lane(requests: &mut impl Requests, first: usize) -> Result<usize> {
    let Some(id) = requests.get(first).and_then(own_lane) else { return Ok(first) };
    id.with(|lane| record_plain_run(lane, requests, first, |request| is_in(id, request)))
}

/// The lane of a request, unless any will do.
fn own_lane(request: Request) -> Option<LaneId> {
    (request != Request::COMPLETE && request != Request::FROM_NULL).then(|| request.lane())
}

fn is_in(lane: LaneId, request: Request) -> bool {
    own_lane(request).is_none_or(|own| own == lane)
}

/// Finishes requests from `first` on for as long as they are in the lane, are complete and need nothing special.
#[inline]
fn record_plain_run(
    lane: &mut Lane,
    requests: &mut impl Requests,
    first: usize,
    is_here: impl Fn(Request) -> bool,
) -> Result<usize> {
    let mut has_polled = false;
    for index in first..requests.count() {
        let Some(request) = requests.get(index).filter(|&request| is_here(request)) else { return Ok(index) };
        if lane.is_active(request) && (std::mem::replace(&mut has_polled, true) || !lane.poll_at_hand()) {
            return Ok(index);
        }
        let Some(outcome) = lane.plain_outcome(request, true)? else { return Ok(index) };
        requests.record(index, outcome);
    }
    Ok(requests.count())
}

/// `MPI_Testall`. Says whether all were complete. Otherwise it records nothing, unless one has met a fault.
pub fn test_all(requests: &mut impl Requests, finish: bool) -> Result<bool> {
    if survey(requests)?.active && (!progress::poll_once() || survey(requests)?.active) {
        if progress::setbacks() > 0 && has_met_fault(requests, 0) {
            record_as_they_are(requests, 0, finish)?;
        }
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
        let (mut completions, mut latest, mut setbacks, mut interruption) = (None, Ok(seen), 0, None);
        progress::wait_for(
            || Awaited::Something,
            || {
                // Looking through the requests takes long, so do it only when one may have changed.
                let now = Some(seen.lanes.iter().map(|lane| lane.with(|lane| lane.completions())).sum::<u64>());
                if std::mem::replace(&mut completions, now) != now {
                    latest = survey(requests);
                }
                if progress::setbacks() != setbacks {
                    (setbacks, interruption) = (progress::setbacks(), interrupted(requests));
                }
                interruption.is_some() || !latest.as_ref().is_ok_and(|seen| seen.is_pending())
            },
        )?;
        seen = latest?;
        if let Some((index, outcome)) = interruption.filter(|_| seen.is_pending()) {
            requests.record(index, outcome);
            return Ok(Found::Complete(1));
        }
    }
    record_complete(requests, seen, most, true)
}

/// `MPI_Testany` if `most` is 1, otherwise `MPI_Testsome`.
pub fn test_some(requests: &mut impl Requests, most: usize, finish: bool) -> Result<Found> {
    let mut seen = survey(requests)?;
    if seen.active && (seen.is_pending() || most > 1) && progress::poll_once() {
        seen = survey(requests)?;
    }
    if progress::setbacks() > 0
        && seen.is_pending()
        && let Some((index, outcome)) = interrupted(requests)
    {
        requests.record(index, outcome);
        return Ok(Found::Complete(1));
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
    /// Those of the active requests, at least.
    lanes: Lanes,
}

impl Survey {
    #[inline(always)]
    fn note(&mut self, index: usize, phase: Phase) {
        match phase {
            Phase::Active => self.active = true,
            Phase::Complete => _ = self.first_complete.get_or_insert(index),
            Phase::Inactive => {}
        }
    }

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
    if progress::has_several_lanes() {
        return survey_lanes(requests);
    }
    LaneId::FIRST.with(|lane| {
        let (mut seen, mut index) = (Survey { lanes: Lanes::FIRST, ..Survey::default() }, 0);
        loop {
            // Most are active or null, and those take a loop of their own that stores nothing.
            while index < count && requests.get(index).is_none_or(|request| seen.active && lane.is_active(request)) {
                index += 1;
            }
            let Some(request) = (index < count).then(|| requests.get(index)).flatten() else { return Ok(seen) };
            seen.note(index, lane.phase(request)?);
            index += 1;
        }
    })
}

/// The same, with one visit for each run of requests that are in one lane.
#[inline(never)]
fn survey_lanes(requests: &impl Requests) -> Result<Survey> {
    let mut seen = Survey::default();
    let mut rest = (0..requests.count()).filter_map(|index| Some((index, requests.get(index)?))).peekable();
    while let Some(&(index, first)) = rest.peek() {
        let Some(id) = own_lane(first) else {
            seen.note(index, Phase::Complete);
            rest.next();
            continue;
        };
        seen.lanes = seen.lanes.with(id);
        id.with(|lane| {
            while let Some((index, request)) = rest.next_if(|&(_, request)| is_in(id, request)) {
                seen.note(index, lane.phase(request)?);
            }
            Result::Ok(())
        })?;
    }
    Ok(seen)
}
