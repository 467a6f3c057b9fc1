//! The message path: the origin sends orders, and the target carries each out and answers it.
//!
//! Answers come in the order of the orders, so counting them tells what is complete. Any thread of the target that is
//! inside MPI serves orders. If none answers promptly, the origin wakes the target's helper thread.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize, fence};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{mem, slice};

use super::operation::{self, Operation, Scratch, Site};
use super::order::{Order, Writer};
use super::remote::{Courier, tag};
use crate::base::error::Result;
use crate::datatype::HeldBuffer;
use crate::progress::{self, Lane, Owner, Request, Status, Step};
use crate::runtime;
use crate::transport::Doorbell;

/// An origin waits while this many bytes are unanswered, which bounds what both sides buffer.
const MOST_IN_FLIGHT: usize = 512 << 10;

/// What an order counts for besides its data, so that short ones fill at most half of a ring.
const ORDER_CHARGE: usize = 4 << 10;

/// A target that is inside MPI answers sooner than this, and waking its helper would cost more.
const GRACE: Duration = Duration::from_micros(10);

/// One origin's orders to one target.
pub struct Exchange {
    helper: &'static Doorbell,
    /// These three change only inside the lane.
    issued: AtomicU64,
    answered: AtomicU64,
    in_flight: AtomicUsize,
    /// Taken inside the lane.
    awaited: Mutex<Awaited>,
}

#[derive(Default)]
struct Awaited {
    answers: VecDeque<Answer>,
    /// Whether a task is watching for a silent target.
    is_watched: bool,
}

struct Answer {
    /// Where its data goes, and the offset in that stream.
    fetched: Option<(HeldBuffer, usize)>,
    charge: usize,
    requests: Vec<Request>,
}

impl Exchange {
    /// `helper` wakes the target's helper thread.
    pub fn new(helper: &'static Doorbell) -> Self {
        Self { helper, issued: 0.into(), answered: 0.into(), in_flight: 0.into(), awaited: Mutex::default() }
    }

    /// Sends the orders of an operation.
    pub fn start(self: &Arc<Self>, courier: Courier, operation: &Operation) -> Result {
        let (writer, mut order) = (Writer::new(operation), Scratch::new());
        for piece in writer.pieces() {
            order.clear();
            writer.write(&piece, &mut order);
            let fetched = operation.fetched.map(|fetched| (fetched.hold(), piece.start));
            let answer = Answer { fetched, charge: ORDER_CHARGE + piece.len(), requests: Vec::new() };
            progress::wait_until(|| self.in_flight.load(Relaxed) < MOST_IN_FLIGHT);
            let was_watched = progress::with(|lane| {
                courier.send(lane, tag::ORDER, &order)?;
                self.issued.fetch_add(1, Relaxed);
                self.in_flight.fetch_add(answer.charge, Relaxed);
                let mut awaited = self.awaited.lock().unwrap();
                awaited.answers.push_back(answer);
                Result::Ok(mem::replace(&mut awaited.is_watched, true))
            })?;
            if !was_watched {
                self.clone().watch();
            }
        }
        Ok(())
    }

    /// Keeps the target's helper awake for as long as answers are due and do not come.
    fn watch(self: Arc<Self>) {
        let (mut answered, mut since) = (self.answered.load(Relaxed), Instant::now());
        progress::spawn(move || {
            let now_answered = self.answered.load(Relaxed);
            if now_answered == self.issued.load(Relaxed) {
                let mut awaited = self.awaited.lock().unwrap();
                awaited.is_watched = !awaited.answers.is_empty();
                return if awaited.is_watched { Step::Progressed } else { Step::Done };
            }
            if mem::replace(&mut answered, now_answered) != now_answered {
                since = Instant::now();
            }
            if !runtime::is_crowded() && since.elapsed() < GRACE {
                return Step::Progressed;
            }
            // Pairs with the fence of arming: the helper sees the orders, or this sees that it sleeps.
            fence(SeqCst);
            self.helper.ring();
            Step::Idle
        });
    }

    /// Waits until the orders that have been sent are answered.
    pub fn flush(&self) {
        let issued = self.issued.load(Relaxed);
        // Acquire: pairs with the Release in `accept`.
        progress::wait_until(|| self.answered.load(Acquire) >= issued);
    }

    /// A request that completes with the answer to the last order.
    pub fn request(&self) -> Result<Request> {
        progress::with(|lane| {
            let mut awaited = self.awaited.lock().unwrap();
            let Some(last) = awaited.answers.back_mut() else { return Ok(Request::COMPLETE) };
            lane.create_request(Owner::Nobody, None).inspect(|&request| last.requests.push(request))
        })
    }

    /// The target's side: carries an order out and answers it.
    ///
    /// # Safety
    /// The order is meant for the window's memory `here`.
    pub unsafe fn answer(lane: &mut Lane, origin: Courier, here: Site, order: &[u8]) -> Result {
        let (order, mut scratch) = (Order::parse(order), Scratch::new());
        let fetched = operation::room(&mut scratch, order.fetched_len());
        // SAFETY: the caller's promise, and the order fills the room.
        unsafe {
            order.carry_out(here, fetched)?;
            origin.send(lane, tag::ANSWER, slice::from_raw_parts(fetched, order.fetched_len()))
        }
    }

    /// Takes in the next answer.
    pub fn accept(&self, lane: &mut Lane, data: &[u8]) {
        let answer = self.awaited.lock().unwrap().answers.pop_front().expect("each order is answered once");
        if let Some((buffer, offset)) = answer.fetched {
            // SAFETY: the data is that of the order's piece, and the user has given the buffer up until now.
            unsafe { buffer.get().unpack(offset, data.as_ptr(), data.len()) };
        }
        for request in answer.requests {
            lane.complete(request, Status::EMPTY, Ok(()));
        }
        self.in_flight.fetch_sub(answer.charge, Relaxed);
        self.answered.fetch_add(1, Release);
    }
}
