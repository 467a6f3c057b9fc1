//! What one origin has asked of one target on the message path, and how much of it is known to be done.
//!
//! Commands collect in a batch until it is long or somebody waits. A batch is answered only if it fetches or the origin
//! asks, and the target takes batches in order, so one answer vouches for all that went before.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use crate::base::error::{Error, Result};
use crate::datatype::HeldBuffer;
use crate::error;
use crate::progress::{Lane, Request, Status};
use crate::rma::operation::{Operation, PIECE, Scratch};
use crate::rma::wire::batch::{self, Command, Verdict};
use crate::rma::wire::courier::{Courier, tag};
use crate::rma::wire::order::{self, Writer};

/// A batch leaves once it and its answer come to this many bytes.
const FULL: usize = 8 << 10;

/// An origin waits while this many bytes are not known to be done, which bounds what both sides buffer.
const MOST_IN_FLIGHT: usize = 512 << 10;

/// What a batch counts for besides its data, so that short ones fill at most half of a ring.
const BATCH_CHARGE: usize = 4 << 10;

/// The same bound for the puts and gets that go as ordinary messages or by the NIC.
const MOST_TRANSFERS: usize = 64;

/// How far operations are to be completed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// The origin's buffers are free, and hold what was fetched.
    Origin,
    Target,
}

/// Batches are numbered from 1.
#[derive(Default)]
pub struct Channel {
    held: Scratch,
    /// Where the answer to the held batch goes.
    sinks: Vec<Sink>,
    /// The bytes of that answer.
    wanted: usize,
    sent: u64,
    /// The last batch that a flush must hear of.
    worked: u64,
    fetched: u64,
    asked: u64,
    answered: u64,
    awaited: VecDeque<Answer>,
    in_flight: usize,
    /// The part of `in_flight` that no awaited answer will clear.
    unasked: usize,
    transfers: VecDeque<Transfer>,
    transfers_ended: u64,
    /// Transfers are numbered from 1 too. These are the last that uses the origin's buffer, and the last of the NIC's.
    last_unbuffered: u64,
    last_on_nic: u64,
    /// The last batch that asks for a lock which the program does not wait for.
    locked_late: u64,
    /// In an epoch of `MPI_Win_start`.
    is_started: bool,
    /// For the next call that completes operations.
    failure: Option<Error>,
}

/// The program's request for an operation.
#[derive(Clone, Copy)]
pub struct Waiter {
    pub request: Request,
    pub rank: usize,
    /// That of the target buffer.
    pub address: usize,
}

impl Waiter {
    fn complete(self, lane: &mut Lane, outcome: Result) {
        lane.complete(self.request, Status::EMPTY, outcome);
    }

    #[cold]
    fn refusal(self) -> Error {
        let Self { rank, address, .. } = self;
        error!(
            RmaRange,
            "target_disp is {address:#x}, so the call would have accessed memory that rank {rank} has not attached to \
             the window"
        )
    }
}

/// A range of a buffer's stream. The last piece of an operation has its waiter, as it shares the fate of earlier ones.
struct Sink(HeldBuffer, Range<usize>, Option<Waiter>);

/// The ordinary send or receive of a long put or get, or the request of one that the NIC does.
struct Transfer {
    /// Absent once it has ended.
    message: Option<Request>,
    /// Whether it is a receive.
    fetches: bool,
    waiter: Option<Waiter>,
}

struct Answer {
    batch: u64,
    sinks: Vec<Sink>,
    charge: usize,
}

/// What a channel must have reached for a wait to end.
#[derive(Clone, Copy)]
pub struct Goal {
    answered: u64,
    transfers_ended: u64,
}

impl Channel {
    pub fn sent(&self) -> u64 {
        self.sent
    }

    pub fn answered(&self) -> u64 {
        self.answered
    }

