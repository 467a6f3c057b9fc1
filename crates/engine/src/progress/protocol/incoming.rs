//! Arrivals: each goes to its receive if that is posted, and otherwise waits as an unexpected message.
//!
//! A receiver always drains its queues, since refusing to would deadlock correct programs. It bounds its heap by
//! raising a flag instead, at which senders keep their data and send only envelopes.

use std::slice;
use std::sync::atomic::Ordering::Relaxed;

use bytemuck::Zeroable;
use smallvec::SmallVec;

use super::rendezvous::Offer;
use crate::base::error::{Error, Result};
use crate::datatype::Buffer;
use crate::object::{Space, context};
use crate::progress::lane::Lane;
use crate::progress::lanes;
use crate::progress::matching::Filing;
use crate::progress::request::Request;
use crate::progress::request::entry::Stage;
use crate::progress::request::status::Status;
use crate::progress::task::TaskState;
use crate::sys::copy;
use crate::transport::Peer;
use crate::transport::endpoint::Queue;
use crate::transport::packet::{Envelope, Kind, Packet};
use crate::transport::shm::control::MOST_SLOTS;

/// The most that is copied in one piece inside a lane that threads share.
const LONGEST_COPY: usize = 256 << 10;

/// A message that has no receive yet.
pub(in crate::progress) struct Message {
    pub envelope: Envelope,
    pub peer: Peer,
    /// Absent once a matched probe has taken it.
    pub filing: Option<Filing>,
    pub len: usize,
    /// What has arrived of its data.
    pub data: SmallVec<[u8; 16]>,
    pub origin: Origin,
}

pub(in crate::progress) enum Origin {
    Eager,
    Offered(Box<Offer>),
    /// The data is in the buffer of this process's own send request.
    Kept(u32),
    /// The data will never come, so its receive fails.
    Lost(Error),
}

/// An eager message of which more chunks are to come.
#[derive(Clone, Copy, Default, Zeroable)]
pub(in crate::progress) struct Assembly {
    pub target: Target,
    arrived: usize,
}

#[derive(Clone, Copy, Default, Zeroable)]
#[repr(u32)]
pub(in crate::progress) enum Target {
    /// There is no such message, or it is a stray.
    #[default]
    Nowhere,
    Receive(u32),
    Message(u32),
}

impl Message {
    /// What it counts for against the limit on unexpected data, with about as much again for its queue entries.
    fn charge(&self) -> u64 {
        (2 * size_of::<Self>() + if self.data.spilled() { self.data.capacity() } else { 0 }) as u64
    }

    /// Whether receiving it needs nothing more of its sender.
    pub fn is_whole(&self) -> bool {
        matches!(self.origin, Origin::Eager) && self.data.len() == self.len
    }

    /// # Safety
    /// `fill` writes `len` bytes.
    unsafe fn append(&mut self, len: usize, fill: impl FnOnce(*mut u8)) {
        let old = self.data.len();
        assert!(old + len <= self.data.capacity());
        // SAFETY: there is room, and `fill` fills it.
        unsafe {
            fill(self.data.as_mut_ptr().add(old));
            self.data.set_len(old + len);
        }
    }

    pub fn append_packet(&mut self, data: *const u8, len: usize) {
        // SAFETY: callers pass part of a packet that has not been consumed.
        unsafe { self.append(len, |into| copy::bulk(data, into, len)) }
    }
}

impl Lane {
    /// Takes in the packets that have arrived, and says whether there were any.
    pub(in crate::progress) fn drain(&mut self) -> bool {
        let mut moved = self.drain_queue(Queue::Inbox);
        for ring in 0..self.endpoint.rings() {
            moved |= self.drain_queue(Queue::Ring(ring));
        }
        moved | (self.endpoint.has_network() && self.drain_network())
    }

