//! Receiving and probing: looking among the unexpected messages, and otherwise posting.

use std::mem;

use super::incoming::{Message, Origin, Target};
use super::precedence::Glimpse;
use crate::base::error::Result;
use crate::datatype::Buffer;
use crate::object::Space;
use crate::progress::lane::Lane;
use crate::progress::lanes::LaneId;
use crate::progress::matching::Pattern;
use crate::progress::request::Request;
use crate::progress::request::entry::{Owner, Stage};
use crate::progress::request::status::Status;
use crate::runtime;
use crate::sys::copy;
use crate::transport::endpoint::Queue;
use crate::transport::packet::Kind;

/// How long a blocking receive watches its source's ring alone, about 2 µs, before it turns to all other work.
const DIRECT_SPINS: u32 = 2000;

/// A message that a matched probe has taken out of the queues.
pub struct Probed(LaneId, u32);

/// Starts a receive. The team of the pattern must outlive it, which an [`Owner::Comm`] sees to.
#[inline(always)]
pub fn receive(pattern: Pattern, buffer: Buffer, owner: impl FnOnce() -> Owner) -> Result<Request> {
    pattern.lane().with(
        #[inline(always)]
        |lane| {
            let (index, entry) = lane.entries.occupy()?;
            let request = Request(entry.id);
            // A vacant entry has neither, so forgetting the old values only saves looking at them.
            mem::forget((mem::replace(&mut entry.owner, owner()), entry.buffer.replace(buffer.hold())));
            lane.receive(index, pattern);
            Ok(request)
        },
    )
}

/// Starts a receive that completes an existing, active request.
pub fn receive_in(request: Request, pattern: Pattern, buffer: Buffer) {
    pattern.lane().with(|lane| {
        lane.entries[request.index()].buffer = Some(buffer.hold());
        lane.receive(request.index(), pattern);
    });
}

/// A blocking receive. The status is good even if the message was truncated.
#[inline(always)]
pub fn receive_and_wait(pattern: Pattern, buffer: Buffer, owner: impl FnOnce() -> Owner) -> (Status, Result) {
    #[inline(never)]
    fn slowly(pattern: Pattern, buffer: Buffer, owner: impl FnOnce() -> Owner) -> (Status, Result) {
        /// It may spin in the lane, which no other thread should want meanwhile.
        #[inline(never)]
        fn directly(id: LaneId, pattern: &Pattern, buffer: Buffer) -> Option<Status> {
            (!id.is_shared()).then(|| id.with(|lane| lane.receive_directly(pattern, buffer)))?
        }
        let id = pattern.lane();
        if let Some(status) = id.with(|lane| lane.receive_unexpected(&pattern, buffer)) {
            return (status.rebuilt(), Ok(()));
        }
        if id != LaneId::FIRST
            && let Some(status) = directly(id, &pattern, buffer)
        {
            return (status, Ok(()));
        }
        receive(pattern, buffer, owner).map_or_else(|error| (Status::EMPTY, Err(error)), Request::wait)
    }
    match pattern.lane().with_bias(
        #[inline(always)]
        |lane| lane.receive_directly(&pattern, buffer),
    ) {
        Some(status) => (status, Ok(())),
        None => {
            let (status, outcome) = slowly(pattern.rebuilt(), buffer.rebuilt(), owner);
            (status.rebuilt(), outcome)
        }
    }
}

/// The status of the message that a receive would get now. It makes no progress.
#[inline(always)]
pub fn probe(pattern: Pattern) -> Option<Status> {
    pattern.lane().with(
        #[inline(always)]
        |lane| lane.find_message(&pattern, false).map(|key| lane.status_of(key)),
    )
}

/// Like [`probe`], but nothing else can receive or cancel the message afterwards.
pub fn take_probed(pattern: Pattern) -> Option<(Probed, Status)> {
    pattern.lane().with(|lane| lane.take_probed(&pattern))
}

/// The same for the start of a wait. It takes in what has arrived, if that is quickly done.
#[inline]
pub fn take_probed_at_hand(pattern: Pattern) -> Option<(Probed, Status)> {
    pattern.lane().with(|lane| {
        if lane.matching.unexpected() == 0 && !lane.poll_at_hand() {
            return None;
        }
        lane.take_probed(&pattern)
    })
}

/// [`probe`] for a caller that does not wait, and so may be between two tests of a barrier.
pub fn glance(pattern: &Pattern) -> Glimpse<Status> {
    pattern.lane().with(|lane| lane.glance(pattern, false).map(|key| lane.status_of(key)))
}

