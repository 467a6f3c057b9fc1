//! Partitioned communication (MPI 4.1 §4).
//!
//! All of it travels in [`Space::Partitioned`]. `MPI_Psend_init` sends a greeting under the user's tag, and
//! `MPI_Precv_init` posts a receive for one, so the two match in the order of those calls. The greeting names a
//! *channel*: a negative tag that carries this pair's traffic alone. Whenever some neighboring partitions are ready,
//! the sender puts a note on the channel that says which, and their data behind it. So `MPI_Pready` waits for nothing,
//! and the receiver may cut the buffer differently.

use std::collections::{BTreeSet, VecDeque};
use std::mem;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use super::packed::Packed;
use super::transfer::start_with_nobody;
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::datatype::{Buffer, HeldBuffer};
use crate::error;
use crate::object::{Comm, Route, Space};
use crate::progress::{self, Extension, Mode, Owner, Pattern, Phase, Request, Source, Status, TaskState};
use crate::runtime::deaths;
use crate::sys::heap;
use crate::sys::sync::Mutex;

/// How many channels are used before the first comes round again. It keeps them clear of the wildcard tag.
const CHANNELS: u32 = i32::MAX as u32 - 1;

/// The tag of one sender's traffic. No two senders of a process have the same.
struct Channel(i32);

/// How many channels have been tried, and the tags of those that are open.
static OPEN: Mutex<(u32, BTreeSet<i32>)> = Mutex::new((0, BTreeSet::new()));

impl Channel {
    fn open() -> Self {
        let (tried, open) = &mut *OPEN.lock();
        loop {
            let tag = i32::MIN + 1 + *tried as i32;
            *tried = (*tried + 1) % CHANNELS;
            if open.insert(tag) {
                return Self(tag);
            }
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        OPEN.lock().1.remove(&self.0);
    }
}

/// A few numbers as a message. The request that moves them owns them, so it can be abandoned.
#[derive(Default)]
struct Note([AtomicUsize; 3]);

impl Extension for Note {}

impl Note {
    fn buffer(&self) -> Buffer<'_> {
        // SAFETY: the numbers may be written through a shared reference, and are read only after their transfer.
        unsafe { Buffer::bytes_at(self.0.as_ptr().cast_mut().cast(), size_of_val(&self.0)) }
    }

    fn send(route: Route, tag: i32, numbers: [usize; 3]) -> Result {
        let note = Arc::new(Self(numbers.map(AtomicUsize::new)));
        let request = Request::new_in(route.lane(), Owner::Nobody, Some(note.clone()))?;
        progress::send_and_abandon(request, route, tag, note.buffer())
    }
}

/// A note whose receive is posted.
struct Expected(Request, Arc<Note>);

impl Expected {
    fn post(comm: &Ref<Comm>, pattern: Pattern) -> Result<Self> {
        let note = Arc::new(Note::default());
        let request = Request::new(Owner::Comm(comm.clone()), Some(note.clone()))?;
        progress::receive_in(request, pattern, note.buffer());
        Ok(Self(request, note))
    }

    /// Empties the place if its note has come.
    fn take(place: &mut Option<Self>) -> Result<Option<[usize; 3]>> {
        let Some(Self(request, note)) = place.take_if(|expected| expected.0.is_complete()) else { return Ok(None) };
        request.finish().1.and(Ok(Some(note.0.each_ref().map(|number| number.load(Relaxed)))))
    }
}

/// A value for each partition.
fn table<T: Clone>(partitions: usize, value: T) -> Result<Vec<T>> {
    let mut table = Vec::new();
    heap::fallibly(|| table.try_reserve_exact(partitions))
        .map_err(|_| error!(NoMem, "no memory to track {partitions} partitions"))?;
    table.resize(partitions, value);
    Ok(table)
}

fn check_partition(partition: i32, partitions: usize) -> Result<usize> {
    let checked = usize::try_from(partition).ok().filter(|&partition| partition < partitions);
    checked
        .ok_or_else(|| error!(Arg, "there is no partition {partition}: the request has {partitions}, numbered from 0"))
}

fn refuse_cancel() -> Result {
    Err(error!(Request, "request is partitioned, and so cannot be cancelled"))
}