    #[inline(always)]
    pub(in crate::progress) fn drain_queue(&mut self, queue: Queue) -> bool {
        let completions = self.entries.completions;
        // One lap is all that had arrived at the start; a fast sender must not hold us here.
        for count in 0..MOST_SLOTS {
            let Some((peer, packet)) = self.endpoint.peek(queue) else { return count > 0 };
            if packet.kind == Kind::Small {
                self.on_small(peer, packet);
            } else if packet.kind == Kind::First && self.entries.completions != completions {
                // The caller may have what it waits for, and post this one's receive next, which saves a copy.
                break;
            } else if count > 0 && self.id.is_wanted() {
                break;
            } else {
                self.on_other(queue, peer, packet);
            }
            self.endpoint.consume(queue, packet.kind);
        }
        true
    }

    #[inline(always)]
    fn on_small(&mut self, peer: Peer, packet: Packet) {
        let envelope = matched_as(peer, packet.envelope);
        let Some(index) = self.matching.take_receive(envelope, || true) else {
            return self.on_unexpected_small(peer, envelope, packet.data, packet.len);
        };
        let entry = &mut self.entries[index];
        let len = entry.accept(envelope, packet.len);
        let buffer = entry.buffer();
        // SAFETY: the packet and the receive's buffer both hold `len` bytes.
        unsafe {
            match buffer.host_bytes() {
                Some(into) => copy::small(packet.data, into, len),
                None => self.fill(index, 0, packet.data, len),
            }
        }
        self.entries.complete(index);
    }

    #[inline(never)]
    fn on_unexpected_small(&mut self, peer: Peer, envelope: Envelope, data: *const u8, len: usize) {
        if Space::Service.contains(envelope.context) {
            // SAFETY: the sender leaves the packet alone until it is consumed.
            self.serve(peer, envelope, unsafe { slice::from_raw_parts(data, len) });
        } else if let Some(key) = self.keep_message(peer, envelope, len, len, Origin::Eager) {
            self.messages[key as usize].append_packet(data, len);
        }
    }

    #[inline(never)]
    fn on_other(&mut self, queue: Queue, peer: Peer, mut packet: Packet) {
        if packet.kind.is_chunk() {
            packet = self.endpoint.open_chunk(queue, peer, packet);
        }
        packet.envelope = matched_as(peer, packet.envelope);
        match packet.kind {
            Kind::First => self.on_first(peer, packet),
            Kind::Rest => self.on_rest(peer, packet),
            Kind::Offer | Kind::LoadedOffer => self.on_offer(peer, packet),
            Kind::Accept => self.on_accept(packet.record()),
            Kind::Data => self.on_data(packet),
            Kind::Done => self.on_done(packet.record()),
            Kind::Withdraw => self.on_withdraw(peer, packet.record()),
            Kind::Withdrawn => self.on_withdrawn(packet.record()),
            Kind::Small | Kind::Hello | Kind::Moved | Kind::Left | Kind::Recall => {
                unreachable!("{:?} packets are handled earlier", packet.kind)
            }
        }
    }

    fn on_first(&mut self, peer: Peer, packet: Packet) {
        let (envelope, len) = (packet.envelope, packet.word as usize);
        let target = match self.matching.take_receive(envelope, || true) {
            Some(index) => {
                self.entries[index].accept(envelope, len);
                Target::Receive(index)
            }
            None => self.keep_message(peer, envelope, len, len, Origin::Eager).map_or(Target::Nowhere, Target::Message),
        };
        *peer.entry(&mut self.assemblies) = Assembly { target, arrived: 0 };
        self.on_rest(peer, packet);
    }

    fn on_rest(&mut self, peer: Peer, packet: Packet) {
        let assembly = &mut self.assemblies[peer.index()];
        let offset = assembly.arrived;
        assembly.arrived += packet.len;
        let is_last = assembly.arrived == packet.word as usize;
        match if is_last { std::mem::take(&mut assembly.target) } else { assembly.target } {
            Target::Nowhere => {}
            Target::Receive(index) => {
                self.fill(index, offset, packet.data, packet.len);
                if is_last {
                    self.entries.complete(index);
                }
            }
            Target::Message(key) => {
                self.messages[key as usize].append_packet(packet.data, packet.len);
                if is_last && Space::Service.contains(self.messages[key as usize].envelope.context) {
                    let message = self.remove_message(key);
                    self.serve(peer, message.envelope, &message.data);
                }
            }
        }
    }

