//! The target's side of the message path: it takes each origin's commands in order, inside the lane.
//!
//! Nothing waits here. An origin whose next command cannot be taken yet is *stalled*: its batches are kept, and tried
//! again by a task and by the helper thread. An off-node origin's lock is a ticket that the server draws for it from
//! the queue that on-node origins use, so all are served in order of arrival.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::nic::Entrance;
use crate::base::error::{Error, Result};
use crate::datatype::{Buffer, Footprint};
use crate::object::Team;
use crate::progress::background::{self, Resumable};
use crate::progress::{self, Awaited, Lane, Request};
use crate::rma::head_start::Gate;
use crate::rma::header::Header;
use crate::rma::header::lock::{LockType, Ticket};
use crate::rma::operation::{Scratch, Site};
use crate::rma::window::attached::{self, Found};
use crate::rma::wire::batch::{self, Command, Verdict};
use crate::rma::wire::courier::{Courier, Flow, tag};
use crate::rma::wire::order::{self, Order};
use crate::runtime;
use crate::sys::sync::Mutex;
use crate::transport::Neighbor;

/// How long a late lock keeps its place in the queue before it overtakes.
const PATIENCE: Duration = Duration::from_millis(20);

pub struct Server {
    pub team: Arc<Team>,
    pub own: &'static Neighbor,
    pub header: Header,
    /// The members on this node, in the order of their ranks.
    pub neighbors: Box<[(usize, &'static Neighbor)]>,
    /// Whether origins rely on the server to check that memory is attached.
    pub checks_ranges: bool,
    pub gate: Gate,
    pub entrance: Option<Entrance>,
    /// The lane is never entered while this is held.
    pub state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    stalled: BTreeMap<usize, Guest>,
    has_task: bool,
    /// The origins that hold a lock out of turn.
    overtakers: FxHashSet<usize>,
    /// The tickets that those have left in the queue.
    void: Vec<Ticket>,
    /// The operations of which a piece was refused and more are to come, by origin and number. Their memory may be
    /// attached by then.
    refused: FxHashSet<(usize, u32)>,
    fences: u64,
    batches_done: u64,
    /// Counts commands and transfers, to tell whether anything has moved.
    moves: u64,
    /// A member has died, and no command is taken any more. The transfers that have begun still end.
    has_given_up: bool,
}

/// What is unfinished of one origin's batches.
#[derive(Default)]
struct Guest {
    /// With their tags.
    batches: VecDeque<(i32, Box<[u8]>)>,
    /// In the first batch, unless that is untouched.
    position: Option<usize>,
    answer: Scratch,
    transfers: VecDeque<Request>,
    lock: Option<Queued>,
}

#[derive(Clone, Copy)]
enum Queued {
    InTurn(Ticket, Instant),
    Overtaking,
}

impl Guest {
    fn is_done(&self) -> bool {
        self.batches.is_empty() && self.transfers.is_empty()
    }
}

impl State {
    /// Whether a stalled origin waits for anything but a fence, which resumes it by itself.
    fn is_restless(&self, guest: &Guest) -> bool {
        !guest.transfers.is_empty() || guest.batches.front().is_some_and(|it| batch::fences(&it.1) <= self.fences)
    }

    fn needs_attention(&self) -> bool {
        !self.void.is_empty() || self.stalled.values().any(|guest| self.is_restless(guest))
    }
}

impl Server {
    pub fn neighbor(&self, rank: usize) -> &'static Neighbor {
        self.neighbors[self.neighbors.binary_search_by_key(&rank, |it| it.0).expect("the rank is on this node")].1
    }

    pub fn ring_node(&self) {
        self.neighbors.iter().for_each(|(_, member)| member.doorbell().ring());
    }

    /// Takes in a batch.
    ///
    /// # Safety
    /// Its origin made it for this process's part of the window.
    pub unsafe fn serve(self: &Arc<Self>, lane: &mut Lane, origin: usize, tag: i32, batch: &[u8]) {
        let state = &mut *self.state.lock();
        if state.has_given_up {
            return;
        }
        let mut guest = state.stalled.remove(&origin).unwrap_or_default();
        if !(guest.batches.is_empty() && self.take_batch(lane, state, origin, &mut guest, tag, batch)) {
            guest.batches.push_back((tag, batch.into()));
        }
        if !guest.is_done() {
            let needs_attention = state.is_restless(&guest);
            state.stalled.insert(origin, guest);
            if needs_attention {
                self.call_attention(lane, state);
            }
        }
    }

    fn call_attention(self: &Arc<Self>, lane: &mut Lane, state: &mut State) {
        self.header.set_stalled(true);
        background::attend(self.clone());
        if !mem::replace(&mut state.has_task, true) {
            let this = self.clone();
            lane.spawn(move || this.team.lane().with(|lane| this.attend(lane)));
        }
    }

    /// Drops the commands that have not been taken, and all that come later.
    #[cold]
    pub fn give_up(self: &Arc<Self>, lane: &mut Lane, fault: &Error) {
        let state = &mut *self.state.lock();
        (state.has_given_up, state.void) = (true, Vec::new());
        for guest in state.stalled.values_mut() {
            guest.batches.clear();
            guest.transfers.iter().for_each(|&transfer| lane.abort(transfer, fault));
        }
        if state.needs_attention() {
            self.call_attention(lane, state);
        }
    }

    /// One turn of the task.
    fn attend(&self, lane: &mut Lane) -> progress::TaskState {
        let moved = self.resume(lane);
        let mut state = self.state.lock();
        state.has_task = state.needs_attention();
        match (state.has_task, moved) {
            (false, _) => progress::TaskState::Done,
            (true, true) => progress::TaskState::Progressed,
            (true, false) => progress::TaskState::Idle,
        }
    }

    /// Says whether it got to the end.
    fn take_batch(
        &self,
        lane: &mut Lane,
        state: &mut State,
        origin: usize,
        guest: &mut Guest,
        tag: i32,
        batch: &[u8],
    ) -> bool {
        if batch::fences(batch) > state.fences || state.has_given_up {
            return false;
        }
        let courier = Courier { team: &self.team, rank: origin };
        while let Some((command, bytes, next)) = batch::command_at(batch, guest.position.unwrap_or(batch::FIRST_STEP)) {
            let is_taken = self.take_command(lane, state, courier, guest, command, bytes);
            if !is_taken.unwrap_or_else(|error| runtime::fatal(&error)) {
                return false;
            }
            (guest.position, state.moves) = (Some(next), state.moves + 1);
        }
        if tag == tag::QUESTION {
            if !self.end_transfers(lane, state, guest) {
                return false;
            }
            courier.dispatch(lane, tag::ANSWER, &mem::take(&mut guest.answer));
        }
        (guest.position, state.batches_done, state.moves) = (None, state.batches_done + 1, state.moves + 1);
        true
    }

    /// Says whether the command could be taken.
    fn take_command(
        &self,
        lane: &mut Lane,
        state: &mut State,
        origin: Courier,
        guest: &mut Guest,
        command: Command,
        bytes: &[u8],
    ) -> Result<bool> {
        let lock = self.header.lock();
        match command {
            Command::Order => self.carry_out(lane, state, origin, &Order::parse(bytes), &mut guest.answer)?,
            Command::Receive | Command::Send => {
                // SAFETY: promised to `serve`, and a buffer that is not attached is not used.
                let transfer = unsafe {
                    order::with_area(bytes, |area| {
                        let here = Site { header: self.header, process: None };
                        let area = if self.admit(lane, origin, area)? {
                            here.buffer(area, 0..area.bytes())?
                        } else {
                            Buffer::empty()
                        };
                        Ok(match command {
                            Command::Receive => origin.receive_data(lane, Flow::Put, area),
                            _ => origin.send_data(lane, Flow::Get, area),
                        })
                    })
                };
                guest.transfers.push_back(transfer?);
            }
            Command::Expose => {
                if let Some(key) = self.entrance.as_ref().and_then(Entrance::key) {
                    origin.dispatch(lane, tag::KEY, bytemuck::bytes_of(&key));
                }
            }
            Command::LockShared | Command::LockExclusive | Command::LockLate => {
                return Ok(self.try_lock(state, origin.rank, guest, command));
            }
            _ if !self.end_transfers(lane, state, guest) => return Ok(false),
            Command::UnlockShared if state.overtakers.remove(&origin.rank) => {
                lock.end_overtaking();
                self.ring_if(true);
            }
            Command::UnlockShared => self.ring_if(lock.release(LockType::Shared)),
            Command::UnlockExclusive => {
                lock.admit_overtakers();
                self.ring_if(lock.release(LockType::Exclusive));
            }
            Command::Complete => self.header.complete(),
        }
        Ok(true)
    }

    fn carry_out(
        &self,
        lane: &mut Lane,
        state: &mut State,
        origin: Courier,
        order: &Order,
        answer: &mut Scratch,
    ) -> Result {
        let (start, len) = (answer.len(), order.fetched_len());
        answer.reserve(1 + len);
        let here = Site { header: self.header, process: None };
        let operation = (origin.rank, order.operation());
        let was_refused = !state.refused.is_empty() && state.refused.remove(&operation);
        // SAFETY: promised to `serve`. An order that is carried out fills the room behind its verdict.
        unsafe {
            let fetched = answer.as_mut_ptr().add(start + 1);
            let is_done = !was_refused && order.carry_out_if(here, fetched, |area| self.admit(lane, origin, area))?;
            if !is_done && !order.is_last() {
                state.refused.insert(operation);
            }
            if len > 0 {
                answer.push(if is_done { Verdict::Done } else { Verdict::Refused } as u8);
                answer.set_len(start + 1 + if is_done { len } else { 0 });
            }
        }
        Ok(())
    }

    /// Whether the buffer lies in the window. If not, the origin is told.
    fn admit(&self, lane: &mut Lane, origin: Courier, buffer: Footprint) -> Result<bool> {
        if !self.checks_ranges {
            return Ok(true);
        }
        let span = buffer.datatype.span(buffer.count).expect("the origin has checked it");
        let [low, high] = [span.start, span.end].map(|offset| buffer.origin.wrapping_add_signed(offset));
        let Found::Gap(gap) = attached::find(self.own, self.header.listing(), buffer, low..high)? else {
            return Ok(true);
        };
        origin.dispatch(lane, tag::FAULT, &gap.to_ne_bytes());
        Ok(false)
    }

    /// Says whether all have ended well.
    fn end_transfers(&self, lane: &mut Lane, state: &mut State, guest: &mut Guest) -> bool {
        while let Some((_, result)) = guest.transfers.front().and_then(|&transfer| lane.end_transfer(transfer)) {
            match order::forgive_lengths(result) {
                // Its origin is dead or has given up, and no epoch may end well without that data.
                Err(error) if error.is_fault() => state.has_given_up = true,
                result => result.unwrap_or_else(|error| runtime::fatal(&error)),
            }
            guest.transfers.pop_front();
            state.moves += 1;
        }
        guest.transfers.is_empty() && !state.has_given_up
    }

    fn try_lock(&self, state: &mut State, origin: usize, guest: &mut Guest, command: Command) -> bool {
        if !self.gate.is_open() {
            return false;
        }
        let lock = self.header.lock();
        let lock_type = if command == Command::LockExclusive { LockType::Exclusive } else { LockType::Shared };
        let queued = guest.lock.get_or_insert_with(|| Queued::InTurn(lock.request(lock_type), Instant::now()));
        let is_held = match *queued {
            Queued::InTurn(ticket, _) if lock.is_granted(ticket) => {
                lock_type == LockType::Shared || lock.bar_overtakers()
            }
            Queued::InTurn(ticket, since) if command == Command::LockLate && since.elapsed() > PATIENCE => {
                *queued = Queued::Overtaking;
                state.void.push(ticket);
                state.overtakers.insert(origin);
                lock.begin_overtaking();
                lock.may_overtake()
            }
            Queued::InTurn(..) => false,
            Queued::Overtaking => lock.may_overtake(),
        };
        guest.lock.take_if(|_| is_held).is_some()
    }

    /// Wakes all who may be waiting for the lock, be they on-node or stalled here.
    fn ring_if(&self, is_awaited: bool) {
        if is_awaited {
            self.ring_node();
            self.header.ring_if_stalled(self.own);
        }
    }

    /// Waits until `batches` have been taken since the window was made, and then lets those of the next epoch in.
    /// Gives the number of this fence.
    pub fn pass_fence(self: &Arc<Self>, batches: u64) -> Result<u64> {
        progress::wait_for(
            || Awaited::team(&self.team),
            || {
                let state = self.state.lock();
                !state.has_given_up
                    && state.batches_done == batches
                    && state.stalled.values().all(|guest| guest.transfers.is_empty())
            },
        )?;
        let mut state = self.state.lock();
        state.fences += 1;
        let (fences, has_stalled) = (state.fences, !state.stalled.is_empty());
        drop(state);
        if has_stalled {
            self.team.lane().with(|lane| {
                self.resume(lane);
                let mut state = self.state.lock();
                if state.needs_attention() {
                    self.call_attention(lane, &mut state);
                }
            });
        }
        Ok(fences)
    }

    /// Waits until nothing is stalled, after which nothing touches the header. All origins have drained.
    pub fn close(&self) {
        progress::wait_out(|| !self.needs_attention());
        self.entrance.iter().for_each(Entrance::close);
    }
}

impl Resumable for Server {
    /// Tries the stalled origins again, and says whether anything moved.
    fn resume(&self, lane: &mut Lane) -> bool {
        let state = &mut *self.state.lock();
        if state.stalled.is_empty() && state.void.is_empty() {
            return false;
        }
        let (before, mut stalled) = (state.moves, mem::take(&mut state.stalled));
        stalled.retain(|&origin, guest| {
            self.end_transfers(lane, state, guest);
            while let Some((tag, batch)) = guest.batches.pop_front() {
                if !self.take_batch(lane, state, origin, guest, tag, &batch) {
                    guest.batches.push_front((tag, batch));
                    break;
                }
            }
            !guest.is_done()
        });
        state.stalled = stalled;
        for _ in state.void.extract_if(.., |ticket| self.header.lock().is_granted(*ticket)) {
            self.ring_if(self.header.lock().release(LockType::Shared));
            state.moves += 1;
        }
        self.header.set_stalled(state.needs_attention());
        state.moves != before
    }

    /// Whether the helper has reason to call [`Server::resume`].
    fn needs_attention(&self) -> bool {
        self.state.lock().needs_attention()
    }
}