fn complete(request: Request, status: Status, outcome: Result) -> TaskState {
    request.complete(status, outcome).expect("a round ends once");
    TaskState::Done
}

struct Sender {
    buffer: HeldBuffer,
    /// Of elements, in each partition.
    count: usize,
    route: Option<Route>,
    channel: Channel,
    /// Held while sending, so that no other thread gets between a note and its data.
    round: Mutex<SendRound>,
}

struct SendRound {
    is_ready: Vec<bool>,
    /// How many are not. It is zero between rounds.
    unready: usize,
    sends: Vec<Request>,
}

/// `MPI_Psend_init`. The buffer is that of all partitions.
pub fn send_init(
    buffer: Buffer,
    partitions: usize,
    dest: Option<usize>,
    tag: i32,
    comm: &Ref<Comm>,
) -> Result<Request> {
    let channel = Channel::open();
    let round = Mutex::new(SendRound { is_ready: table(partitions, false)?, unready: 0, sends: Vec::new() });
    let route = dest.map(|dest| comm.team.route(Space::Partitioned, dest));
    route.map_or(Ok(()), |route| Note::send(route, tag, [channel.0 as usize, partitions, buffer.bytes()]))?;
    let count = buffer.count().checked_div(partitions).unwrap_or(0);
    let sender = Sender { buffer: buffer.hold(), count, route, channel, round };
    Request::persistent(Owner::Comm(comm.clone()), Arc::new(sender))
}

impl Extension for Sender {
    fn start(&self, request: Request) -> Result {
        let mut round = self.round.lock();
        round.is_ready.fill(false);
        round.unready = round.is_ready.len();
        if round.unready == 0 { request.complete(Status::EMPTY, Ok(())) } else { Ok(()) }
    }

    fn cancel(&self, _: Request) -> Result {
        refuse_cancel()
    }
}

impl SendRound {
    /// Marks all of the partitions as ready, or none.
    fn mark(&mut self, partitions: impl Iterator<Item = i32> + Clone) -> Result {
        for (marked, partition) in partitions.clone().enumerate() {
            let index = check_partition(partition, self.is_ready.len());
            let was_ready = index.map(|index| mem::replace(&mut self.is_ready[index], true));
            if !matches!(was_ready, Ok(false)) {
                partitions.take(marked).for_each(|partition| self.is_ready[partition as usize] = false);
                return was_ready.and(Err(error!(Arg, "partition {partition} is marked ready twice")));
            }
        }
        Ok(())
    }
}

/// `MPI_Pready`, `MPI_Pready_range` and `MPI_Pready_list`
pub fn ready(request: Request, partitions: impl Iterator<Item = i32> + Clone) -> Result {
    let phase = request.phase()?;
    let sender = request.extension::<Sender>().ok_or_else(|| error!(Request, "request is not a partitioned send"))?;
    if phase == Phase::Inactive {
        return Err(error!(Request, "request is a partitioned send that has not been started"));
    }
    let mut round = sender.round.lock();
    round.mark(partitions.clone())?;
    let (mut partitions, was_unready) = (partitions.map(|partition| partition as usize).peekable(), round.unready);
    while let Some(first) = partitions.next() {
        let mut run = 1;
        while partitions.next_if_eq(&(first + run)).is_some() {
            run += 1;
        }
        if let Some(route) = sender.route {
            // SAFETY: `mark` has checked that these partitions exist.
            let data = unsafe { sender.buffer.get().slice((first * sender.count) as isize, run * sender.count) };
            Note::send(route, sender.channel.0, [first, run, 0])?;
            let send = progress::send(route, sender.channel.0, data, Mode::Standard)?;
            round.sends.extend((send != Request::COMPLETE).then_some(send));
        }
        round.unready -= run;
    }
    if was_unready > 0 && round.unready == 0 {
        let (mut sends, mut outcome) = (mem::take(&mut round.sends), Ok(()));
        if let (true, Owner::Comm(comm)) = (deaths::is_troubled(), request.owner()) {
            // Short messages leave without a look at their communicator.
            outcome = comm.team.check_unrevoked();
        }
        drop(round);
        progress::spawn(move || {
            while let Some(send) = sends.pop_if(|send| send.is_complete()) {
                outcome = outcome.clone().and(send.finish().1);
            }
            sends
                .last()
                .map_or_else(|| complete(request, Status::EMPTY, outcome.clone()), |&send| TaskState::after(send))
        });
    }
    progress::leave_running();
    Ok(())
}

