//! Sending: choosing a protocol, eager messages, and the backlog of what found no room.
//!
//! Envelopes reach a peer in the order of their sends, so a send goes to the backlog if anything is there already.
//! A send is not complete while it is there, since the sender may compute for an hour next.

use std::collections::VecDeque;
use std::mem::{self, MaybeUninit};

use super::backlog::{Backlog, Queued};
use crate::base::error::{Error, Result};
use crate::base::handle::Ref;
use crate::datatype::Buffer;
use crate::object::{Comm, Route, Space};
use crate::progress::lane::Lane;
use crate::progress::lanes::{self, LaneId};
use crate::progress::request::Request;
use crate::progress::request::entry::{Owner, Stage};
use crate::progress::request::status::Status;
use crate::progress::wait::{Awaited, wait_for};
use crate::progress::{deputy, needs};
use crate::runtime;
use crate::transport::Peer;
use crate::transport::endpoint::Label;
use crate::transport::packet::{Envelope, INLINE, Kind};
use crate::transport::shm::control;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Standard,
    /// Completes only once a receive has matched it.
    Synchronous,
}

/// An eager message that is not all sent.
#[derive(Clone, Copy)]
pub(in crate::progress) struct Eager {
    pub peer: Peer,
    pub envelope: Envelope,
    sent: usize,
}

/// What waits to go to one peer.
#[derive(Default)]
pub(in crate::progress) struct Outbox {
    queue: Backlog,
    /// The requests whose data the peer has asked for. They have the room that `queue` leaves.
    pub streams: VecDeque<u32>,
    is_listed: bool,
}

/// Starts a send. If it is over at once, the request is [`Request::COMPLETE`].
#[inline(always)]
pub fn send(route: Route, tag: i32, buffer: Buffer, mode: Mode) -> Result<Request> {
    if send_small(route, tag, buffer, mode) {
        Ok(Request::COMPLETE)
    } else {
        send_generally(route.rebuilt(), tag, buffer.rebuilt(), mode, true)
    }
}

/// The same for the program. A request keeps `comm`, whose handler hears of its failure.
#[inline(always)]
pub fn send_for(comm: &Ref<Comm>, route: Route, tag: i32, buffer: Buffer, mode: Mode) -> Result<Request> {
    #[inline(never)]
    fn slowly(comm: &Ref<Comm>, route: Route, tag: i32, buffer: Buffer, mode: Mode) -> Result<Request> {
        let request = |lane: &mut Lane| lane.entries.create(Owner::Comm(comm.clone()));
        route.lane().with(|lane| lane.send(route, tag, buffer, mode, true, request))
    }
    if send_small(route, tag, buffer, mode) { Ok(Request::COMPLETE) } else { slowly(comm, route, tag, buffer, mode) }
}

/// A blocking send.
#[inline(always)]
pub fn send_and_wait(route: Route, tag: i32, buffer: Buffer, mode: Mode) -> Result {
    #[inline(never)]
    fn slowly(route: Route, tag: i32, buffer: Buffer, mode: Mode) -> Result {
        send_generally(route, tag, buffer, mode, false)?.wait().1
    }
    if send_small(route, tag, buffer, mode) { Ok(()) } else { slowly(route.rebuilt(), tag, buffer.rebuilt(), mode) }
}

/// Starts a send that completes an existing, active request.
pub fn send_in(request: Request, route: Route, tag: i32, buffer: Buffer, mode: Mode) -> Result {
    debug_assert_eq!(request.lane(), route.lane());
    enter_to_send(route, |lane| {
        if lane.send(route, tag, buffer, mode, true, |_| Ok(request))? == Request::COMPLETE {
            lane.entries.complete_with(request.index(), Status::EMPTY);
        }
        Ok(())
    })
}