/// A short cut: what [`glance`] finds, if a poll would change nothing and no barrier withholds anything.
#[inline(always)]
pub fn glance_at_rest(pattern: Pattern) -> Option<Option<Status>> {
    pattern.lane().with_bias(
        #[inline(always)]
        |lane| {
            if !lane.is_at_rest() || lane.precedence.note_probe() {
                return None;
            }
            Some(lane.find_message(&pattern, false).map(|key| lane.status_of(key)))
        },
    )
}

/// [`glance`] for [`take_probed`].
pub fn glance_and_take(pattern: &Pattern) -> Glimpse<(Probed, Status)> {
    pattern.lane().with(|lane| {
        lane.glance(pattern, true).map(|key| {
            lane.unfile_message(key);
            (Probed(lane.id, key), lane.status_of(key))
        })
    })
}

/// Starts to receive a message from [`take_probed`].
pub fn receive_probed(Probed(lane, key): Probed, buffer: Buffer, owner: Owner) -> Result<Request> {
    lane.with(|lane| {
        let request = lane.entries.create(owner)?;
        lane.entries[request.index()].buffer = Some(buffer.hold());
        lane.deliver(request.index(), key);
        Ok(request)
    })
}

/// Receives a message from [`take_probed`] with no request, or else gives it back.
#[inline]
pub fn receive_probed_at_once(probed: Probed, buffer: Buffer) -> std::result::Result<Status, Probed> {
    probed.0.with(|lane| lane.receive_whole(probed.1, buffer)).ok_or(probed)
}

impl Lane {
    #[inline(always)]
    fn take_probed(&mut self, pattern: &Pattern) -> Option<(Probed, Status)> {
        let key = self.find_message(pattern, true)?;
        self.unfile_message(key);
        Some((Probed(self.id, key), self.status_of(key)))
    }

    /// Takes a short message straight from its ring, with no request, if nothing else is going on.
    #[inline(always)]
    fn receive_directly(&mut self, pattern: &Pattern, buffer: Buffer) -> Option<Status> {
        let ((into, room), queue) = (buffer.host_span()?, self.endpoint.ring_from(pattern.source?.1)?);
        let is_busy = !self.matching.is_clear(pattern) || self.has_chores() || !self.tasks.is_empty();
        self.direct_receives = self.direct_receives.wrapping_add(1);
        // Now and then the long way is taken, or a steady stream from one peer would starve all others.
        if is_busy || self.direct_receives == 0 || Space::Founding.contains(pattern.context) {
            return None;
        }
        let packet = self.endpoint.spin_on(queue, if runtime::is_crowded() { 1 } else { DIRECT_SPINS })?;
        if !pattern.takes(packet.envelope) {
            return None;
        }
        if packet.kind != Kind::Small || packet.len > room {
            return self.receive_chunk_directly(queue, buffer.rebuilt()).map(Status::rebuilt);
        }
        // SAFETY: the buffer has room for the packet's data.
        unsafe { copy::small(packet.data, into, packet.len) };
        self.endpoint.consume(queue, Kind::Small);
        Some(Status::of(packet.envelope, packet.len))
    }

    /// Takes the next packet of a ring if it is the only chunk of its message, and fits the buffer.
    #[inline(never)]
    fn receive_chunk_directly(&mut self, queue: Queue, buffer: Buffer) -> Option<Status> {
        let (peer, packet) = self.endpoint.peek(queue).filter(|(_, packet)| packet.kind == Kind::First)?;
        let chunk = self.endpoint.open_chunk(queue, peer, packet);
        if chunk.len != chunk.word as usize || chunk.len > buffer.bytes() {
            return None;
        }
        // SAFETY: the buffer has room for the chunk.
        unsafe { buffer.unpack(0, chunk.data, chunk.len) };
        self.endpoint.consume(queue, Kind::First);
        Some(Status::of(chunk.envelope, chunk.len))
    }

    #[inline(always)]
    fn receive_unexpected(&mut self, pattern: &Pattern, buffer: Buffer) -> Option<Status> {
        let key = self.matching.find_message(pattern)?;
        self.receive_whole(key, buffer)
    }