struct Receiver {
    this: Weak<Self>,
    buffer: HeldBuffer,
    source: Option<usize>,
    tag: i32,
    comm: Ref<Comm>,
    state: Mutex<Reception>,
}

struct Reception {
    /// The greeting until the sender is known, and afterwards the next note of the round.
    expected: Option<Expected>,
    sender: Option<Greeting>,
    /// How many of the sender's partitions notes have named in this round.
    announced: usize,
    /// The data that is under way, oldest first.
    pieces: VecDeque<Piece>,
    /// By partition of ours: the bytes that have yet to arrive. An empty partition counts as one byte, which arrives
    /// with its note if both sides cut alike, and otherwise with the whole.
    missing: Vec<usize>,
    outcome: Result,
}

#[derive(Clone, Copy)]
struct Greeting {
    channel: Pattern,
    partitions: usize,
    bytes: usize,
}

struct Piece {
    request: Request,
    /// Within the packed stream of our buffer.
    range: Range<usize>,
    /// Where it goes first, if it begins or ends within one of our elements.
    staging: Option<Packed>,
}

/// `MPI_Precv_init`. The buffer is that of all partitions, and no source is `MPI_PROC_NULL`.
pub fn recv_init(
    buffer: Buffer,
    partitions: usize,
    source: Option<usize>,
    tag: i32,
    comm: &Ref<Comm>,
) -> Result<Request> {
    let missing = table(partitions, 0)?;
    let greeting = source.map(|_| Pattern::new(&comm.team, Space::Partitioned, source, Some(tag)));
    let expected = greeting.map(|greeting| Expected::post(comm, greeting)).transpose()?;
    let state = Reception { expected, sender: None, announced: 0, pieces: VecDeque::new(), missing, outcome: Ok(()) };
    let (buffer, state) = (buffer.hold(), Mutex::new(state));
    let receiver =
        Arc::new_cyclic(|this| Receiver { this: this.clone(), buffer, source, tag, comm: comm.clone(), state });
    Request::persistent(Owner::Comm(comm.clone()), receiver)
}

impl Extension for Receiver {
    fn start(&self, request: Request) -> Result {
        let Some(source) = self.source else { return start_with_nobody(request, Status::FROM_NULL) };
        let mut state = self.state.lock();
        let each = self.partition_bytes(&state);
        state.missing.fill(each.max(1));
        state.announced = 0;
        drop(state);
        let this = self.this.upgrade().expect("the request holds its extension");
        progress::spawn(move || this.take_turn(request, source));
        Ok(())
    }

    fn cancel(&self, _: Request) -> Result {
        refuse_cancel()
    }

    /// A greeting that has not come yet must still be consumed, or the next receiver would take it.
    fn free(&self) -> Result {
        let expected = self.state.lock().expected.take();
        expected.map_or(Ok(()), |Expected(request, _)| request.free())
    }
}

impl Receiver {
    fn partition_bytes(&self, state: &Reception) -> usize {
        self.buffer.get().bytes().checked_div(state.missing.len()).unwrap_or(0)
    }

    fn take_turn(&self, request: Request, source: usize) -> TaskState {
        let mut state = self.state.lock();
        let posted = self.post_pieces(&mut state);
        self.finish_pieces(&mut state);
        let is_announced = state.sender.is_some_and(|sender| sender.partitions == state.announced);
        if !(state.pieces.is_empty() && (is_announced || posted.is_err())) {
            let note = state.expected.as_ref().map(|expected| expected.0);
            return TaskState::Blocked(
                note.into_iter().chain(state.pieces.front().map(|piece| piece.request)).collect(),
            );
        }
        let (sent, room) = (state.sender.map_or(0, |sender| sender.bytes), self.buffer.get().bytes());
        let mut outcome = posted.and(mem::replace(&mut state.outcome, Ok(())));
        if sent > room {
            outcome = Err(error!(Truncate, "rank {source} sent {sent} bytes, but all partitions together hold {room}"));
        }
        drop(state);
        let status =
            Status { source: Source::Rank(source), tag: Some(self.tag), bytes: sent.min(room), ..Status::EMPTY };
        complete(request, status, outcome)
    }