    pub fn awaits_answer(&self) -> bool {
        !self.awaited.is_empty()
    }

    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.held.len() + self.wanted >= FULL
    }

    /// Whether a flush would find nothing to do.
    pub fn is_settled(&self) -> bool {
        !self.is_holding() && self.answered >= self.worked && self.transfers.is_empty() && self.failure.is_none()
    }

    pub fn has_room(&mut self, lane: &mut Lane) -> bool {
        if self.transfers.len() >= MOST_TRANSFERS {
            self.end_transfers(lane);
        }
        self.in_flight < MOST_IN_FLIGHT && self.transfers.len() < MOST_TRANSFERS
    }

    /// `fences` is how many the origin has entered.
    pub fn push(&mut self, fences: u64, command: Command, write: impl FnOnce(&mut Scratch)) {
        if self.held.is_empty() {
            batch::begin(&mut self.held, fences);
        }
        batch::push(&mut self.held, command, write);
        if matches!(command, Command::Order | Command::Receive | Command::LockShared | Command::LockExclusive) {
            self.worked = self.sent + 1;
        }
        match command {
            Command::LockLate => self.locked_late = self.sent + 1,
            Command::Complete => self.is_started = false,
            _ => {}
        }
    }

    pub fn note_start(&mut self) {
        self.is_started = true;
    }

    /// Whether an operation of `len` bytes is to go by the NIC. That must not overtake a lock. And a short one is
    /// better off in the message of `MPI_Win_complete`, which then waits for nothing.
    pub fn favors_nic(&self, len: usize) -> bool {
        self.answered >= self.locked_late && (len > PIECE || !self.is_started)
    }

    pub fn push_order(
        &mut self,
        fences: u64,
        operation: &Operation,
        writer: &Writer,
        piece: Range<usize>,
        waiter: Option<Waiter>,
    ) {
        self.push(fences, Command::Order, |held| {
            // The writer would grow it to fit exactly, again and again.
            held.reserve(order::HEAD + operation.given_for(&piece).len().min(FULL));
            writer.write(&piece, held);
        });
        if let Some(fetched) = operation.fetched {
            (self.fetched, self.wanted) = (self.sent + 1, self.wanted + piece.len());
            let waiter = waiter.filter(|_| piece.end == operation.len);
            self.sinks.push(Sink(fetched.hold(), piece, waiter));
        }
    }

    pub fn add_transfer(&mut self, message: Request, fetches: bool, waiter: Option<Waiter>) {
        self.transfers.push_back(Transfer { message: Some(message), fetches, waiter });
        self.last_unbuffered = self.transfers_begun();
    }

    /// Adds an operation of the NIC's.
    pub fn add_access(&mut self, access: Request, is_buffered: bool, waiter: Option<Waiter>) {
        self.transfers.push_back(Transfer { message: Some(access), fetches: false, waiter });
        self.last_on_nic = self.transfers_begun();
        if !is_buffered {
            self.last_unbuffered = self.last_on_nic;
        }
    }

    fn transfers_begun(&self) -> u64 {
        self.transfers_ended + self.transfers.len() as u64
    }

    /// Whether the NIC is done with all operations.
    pub fn is_off_nic(&mut self, lane: &mut Lane) -> bool {
        self.end_transfers(lane);
        self.transfers_ended >= self.last_on_nic
    }

    pub fn has_transfers(&self) -> bool {
        !self.transfers.is_empty()
    }

    /// Sends the held batch, or else an empty one.
    pub fn send(&mut self, lane: &mut Lane, courier: Courier, fences: u64, asks: bool) {
        if self.held.is_empty() {
            batch::begin(&mut self.held, fences);
        }
        let charge = BATCH_CHARGE + self.held.len() + mem::take(&mut self.wanted);
        (self.sent, self.in_flight, self.unasked) = (self.sent + 1, self.in_flight + charge, self.unasked + charge);
        let asks = asks || !self.sinks.is_empty() || self.unasked >= MOST_IN_FLIGHT / 4;
        if asks {
            let (sinks, charge) = (mem::take(&mut self.sinks), mem::take(&mut self.unasked));
            self.awaited.push_back(Answer { batch: self.sent, sinks, charge });
            self.asked = self.sent;
        }
        courier.dispatch(lane, if asks { tag::QUESTION } else { tag::BATCH }, &mem::take(&mut self.held));
    }

    /// Sends what it takes to complete the operations so far.
    pub fn aim(&mut self, lane: &mut Lane, courier: Courier, fences: u64, depth: Depth) -> Goal {
        let asks = depth == Depth::Target && self.worked > self.asked;
        if asks || self.is_holding() {
            self.send(lane, courier, fences, asks);
        }
        match depth {
            Depth::Target => Goal { answered: self.worked, transfers_ended: self.transfers_begun() },
            Depth::Origin => Goal { answered: self.fetched, transfers_ended: self.last_unbuffered },
        }
    }

    /// Makes the next flush wait for every batch, also for those that only end an epoch.
    pub fn doubt_all(&mut self) {
        self.worked = self.worked.max(self.sent);
    }

    /// The outcome, once the goal is reached.
    pub fn outcome(&mut self, lane: &mut Lane, goal: Goal) -> Option<Result> {
        self.end_transfers(lane);
        (self.answered >= goal.answered && self.transfers_ended >= goal.transfers_ended)
            .then(|| self.failure.take().map_or(Ok(()), Err))
    }

    /// Says whether any has ended.
    pub fn end_transfers(&mut self, lane: &mut Lane) -> bool {
        let mut has_moved = false;
        for transfer in &mut self.transfers {
            let Some((bytes, outcome)) = transfer.message.and_then(|message| lane.end_transfer(message)) else {
                continue;
            };
            (transfer.message, has_moved) = (None, true);
            let outcome = order::forgive_lengths(outcome);
            if let Err(error) = &outcome {
                self.failure.get_or_insert_with(|| error.clone());
            }
            if let Some(waiter) = transfer.waiter {
                // The target answers a get that it refuses with an empty message.
                let is_refused = transfer.fetches && bytes == 0 && outcome.is_ok();
                waiter.complete(lane, if is_refused { Err(waiter.refusal()) } else { outcome });
            }
        }
        while self.transfers.pop_front_if(|transfer| transfer.message.is_none()).is_some() {
            self.transfers_ended += 1;
        }
        has_moved
    }

    pub fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
    }

    /// Ends every operation with a fault. Its transfers still have to end, and no answer may be taken in any more.
    #[cold]
    pub fn give_up(&mut self, lane: &mut Lane, fault: &Error) {
        let sinks = self.awaited.drain(..).flat_map(|answer| answer.sinks).chain(self.sinks.drain(..));
        sinks.filter_map(|sink| sink.2).for_each(|waiter| waiter.complete(lane, Err(fault.clone())));
        self.transfers.iter().filter_map(|transfer| transfer.message).for_each(|message| lane.abort(message, fault));
        self.held.clear();
    }

    /// Takes in the next answer.
    pub fn accept(&mut self, lane: &mut Lane, mut data: &[u8]) {
        let answer = self.awaited.pop_front().expect("each question is answered once");
        for Sink(buffer, range, waiter) in answer.sinks {
            let is_done = data.split_off_first() == Some(&(Verdict::Done as u8));
            let mut unpacked = Ok(());
            if is_done {
                let piece = data.split_off(..range.len()).expect("the data follows its verdict");
                // SAFETY: the range lies within the buffer, which the user has given up until now.
                unpacked = unsafe { buffer.get().try_unpack(range.start, piece.as_ptr(), piece.len()) };
                unpacked.clone().unwrap_or_else(|error| self.fail(error));
            }
            if let Some(waiter) = waiter {
                waiter.complete(lane, if is_done { unpacked } else { Err(waiter.refusal()) });
            }
        }
        (self.answered, self.in_flight) = (answer.batch, self.in_flight - answer.charge);
    }
}