/// Starts a standard send that nobody waits for. The new `request` ends with it, and its extension owns the data.
pub fn send_and_abandon(request: Request, route: Route, tag: i32, buffer: Buffer) -> Result {
    send_in(request, route, tag, buffer, Mode::Standard)
        .inspect_err(|_| request.lane().with(|lane| lane.entries.discard(request.index())))?;
    request.free().map(|()| deputy::leave_running())
}

/// Waits until all that was sent to the peers that are `parting` from a lane has left, and has been read out of the pool.
pub fn flush(parting: impl Fn(Peer, LaneId) -> bool) -> Result {
    let has_left = |lane: &mut Lane| {
        let (id, parting) = (lane.id, &parting);
        let parting = move |peer| parting(peer, id);
        !lane.backlogged.iter().copied().any(parting) && lane.endpoint.vacate_pool(parting)
    };
    wait_for(|| Awaited::Something, || LaneId::all().all(|lane| lane.with(has_left)))
}

/// The hottest path: no call, no allocation and no locked instruction.
#[inline(always)]
fn send_small(route: Route, tag: i32, buffer: Buffer, mode: Mode) -> bool {
    let (Some((data, len @ ..=INLINE)), Mode::Standard) = (buffer.host_span(), mode) else { return false };
    let pushed = route.lane().with_bias(
        #[inline(always)]
        |lane| {
            // SAFETY: the buffer holds `len` bytes there, which is few enough.
            (!lane.must_send_first && unsafe { lane.endpoint.push_small(route.peer, envelope(route, tag), data, len) })
                .then(|| lane.counters.inline_bytes += len as u64)
        },
    );
    pushed.is_some()
}

#[inline(never)]
fn send_generally(route: Route, tag: i32, buffer: Buffer, mode: Mode, detached: bool) -> Result<Request> {
    enter_to_send(route, |lane| {
        lane.send(route, tag, buffer, mode, detached, |lane| lane.entries.create(Owner::Nobody))
    })
}

/// The first send to a peer may have to ask the launcher for its address. That must not keep other threads out.
#[inline(always)]
fn enter_to_send<R>(route: Route, work: impl FnOnce(&mut Lane) -> R) -> R {
    if lanes::has_threads()
        && route.peer != Peer::me()
        && !route.lane().with(|lane| lane.endpoint.is_connected(route.peer))
    {
        route.peer.look_up();
    }
    route.lane().with(work)
}

#[inline(always)]
fn envelope(route: Route, tag: i32) -> Envelope {
    Envelope { context: route.context, source: route.source, tag }
}

impl Eager {
    pub fn is_untouched(&self) -> bool {
        self.sent == 0
    }
}

impl Lane {
    /// Starts a send, calling `request` unless it is over at once. `detached` means that the caller may cancel it, or
    /// leave MPI before it is complete.
    #[inline]
    pub(in crate::progress) fn send(
        &mut self,
        route: Route,
        tag: i32,
        buffer: Buffer,
        mode: Mode,
        detached: bool,
        request: impl FnOnce(&mut Self) -> Result<Request>,
    ) -> Result<Request> {
        let may_buffer = mode == Mode::Standard
            && buffer.bytes() <= self.settings.eager_limit
            && !self.checker.forbids_buffering(route.context);
        if runtime::deaths::is_troubled()
            && let Err(error) = self.check_route(route)
        {
            return self.refuse_send(error, request);
        }
        if route.peer == Peer::me() {
            return self.send_to_self(envelope(route, tag), buffer, may_buffer, request);
        }
        if let Err(error) = self.endpoint.connect(route.peer) {
            return self.refuse_send(error, request);
        }
        if self.precedence.owes_notices() {
            self.send_notices(route)?;
        }
        let is_congested = self.endpoint.is_congested(route.peer);
        if !may_buffer || is_congested || (buffer.is_on_device() && self.suits_ipc(route.peer, buffer)) {
            let request = request(self)?;
            self.prepare_offer(request.index(), route.peer, envelope(route, tag), buffer, detached, !is_congested);
            self.queue(route.peer, Queued::Message(request.index()));
            return Ok(request);
        }
        if buffer.is_on_device() {
            return self.send_eagerly_from_device(route, tag, buffer, request);
        }
        let Some(rest) = self.start_eager(route, tag, buffer) else { return Ok(Request::COMPLETE) };
        let request = request(self);
        self.queue_eager(request, rest, buffer)
    }