    /// Reads the notes that have come, and posts a receive for the data of each.
    fn post_pieces(&self, state: &mut Reception) -> Result {
        if state.sender.is_none() {
            state.sender = Expected::take(&mut state.expected)?.map(|[channel, partitions, bytes]| {
                let channel = Pattern::new(&self.comm.team, Space::Partitioned, self.source, Some(channel as i32));
                Greeting { channel, partitions, bytes }
            });
        }
        while let Some(sender) = state.sender.filter(|sender| state.announced < sender.partitions) {
            if state.expected.is_none() {
                state.expected = Some(Expected::post(&self.comm, sender.channel)?);
            }
            let Some([first, run, _]) = Expected::take(&mut state.expected)? else { break };
            let [start, end] = [first, first + run].map(|partition| partition * (sender.bytes / sender.partitions));
            state.pieces.push_back(self.post_piece(sender.channel, start..end)?);
            state.announced += run;
            if sender.bytes == 0 && sender.partitions == state.missing.len() {
                state.missing[first..first + run].fill(0);
            }
        }
        Ok(())
    }

    fn post_piece(&self, channel: Pattern, sent: Range<usize>) -> Result<Piece> {
        let whole = self.buffer.get();
        let (range, size) = (sent.start.min(whole.bytes())..sent.end.min(whole.bytes()), whole.datatype().size());
        let mut staging = None;
        // SAFETY: the range lies within the user's buffer.
        let target = match unsafe { whole.byte_range(range.clone()) } {
            _ if range.is_empty() => Buffer::empty(),
            Some(bytes) => bytes,
            None if range.start % size + range.end % size == 0 => {
                // SAFETY: as above.
                unsafe { whole.slice((range.start / size) as isize, range.len() / size) }
            }
            None => staging.insert(Packed::room(range.len())?).buffer(),
        };
        let request = progress::receive(channel, target, Owner::default)?;
        Ok(Piece { request, range, staging })
    }

    /// Credits the pieces that have arrived to our partitions.
    fn finish_pieces(&self, state: &mut Reception) {
        let each = self.partition_bytes(state);
        while let Some(Piece { request, range, staging }) =
            state.pieces.pop_front_if(|piece| piece.request.is_complete())
        {
            let outcome = request.finish().1;
            let is_lost = outcome.as_ref().is_err_and(|error| error.is_fault());
            state.outcome = state.outcome.clone().and(outcome);
            if is_lost {
                continue;
            }
            if let Some(staging) = staging {
                // SAFETY: the staging area holds that range of the user's receive buffer.
                let unpacked = unsafe { self.buffer.get().try_unpack(range.start, staging.start(), range.len()) };
                state.outcome = state.outcome.clone().and(unpacked);
            }
            let mut at = range.start;
            while at < range.end {
                let len = (each - at % each).min(range.end - at);
                state.missing[at / each] -= len;
                at += len;
            }
        }
    }
}

/// `MPI_Parrived`. No request is `MPI_REQUEST_NULL`.
pub fn arrived(request: Option<Request>, partition: i32) -> Result<bool> {
    let Some(request) = request else { return Ok(true) };
    request.phase()?;
    let receiver =
        request.extension::<Receiver>().ok_or_else(|| error!(Request, "request is not a partitioned receive"))?;
    let partition = check_partition(partition, receiver.state.lock().missing.len())?;
    let is_here = || request.is_complete() || receiver.state.lock().missing[partition] == 0;
    let has_ended = is_here() || (progress::poll_once() && is_here());
    if has_ended && deaths::is_troubled() && request.has_met_fault() && receiver.state.lock().missing[partition] > 0 {
        let failure = request.outcome(false)?.and_then(|outcome| outcome.failure);
        failure.map_or(Ok(()), |failure| Err(failure.error.on(failure.owner)))?;
    }
    Ok(has_ended)
}