    /// Copies part of a message to its receive, as far as that has room.
    pub(in crate::progress) fn fill(&mut self, index: u32, offset: usize, data: *const u8, len: usize) {
        let entry = &self.entries[index];
        if let Some(room @ 1..) = entry.status.bytes.checked_sub(offset) {
            if entry.buffer().is_on_device() {
                return self.fill_device(index, offset, data, len.min(room));
            }
            // SAFETY: callers pass `len` readable bytes, and the range is within the buffer.
            unsafe { entry.buffer().unpack(offset, data, len.min(room)) };
        }
    }

    /// Gives a context its queues, dropping what its slot's last tenant left unmatched.
    #[cold]
    pub(in crate::progress) fn adopt_context(&mut self, context: u32) {
        self.drop_leftovers(context);
        self.matching.adopt(context);
    }

    pub(in crate::progress) fn drop_leftovers(&mut self, context: u32) {
        while let Some(key) = self.matching.leftover(context) {
            self.drop_message(key);
        }
    }

    /// Records an unexpected message with room for `data` bytes, unless its communicator has been freed.
    #[inline(always)]
    pub(in crate::progress) fn keep_message(
        &mut self,
        peer: Peer,
        envelope: Envelope,
        len: usize,
        data: usize,
        origin: Origin,
    ) -> Option<u32> {
        if !self.matching.knows(envelope.context) {
            context::is_live(envelope.context).then(|| self.adopt_context(envelope.context))?;
        }
        let key = self.messages.vacant_key() as u32;
        let filing = Some(self.matching.file(envelope, key));
        let message = Message { envelope, peer, filing, len, data: SmallVec::with_capacity(data), origin };
        self.counters.unexpected_bytes += message.charge();
        if self.counters.unexpected_bytes > self.settings.unexpected_limit as u64 {
            self.set_congested(true);
        }
        self.messages.insert(message);
        Some(key)
    }

    /// Takes a message out of the queues, so that nothing else can match or withdraw it.
    #[inline(always)]
    pub(in crate::progress) fn unfile_message(&mut self, key: u32) {
        let message = &mut self.messages[key as usize];
        if let Some(filing) = message.filing.take() {
            self.matching.unfile(message.envelope, filing);
            if let Origin::Offered(offer) = &message.origin {
                self.offers.remove(&(message.peer, offer.claim.serial));
            }
        }
    }

    #[inline(always)]
    pub(in crate::progress) fn remove_message(&mut self, key: u32) -> Message {
        self.unfile_message(key);
        let message = self.messages.remove(key as usize);
        self.counters.unexpected_bytes -= message.charge();
        if self.counters.unexpected_bytes <= self.settings.unexpected_limit as u64 / 2 {
            self.set_congested(false);
        }
        message
    }

    /// Forgets a message that nobody will receive.
    pub(in crate::progress) fn drop_message(&mut self, key: u32) {
        let message = self.remove_message(key);
        match message.origin {
            Origin::Eager if message.data.len() < message.len => {
                self.assemblies[message.peer.index()].target = Target::Nowhere
            }
            Origin::Kept(send) => self.entries.complete_with(send, Status::EMPTY),
            _ => {}
        }
    }

    /// Makes a message whose data will never come fail its receive.
    #[cold]
    pub(in crate::progress) fn spoil_message(&mut self, key: u32, error: Error) {
        let message = &mut self.messages[key as usize];
        if let Origin::Offered(offer) = std::mem::replace(&mut message.origin, Origin::Lost(error)) {
            self.offers.remove(&(message.peer, offer.claim.serial));
        }
    }