    /// A fault is the outcome of the send's request, and no failure to start it.
    #[cold]
    fn refuse_send(&mut self, error: Error, request: impl FnOnce(&mut Self) -> Result<Request>) -> Result<Request> {
        if error.is_fault() { request(self).inspect(|request| self.fail(request.index(), error)) } else { Err(error) }
    }

    /// Sends as much of an eager message as can go now, and returns the rest.
    pub(in crate::progress) fn start_eager(&mut self, route: Route, tag: i32, buffer: Buffer) -> Option<Eager> {
        let mut eager = Eager { peer: route.peer, envelope: envelope(route, tag), sent: 0 };
        let sent = self.make_way(route.peer) && self.push_eager(&mut eager, buffer);
        (!sent).then_some(eager)
    }

    pub(in crate::progress) fn queue_eager(
        &mut self,
        request: Result<Request>,
        rest: Eager,
        buffer: Buffer,
    ) -> Result<Request> {
        // With part of the message gone there is no way back: the peer would take whatever came next for the rest.
        let request = request.map_err(|error| if rest.is_untouched() { error } else { runtime::fatal(&error) })?;
        let entry = &mut self.entries[request.index()];
        (entry.stage, entry.buffer) = (Stage::Eager(rest), Some(buffer.hold()));
        self.hold_up(rest.peer, Queued::Message(request.index()));
        Ok(request)
    }

    /// Sends a reply of the rendezvous protocol.
    pub(in crate::progress) fn send_control(&mut self, peer: Peer, kind: Kind, words: [u64; 3]) {
        // Matching an offer that has a claim maps its sender. So a peer that is out of reach here has none, and it
        // would wait for this reply for ever, unless it is dead.
        match self.endpoint.connect(peer) {
            Ok(()) => self.queue(peer, Queued::Control(kind, words)),
            Err(error) if error.is_fault() => {}
            Err(error) => runtime::fatal(&error),
        }
    }

    fn queue(&mut self, peer: Peer, queued: Queued) {
        if !(self.make_way(peer) && self.push(peer, queued)) {
            self.hold_up(peer, queued);
        }
    }

    /// Puts something in the backlog, and sees that it leaves even if the program computes next.
    fn hold_up(&mut self, peer: Peer, queued: Queued) {
        let queue = &mut self.outbox(peer).queue;
        let is_first = queue.front().is_none();
        queue.push_back(queued);
        if is_first && let Some(receiver) = self.endpoint.neighbor(peer) {
            receiver.control().presence.note_held_up(needs::own_bit_at(peer));
        }
        if let Queued::Control(..) = queued {
            // No request outlives the call for it.
            deputy::start();
        }
    }

    /// Takes a request's message out of the backlog, if it is there.
    pub(in crate::progress) fn unqueue(&mut self, peer: Peer, index: u32) -> bool {
        self.outbox(peer).queue.remove(index)
    }

    /// The peer's outbox, which progress will look at.
    pub(in crate::progress) fn outbox(&mut self, peer: Peer) -> &mut Outbox {
        let outbox = peer.entry(&mut self.outboxes).get_or_insert_default();
        if !mem::replace(&mut outbox.is_listed, true) {
            self.backlogged.push(peer);
            self.must_send_first = true;
            self.entries.workload.set_backlogged(true);
            control::own().presence.note_need();
            // A sleeper has to shorten its sleeps.
            self.signals.doorbell.ring();
        }
        outbox
    }