    /// Takes an unexpected message that is all here and fits a contiguous buffer, with no request.
    #[inline(always)]
    fn receive_whole(&mut self, key: u32, buffer: Buffer) -> Option<Status> {
        let Message { origin: Origin::Eager, envelope, len, ref data, .. } = self.messages[key as usize] else {
            return None;
        };
        if data.len() < len || len > buffer.bytes() || buffer.host_bytes().is_none() {
            return None;
        }
        // SAFETY: the buffer has room for the data.
        unsafe { buffer.unpack(0, data.as_ptr(), len) };
        // An eager origin owns nothing, and forgetting it saves moving the message out to drop it.
        mem::forget(self.remove_message(key).origin);
        Some(Status::of(envelope, len))
    }

    /// Matches or posts a receive whose entry has its buffer.
    #[inline(always)]
    pub(in crate::progress) fn receive(&mut self, index: u32, pattern: Pattern) {
        if self.matching.may_post_at_once()
            && let Some(posting) = self.matching.post(&pattern, index)
        {
            self.entries[index].stage = Stage::Posted(posting);
        } else {
            self.receive_slowly(index, pattern);
        }
    }

    #[inline(never)]
    fn receive_slowly(&mut self, index: u32, pattern: Pattern) {
        if runtime::deaths::is_troubled()
            && let Err(error) = self.check_unrevoked(pattern.context)
        {
            return self.fail(index, error);
        }
        if let Some(key) = self.find_message(&pattern, true) {
            return self.deliver(index, key);
        }
        if runtime::deaths::is_troubled()
            && let Err(error) = self.check_pattern(&pattern)
        {
            return self.fail(index, error);
        }
        if !self.matching.knows(pattern.context) {
            self.adopt_context(pattern.context);
        }
        self.entries[index].stage = Stage::Posted(self.matching.post(&pattern, index).expect("the context is known"));
        if runtime::deaths::is_troubled() && pattern.source.is_none() {
            self.note_if_interrupted(Request(self.entries[index].id));
        }
    }

    /// The oldest message that the pattern takes, passing over cancelled ones. With `take`, its sender can no
    /// longer cancel it.
    #[inline(always)]
    fn find_message(&mut self, pattern: &Pattern, take: bool) -> Option<u32> {
        loop {
            let key = self.matching.find_message(pattern)?;
            if self.confirm_message(key, take) {
                return Some(key);
            }
        }
    }

    /// Like [`Lane::find_message`], but it passes over what a barrier withholds.
    #[inline(always)]
    fn glance(&mut self, pattern: &Pattern, take: bool) -> Glimpse<u32> {
        if !self.precedence.note_probe() {
            return self.find_message(pattern, take).map_or(Glimpse::Nothing, Glimpse::Found);
        }
        loop {
            match self.message_in_turn(pattern) {
                Glimpse::Found(key) if !self.confirm_message(key, take) => {}
                glimpse => return glimpse,
            }
        }
    }

    /// Drops the message if its sender has cancelled it.
    #[inline(never)]
    fn confirm_message(&mut self, key: u32, take: bool) -> bool {
        let message = &self.messages[key as usize];
        let is_cancelled = matches!(&message.origin, Origin::Offered(offer) if !offer.stands(message.peer, take));
        if is_cancelled {
            self.drop_message(key);
        }
        !is_cancelled
    }

    fn status_of(&self, key: u32) -> Status {
        let message = &self.messages[key as usize];
        Status::of(message.envelope, message.len)
    }

    /// Gives an unexpected message to a receive.
    pub(super) fn deliver(&mut self, index: u32, key: u32) {
        let message = self.remove_message(key);
        self.entries[index].accept(message.envelope, message.len);
        self.fill(index, 0, message.data.as_ptr(), message.data.len());
        match message.origin {
            Origin::Eager if message.data.len() < message.len => {
                self.assemblies[message.peer.index()].target = Target::Receive(index);
            }
            Origin::Eager => self.entries.complete(index),
            Origin::Offered(offer) => self.accept_offer(index, message.peer, &offer, message.data.len()),
            Origin::Lost(error) => self.fail(index, error),
            Origin::Kept(send) => {
                self.check_match(index, message.peer, send);
                if self.copies_outside(message.len) {
                    return self.copy_outside(send, index);
                }
                // SAFETY: it is a receive's buffer.
                let copied = unsafe { self.entries[index].buffer().try_copy_from(self.entries[send].buffer()) };
                self.entries[index].note(copied);
                self.entries.complete(index);
                self.entries.complete_with(send, Status::EMPTY);
                // The sender may be another thread.
                self.signals.doorbell.ring();
            }
        }
    }
}