    /// Cancels a send to this process, unless a probe has matched it.
    pub(in crate::progress) fn withdraw_message(&mut self, key: u32) -> bool {
        self.messages[key as usize].filing.is_some().then(|| self.remove_message(key)).is_some()
    }

    /// Stores only on a change, since every sender has the line in its cache.
    #[inline]
    fn set_congested(&self, congested: bool) {
        let bit = 1 << self.id.number();
        if (self.signals.congested.load(Relaxed) & bit != 0) != congested {
            self.signals.congested.fetch_xor(bit, Relaxed);
        }
    }

    /// Whether a copy of `len` bytes would keep other threads out of the lane for too long.
    pub(in crate::progress) fn copies_outside(&self, len: usize) -> bool {
        len > LONGEST_COPY.max(self.settings.eager_limit) && lanes::has_threads() && self.id.is_shared()
    }

    /// Has a task copy the data of a send to this process, and complete it and its receive.
    pub(in crate::progress) fn copy_outside(&mut self, send: u32, receive: u32) {
        self.entries[send].stage = Stage::None;
        let [from, into] = [send, receive].map(|index| self.entries[index].buffer().hold());
        let id = self.id;
        self.spawn(move || {
            // SAFETY: it is a receive's buffer, and only this task completes either request.
            let copied = unsafe { into.get().try_copy_from(from.get()) };
            id.with(|lane| {
                lane.entries[receive].note(copied);
                lane.entries.complete(receive);
                lane.entries.complete_with(send, Status::EMPTY);
            });
            TaskState::Done
        });
    }

    /// A send to this process, which bypasses the transport.
    pub(in crate::progress) fn send_to_self(
        &mut self,
        envelope: Envelope,
        buffer: Buffer,
        may_buffer: bool,
        request: impl FnOnce(&mut Self) -> Result<Request>,
    ) -> Result<Request> {
        let (me, len) = (Peer::me(), buffer.bytes());
        let envelope = matched_as(me, envelope);
        let mut result = Request::COMPLETE;
        self.counters.self_bytes += len as u64;
        let is_long = self.copies_outside(len);
        if !is_long && let Some(index) = self.matching.take_receive(envelope, || true) {
            self.entries[index].accept(envelope, len);
            self.check_copy(index, envelope, buffer);
            // SAFETY: it is a receive's buffer.
            let copied = unsafe { self.entries[index].buffer().try_copy_from(buffer) };
            self.entries[index].note(copied);
            self.entries.complete(index);
        } else if may_buffer && !is_long && !self.signals.is_congested() {
            let key = self.keep_message(me, envelope, len, len, Origin::Eager).expect("the sender holds the context");
            let mut packed = Ok(());
            // SAFETY: packing the whole buffer writes `len` bytes, and if it fails nobody gets to read them.
            unsafe { self.messages[key as usize].append(len, |into| packed = buffer.try_pack(0, into, len)) };
            packed.inspect_err(|_| self.drop_message(key))?;
        } else {
            result = request(self)?;
            self.checker.label(result.index(), envelope, buffer);
            let key = self.keep_message(me, envelope, len, 0, Origin::Kept(result.index()));
            let entry = &mut self.entries[result.index()];
            (entry.stage, entry.buffer) =
                (Stage::Kept(key.expect("the sender holds the context")), Some(buffer.hold()));
            if is_long && let Some(index) = self.matching.take_receive(envelope, || true) {
                self.deliver(index, key.expect("the sender holds the context"));
            }
        }
        // Another thread may be waiting for this message.
        self.signals.doorbell.ring();
        Ok(result)
    }
}

/// Founders have no ranks in common, so their messages are matched by who sent them.
#[inline(always)]
fn matched_as(peer: Peer, envelope: Envelope) -> Envelope {
    if Space::Founding.contains(envelope.context) { Envelope { source: peer.0, ..envelope } } else { envelope }
}