    /// Forgets what waits to go to a dead peer. Its requests are left to the caller.
    pub(in crate::progress) fn drop_outbox(&mut self, peer: Peer) {
        *peer.entry(&mut self.outboxes) = None;
        self.backlogged.retain(|&other| other != peer);
        self.review_short_cut();
    }

    /// Comes after a change to what has to go ahead of a small message.
    pub(in crate::progress) fn review_short_cut(&mut self) {
        self.must_send_first = !self.backlogged.is_empty() || self.precedence.owes_notices();
        self.entries.workload.set_backlogged(!self.backlogged.is_empty());
    }

    /// Sends what is queued for the peer, and says whether that was all of it.
    #[inline]
    fn make_way(&mut self, peer: Peer) -> bool {
        while let Some(Some(outbox)) = self.outboxes.get(peer.index())
            && let Some(queued) = outbox.queue.front()
        {
            if !self.push(peer, queued) {
                return false;
            }
            self.outbox(peer).queue.pop_front();
        }
        true
    }

    fn push(&mut self, peer: Peer, queued: Queued) -> bool {
        let index = match queued {
            Queued::Control(kind, words) => {
                return self.endpoint.push(peer, kind, Envelope::default(), bytemuck::bytes_of(&words));
            }
            Queued::Message(index) => index,
        };
        let Stage::Eager(mut eager) = self.entries[index].stage else { return self.push_offer(index) };
        let buffer = self.entries[index].buffer.take().expect("a send has a buffer");
        // Nobody may ever answer the offer of a send that has been aborted.
        let may_wait = || !Space::Service.contains(eager.envelope.context) && self.entries[index].error.is_none();
        if eager.is_untouched() && may_wait() && self.endpoint.is_congested(peer) {
            self.prepare_offer(index, peer, eager.envelope, buffer.get(), true, false);
            return self.push_offer(index);
        }
        let pushed = self.push_eager(&mut eager, buffer.get());
        (self.entries[index].stage, self.entries[index].buffer) = (Stage::Eager(eager), Some(buffer));
        if pushed {
            self.entries.complete_with(index, Status::EMPTY);
            // A send of one thread may push out another's.
            self.signals.doorbell.ring();
        }
        pushed
    }

    /// Sends what there is room for, and says whether there was any.
    pub(in crate::progress) fn send_backlog(&mut self) -> bool {
        let before = (self.endpoint.pushes(), self.entries.completions);
        for position in (0..self.backlogged.len()).rev() {
            let peer = self.backlogged[position];
            if self.make_way(peer) && self.push_streams(peer) {
                self.outbox(peer).is_listed = false;
                self.backlogged.swap_remove(position);
                self.review_short_cut();
            }
        }
        (self.endpoint.pushes(), self.entries.completions) != before
    }

    /// Sends more of an eager message, and says whether that was the end of it.
    fn push_eager(&mut self, eager: &mut Eager, buffer: Buffer) -> bool {
        let len = buffer.bytes();
        if len <= INLINE {
            let mut data = MaybeUninit::<[u8; INLINE]>::uninit();
            // SAFETY: the whole message fits in `data`, and only those bytes are sent.
            let pushed = unsafe {
                buffer.pack(0, data.as_mut_ptr().cast(), len);
                self.endpoint.push_raw(eager.peer, Kind::Small, eager.envelope, data.as_ptr().cast(), len)
            };
            self.counters.inline_bytes += if pushed { len as u64 } else { 0 };
            return pushed;
        }
        while eager.sent < len {
            let kind = if eager.is_untouched() { Kind::First } else { Kind::Rest };
            let label = Label { kind, envelope: eager.envelope, word: len as u64 };
            let Some(room) = self.endpoint.room(eager.peer, len - eager.sent, len) else { return false };
            if !self.endpoint.push_chunk(eager.peer, room, label, buffer, eager.sent) {
                return false;
            }
            eager.sent += room.len;
            self.counters.eager_bytes += room.len as u64;
        }
        true
    }
}
