//! Messages whose data waits at the sender until a receive has matched them.
//!
//! The sender makes an offer, and the receiver chooses how the data travels. It usually accepts, and the sender then
//! streams chunks through its pool while the receiver copies them out: two copies on two cores are about three times
//! as fast as one system call. If the sender has left MPI, the receiver reads the rest by CMA, and then says that it
//! is done. The two never move the same bytes, because both take them from the claim's cursor.
//! A receiver that is sending too has no core to share the work with, and reads at once if that has lately been
//! quicker. On a crowded node it always does. Where the buffer lies in the sender's arena, as one from `MPI_Alloc_mem`
//! does, reading is a plain copy and needs no CMA.
//!
//! Between nodes there is no claim. The receiver reads a contiguous message by RDMA and says that it is done, and any
//! other is streamed. Cancelling is then a question to the receiver's network, which answers by itself.

mod device;
mod retraction;

use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::time::{Duration, Instant};

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashSet;

pub(in crate::progress) use self::device::Devices;
pub use self::device::{close_gpu_mappings, release_freed_gpu_memory};
use super::claim::{Claim, ClaimName};
use super::incoming::Origin;
use crate::datatype::Buffer;
use crate::error;
use crate::progress::lane::Lane;
use crate::progress::request::entry::Stage;
use crate::progress::request::status::Status;
use crate::runtime::{self, deaths};
use crate::sys::cma;
use crate::transport::copies::{Copies, LEAST_MESSAGE};
use crate::transport::endpoint::Label;
use crate::transport::fabric::{self, Purpose, Remote, Transfer};
use crate::transport::packet::{Envelope, INLINE, Kind, Packet};
use crate::transport::shm::control;
use crate::transport::{Peer, arena};

/// A sender that is silent for this long is taken to be computing. One that was asleep answers sooner.
const SILENCE: Duration = Duration::from_micros(200);

/// What one CMA call reads, so that a sender who returns can take over the rest.
const FETCH_STEP: usize = 256 << 10;

/// Below this, streaming a message to another node is quicker than registering it.
const LEAST_RDMA: usize = 16 << 10;

/// The most that an offer holds. Up to here, carrying the data saves a synchronous send half its time.
const LONGEST_OFFER: usize = 4 << 10;

/// What follows the envelope in an offer's packet. The data of a short message follows in turn.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(in crate::progress) struct Offer {
    /// First, where the network finds its serial number.
    pub claim: ClaimName,
    len: u64,
    send: u32,
    /// Whether the receiver may read the data at `place`.
    is_readable: u16,
    /// Whether a GPU may. The key is then the offset in the sender's arena of what maps the memory.
    is_exported: u16,
    /// Within a node it is an address in the sender. The key is then its offset in the sender's arena, or zero.
    place: Remote,
}

/// A send that waits for its receive.
#[derive(Clone, Copy)]
pub(in crate::progress) struct Offered {
    pub peer: Peer,
    pub envelope: Envelope,
    claim: Option<Claim>,
    may_carry_data: bool,
    /// The high half of its serial number, if the receiver is on another node.
    generation: u32,
    /// The receiver is on another node, and has been asked to drop the offer.
    pub is_recalled: bool,
}

/// A send whose data is wanted.
#[derive(Clone, Copy)]
pub(in crate::progress) struct Stream {
    pub peer: Peer,
    receive: u32,
    claim: Option<Claim>,
    len: usize,
    /// The bytes that this side has taken on and not yet sent.
    from: usize,
    to: usize,
    /// The receiver has read some bytes itself, so the send lasts until it is done.
    shared: bool,
}

/// A receive that waits for data.
#[derive(Clone, Copy)]
pub(in crate::progress) struct Fetch {
    pub peer: Peer,
    send: u64,
    /// Of the data: in this process if it `is_mapped`, or else in the sender.
    address: u64,
    is_mapped: bool,
    /// Present if the receiver may read by itself.
    claim: Option<Claim>,
    missing: usize,
    /// The sender cannot tell by itself when its buffer is free.
    owes_done: bool,
    /// The next chunk is to be timed.
    is_timed: bool,
}

impl Fetch {
    /// The kernel refuses some kinds of memory. That must be known before bytes are taken away from the sender.
    fn is_readable(&self) -> bool {
        let mut byte = 0u8;
        let (local, remote) = (cma::piece(&raw mut byte as usize, 1), cma::piece(self.address as usize, 1));
        // SAFETY: the local piece is `byte`.
        self.is_mapped
            || readable(self.peer).is_some_and(|pid| unsafe { cma::read(pid, &mut [local], &mut [remote]) }.is_ok())
    }

    /// Turns to the data at `offset` in the sender's arena, if that can be mapped.
    fn map(&mut self, offset: u64) {
        if let Some(address) = self.peer.neighbor().ok().and_then(|sender| sender.address_if_cheap(offset)) {
            (self.address, self.is_mapped) = (address as u64, true);
        }
    }
}

/// The receives that could go on without their senders.
#[derive(Default)]
pub(in crate::progress) struct Stalled {
    receives: FxHashSet<u32>,
    silent_since: Option<Instant>,
    /// A sender has been seen to compute, so there is no use in waiting for the silence to last.
    has_given_up: bool,
}

impl Stalled {
    #[inline(always)]
    pub fn is_watching(&self) -> bool {
        !self.receives.is_empty()
    }

    pub fn watches(&self, receive: u32) -> bool {
        self.receives.contains(&receive)
    }

    pub fn give_up_on_senders(&mut self) {
        self.has_given_up = true;
    }
}

impl Offer {
    /// Whether the offer has not been cancelled. With `take`, it never will be.
    pub fn stands(&self, sender: Peer, take: bool) -> bool {
        let stands = |claim: Claim| if take { claim.close() } else { claim.is_open() };
        if self.claim.has_words() {
            // A dead sender's offer fails its receive, which must not get the next message instead.
            return self.claim.open(sender).map_or_else(|| deaths::has_failed(sender.global_name()), stands);
        }
        !self.claim.is_some() || fabric::network().is_some_and(|it| it.offer_stands(sender, self.claim.serial, take))
    }
}

/// The sender's side.
impl Lane {
    pub(in crate::progress) fn prepare_offer(
        &mut self,
        index: u32,
        peer: Peer,
        envelope: Envelope,
        buffer: Buffer,
        detached: bool,
        may_carry_data: bool,
    ) {
        let claim = if detached && !self.endpoint.is_off_node(peer) { self.claims.take(buffer.bytes()) } else { None };
        self.checker.label(index, envelope, buffer);
        control::own().presence.note_need();
        let generation = self.claims.next_generation();
        let may_carry_data = may_carry_data && !buffer.is_on_device();
        let offered = Offered { peer, envelope, claim, may_carry_data, generation, is_recalled: false };
        let entry = &mut self.entries[index];
        (entry.stage, entry.buffer) = (Stage::Offered(offered), Some(buffer.hold()));
    }

    pub(in crate::progress) fn push_offer(&mut self, index: u32) -> bool {
        #[repr(C)]
        struct Record(Offer, MaybeUninit<[u8; LONGEST_OFFER - size_of::<Offer>()]>);

        let Stage::Offered(offered) = self.entries[index].stage else {
            unreachable!("a queued request is eager or an offer")
        };
        let exported = self.entries[index].buffer().is_on_device().then(|| self.export(index, offered.peer)).flatten();
        let (buffer, len) = (self.entries[index].buffer(), self.entries[index].buffer().bytes());
        let (place, claim) = if self.endpoint.is_off_node(offered.peer) {
            // A read from a host that falls silent could not be called off.
            let may_be_read =
                len >= LEAST_RDMA && skein_settings::get().network.network_rdma && !deaths::are_expected();
            let place =
                self.endpoint.off_node().filter(|_| may_be_read).and_then(|off_node| match buffer.host_bytes() {
                    // SAFETY: it is the send's buffer.
                    Some(data) => unsafe { off_node.network.expose(index, data, len) },
                    None => off_node.network.expose_on_gpu(index, buffer.device_bytes()?.0, len),
                });
            (place, ClaimName::off_node(index, offered.generation))
        } else {
            let key = |data| if len >= LEAST_MESSAGE { arena::offset_of(data, len).unwrap_or(0) } else { 0 };
            let place = buffer.host_bytes().map(|data| Remote { address: data as u64, key: key(data) });
            (place, offered.claim.map(|claim| claim.name).unwrap_or_default())
        };
        let (is_readable, is_exported) = (place.is_some().into(), exported.is_some().into());
        let place = place.or(exported).unwrap_or_default();
        let mut record = Record(
            Offer { len: len as u64, send: index, is_readable, is_exported, place, claim },
            MaybeUninit::uninit(),
        );
        let trailer = self.checker.trailer(index, offered.envelope);
        let loaded = size_of::<Offer>() + len + trailer.len();
        let is_chunk = offered.may_carry_data && (INLINE + 1..=LONGEST_OFFER).contains(&loaded);
        let room = is_chunk.then(|| self.endpoint.room(offered.peer, loaded, loaded)).flatten();
        let room = room.filter(|room| room.len == loaded);
        let carried = if offered.may_carry_data && (loaded <= INLINE || room.is_some()) { len } else { 0 };
        // SAFETY: the carried bytes and the trailer fit in the record, and nothing after them is sent.
        unsafe {
            buffer.pack(0, record.1.as_mut_ptr().cast(), carried);
            if !trailer.is_empty() {
                record.1.as_mut_ptr().cast::<u8>().add(carried).copy_from(trailer.as_ptr(), trailer.len());
            }
            let (data, len) = ((&raw mut record).cast(), size_of::<Offer>() + carried + trailer.len());
            let label = Label { kind: Kind::LoadedOffer, envelope: offered.envelope, word: 0 };
            match room {
                Some(room) => self.endpoint.push_chunk(offered.peer, room, label, Buffer::bytes_at(data, len), 0),
                None => self.endpoint.push_raw(offered.peer, Kind::Offer, offered.envelope, data, len),
            }
        }
    }

    pub(in crate::progress) fn cancel_offer(&mut self, index: u32, offered: Offered) -> bool {
        if self.endpoint.is_off_node(offered.peer) {
            return self.recall_offer(index, offered);
        }
        let Some(claim) = offered.claim.filter(Claim::close) else { return false };
        if !self.unqueue(offered.peer, index) {
            self.send_control(offered.peer, Kind::Withdraw, [claim.name.serial, 0, 0]);
        }
        self.claims.give_back(claim, self.entries[index].buffer().bytes());
        true
    }

    /// An offer that has left for another node is cancelled only by [`Lane::on_withdrawn`].
    fn recall_offer(&mut self, index: u32, offered: Offered) -> bool {
        if self.unqueue(offered.peer, index) {
            self.conceal(index);
            return true;
        }
        self.entries[index].stage = Stage::Offered(Offered { is_recalled: true, ..offered });
        let off_node = self.endpoint.off_node().expect("the offer has left through it");
        off_node.recall(offered.peer, index, ClaimName::off_node(index, offered.generation).serial);
        false
    }

    pub(in crate::progress) fn on_withdrawn(&mut self, [serial, ..]: [u64; 3]) {
        let send = serial as u32;
        // A receiver that was taken to have ended may answer after all.
        if self.endpoint.off_node().is_some_and(|off_node| off_node.network.is_recalled(send, serial)) {
            self.conceal(send);
            self.entries.complete_with(send, Status::CANCELLED);
        }
    }

    /// Ends any right to read the buffer of an offer by RDMA.
    #[inline]
    fn conceal(&mut self, index: u32) {
        if let Some(off_node) = self.endpoint.off_node() {
            off_node.network.conceal(index);
        }
    }

    pub(in crate::progress) fn on_accept(&mut self, [send, receive, len]: [u64; 3]) {
        self.conceal(send as u32);
        let stage = &mut self.entries[send as u32].stage;
        let Stage::Offered(Offered { peer, claim, .. }) = *stage else { unreachable!("only an offer is accepted") };
        let (receive, len) = (receive as u32, len as usize);
        let to = if claim.is_some() { 0 } else { len };
        *stage = Stage::Streaming(Stream { peer, receive, claim, len, from: 0, to, shared: false });
        self.outbox(peer).streams.push_back(send as u32);
    }

    pub(in crate::progress) fn on_done(&mut self, [send, ..]: [u64; 3]) {
        self.conceal(send as u32);
        let claim = match self.entries[send as u32].stage {
            Stage::Offered(offered) => offered.claim,
            Stage::Streaming(stream) => {
                self.outbox(stream.peer).streams.retain(|&index| index != send as u32);
                stream.claim
            }
            _ => unreachable!("only a rendezvous send is done"),
        };
        self.end_send(send as u32, claim);
    }

    fn end_send(&mut self, index: u32, claim: Option<Claim>) {
        if let Some(claim) = claim {
            self.claims.give_back(claim, self.entries[index].buffer().bytes());
        }
        self.entries.complete_with(index, Status::EMPTY);
    }

    /// Sends the data that the peer has asked for, and says whether that was all of it.
    pub(in crate::progress) fn push_streams(&mut self, peer: Peer) -> bool {
        while let Some(&index) = self.outbox(peer).streams.front() {
            let Stage::Streaming(mut stream) = self.entries[index].stage else { unreachable!("it was accepted") };
            let is_over = self.push_stream(index, &mut stream);
            self.entries[index].stage = Stage::Streaming(stream);
            if !is_over {
                return false;
            }
            self.outbox(peer).streams.pop_front();
            if !stream.shared {
                self.end_send(index, stream.claim);
            }
        }
        true
    }

    fn push_stream(&mut self, index: u32, stream: &mut Stream) -> bool {
        let buffer = self.entries[index].buffer();
        if buffer.is_on_device() {
            return self.push_device_stream(index, stream);
        }
        while stream.from < stream.len {
            let end = if stream.from < stream.to { stream.to } else { stream.len };
            let Some(mut room) = self.endpoint.room(stream.peer, end - stream.from, stream.len) else { return false };
            if stream.from == stream.to {
                // Taking bytes only once there is room for them leaves none stuck here if the sender goes away.
                let taken = stream.claim.and_then(|claim| claim.take(room.len, stream.len));
                let Range { start, end } = taken.unwrap_or(stream.len..stream.len);
                stream.shared |= start != stream.to;
                (stream.from, stream.to, room.len) = (start, end, end - start);
                if start == end {
                    break;
                }
            }
            let envelope = Envelope { context: 0, source: stream.receive, tag: 0 };
            let label = Label { kind: Kind::Data, envelope, word: stream.from as u64 };
            if !self.endpoint.push_chunk(stream.peer, room, label, buffer, stream.from) {
                return false;
            }
            stream.from += room.len;
            self.counters.pipeline_bytes += room.len as u64;
            if stream.from < stream.len && self.id.is_wanted() {
                return false;
            }
        }
        true
    }
}

/// The receiver's side.
impl Lane {
    pub(in crate::progress) fn on_offer(&mut self, peer: Peer, packet: Packet) {
        let offer: Offer = packet.record();
        let packet = self.checker.unwrap(peer, offer.send, packet);
        let (data, carried) = (packet.data.wrapping_add(size_of::<Offer>()), packet.len - size_of::<Offer>());
        let len = offer.len as usize;
        if let Some(index) = self.matching.take_receive(packet.envelope, || offer.stands(peer, true)) {
            self.entries[index].accept(packet.envelope, len);
            self.fill(index, 0, data, carried);
            self.accept_offer(index, peer, &offer, carried);
        } else if let Some(key) =
            self.keep_message(peer, packet.envelope, len, carried, Origin::Offered(Box::new(offer)))
        {
            self.messages[key as usize].append_packet(data, carried);
            if offer.claim.is_some() {
                self.offers.insert((peer, offer.claim.serial), key);
            }
        }
    }

    pub(in crate::progress) fn on_withdraw(&mut self, peer: Peer, [serial, ..]: [u64; 3]) {
        if let Some(&key) = self.offers.get(&(peer, serial)) {
            self.drop_message(key);
        }
    }

    /// Gets the data for a receive that has matched an offer, which `carried` that many bytes.
    pub(in crate::progress) fn accept_offer(&mut self, index: u32, peer: Peer, offer: &Offer, carried: usize) {
        self.check_match(index, peer, offer.send);
        let wanted = self.entries[index].status.bytes;
        let missing = wanted.saturating_sub(carried);
        let (send, address) = (offer.send.into(), offer.place.address);
        let owes_done = missing == 0;
        let mut fetch =
            Fetch { peer, send, address, is_mapped: false, claim: None, missing, owes_done, is_timed: false };
        if missing > 0 && offer.is_exported != 0 && self.start_peer_copy(index, peer, offer) {
            return self.update_fetch(index, Fetch { owes_done: true, ..fetch });
        }
        if missing > 0 && offer.is_readable != 0 {
            let is_off_node = self.endpoint.is_off_node(peer);
            if !is_off_node && offer.place.key != 0 {
                fetch.map(offer.place.key);
            }
            match Copies::forced() {
                _ if is_off_node => {
                    fetch.owes_done = self.start_rdma(index, peer, offer.place);
                    if fetch.owes_done {
                        return self.update_fetch(index, fetch);
                    }
                }
                Some(Copies::One) => self.read(index, &mut fetch, 0..wanted),
                None if self.has_no_spare_core(index) && self.read_if_quicker(index, &mut fetch) => {}
                None if offer.claim.is_some() && (fetch.is_mapped || readable(peer).is_some()) => {
                    fetch.claim = offer.claim.open(peer)
                }
                _ => {}
            }
        }
        if fetch.missing > 0 {
            self.send_control(peer, Kind::Accept, [send, index.into(), wanted as u64]);
            if fetch.claim.is_some() {
                self.stalled.receives.insert(index);
                self.stalled.silent_since = None;
            }
        }
        self.update_fetch(index, fetch);
    }

    /// Whether a receive may be better done in one copy, because the two cannot overlap.
    fn has_no_spare_core(&self, index: u32) -> bool {
        let entry = &self.entries[index];
        (self.claims.bytes >= LEAST_MESSAGE || runtime::is_crowded())
            && entry.status.bytes >= LEAST_MESSAGE
            && !self.copies_outside(entry.status.bytes)
            && entry.buffer().host_bytes().is_some()
    }

    /// Says whether it has read the whole message.
    fn read_if_quicker(&mut self, index: u32, fetch: &mut Fetch) -> bool {
        // On a crowded node the pool also costs turns on a CPU, which no timing of a copy shows.
        let (gauge, len) = (usize::from(fetch.is_mapped), fetch.missing);
        let (way, is_timed) =
            if runtime::is_crowded() { (Copies::One, false) } else { Copies::choose(&mut self.reading[gauge]) };
        if way == Copies::Two {
            fetch.is_timed = is_timed;
            return false;
        }
        let started = Instant::now();
        let has_read = self.try_read(index, fetch, 0..len).is_ok();
        if is_timed {
            way.record(
                &mut self.reading[gauge],
                if has_read { started.elapsed() } else { Duration::from_secs(1) },
                len,
            );
        }
        has_read
    }

    fn start_rdma(&mut self, index: u32, peer: Peer, place: Remote) -> bool {
        let entry = &self.entries[index];
        let (purpose, local) = match (entry.buffer().host_bytes(), entry.buffer().device_bytes()) {
            (Some(into), _) => (Purpose::Message, into),
            (_, Some((into, _))) => (Purpose::MessageToGpu, into as *mut u8),
            _ => return false,
        };
        let Some(off_node) = self.endpoint.off_node() else { return false };
        let read = Transfer { purpose, local, remote: place, len: entry.status.bytes };
        // SAFETY: the receive has room for that much, and a matched one ends only when its data is here.
        unsafe { off_node.transfer(peer, read, index) }
    }

    /// The RDMA read of a receive is over, and has failed unless `error` is zero.
    pub(in crate::progress) fn on_read(&mut self, index: u32, error: i32) {
        let Stage::Fetching(fetch) = self.entries[index].stage else { unreachable!("it was being read") };
        if error != 0 {
            let (host, why) = (fetch.peer.host_name(), fabric::describe(error));
            self.entries[index].error = Some(error!(Other, "cannot read the message from its sender on {host}: {why}"));
        }
        self.counters.rdma_bytes += fetch.missing as u64;
        self.update_fetch(index, Fetch { missing: 0, ..fetch });
    }

    pub(in crate::progress) fn on_data(&mut self, packet: Packet) {
        let index = packet.envelope.source;
        let Stage::Fetching(mut fetch) = self.entries[index].stage else { unreachable!("data comes when asked for") };
        if packet.envelope.tag == device::SPOILT {
            return self.on_spoilt(index, fetch);
        }
        let started = std::mem::take(&mut fetch.is_timed).then(Instant::now);
        self.fill(index, packet.word as usize, packet.data, packet.len);
        if let Some(started) = started {
            // The sender's copy takes about as long.
            Copies::Two.record(&mut self.reading[usize::from(fetch.is_mapped)], 2 * started.elapsed(), packet.len);
        }
        fetch.missing -= packet.len;
        self.update_fetch(index, fetch);
    }

    fn update_fetch(&mut self, index: u32, fetch: Fetch) {
        if fetch.missing > 0 {
            self.entries[index].stage = Stage::Fetching(fetch);
            return control::own().presence.note_need();
        }
        if self.entries[index].buffer().is_on_device() {
            self.finish_inflow(index);
        }
        if fetch.owes_done {
            self.send_control(fetch.peer, Kind::Done, [fetch.send, 0, 0]);
        }
        self.stalled.receives.remove(&index);
        self.entries.complete(index);
    }

    /// Reads on by itself if nothing has been `received` for a while. Says whether it read anything.
    pub(in crate::progress) fn fetch_from_idle_senders(&mut self, received: bool) -> bool {
        if self.devices.is_copying() && self.end_peer_copies() {
            return true;
        }
        if received {
            (self.stalled.silent_since, self.stalled.has_given_up) = (None, false);
            return false;
        }
        let has_given_up = std::mem::take(&mut self.stalled.has_given_up);
        if !has_given_up && self.stalled.silent_since.get_or_insert_with(Instant::now).elapsed() < SILENCE {
            return false;
        }
        let mut has_read = false;
        for index in Vec::from_iter(self.stalled.receives.iter().copied()) {
            if !self.endpoint.is_idle() {
                break;
            }
            let Stage::Fetching(mut fetch) = self.entries[index].stage else { unreachable!("it was accepted") };
            // Without a claim it is a GPU that copies.
            let (Some(claim), wanted) = (fetch.claim, self.entries[index].status.bytes) else { continue };
            let is_readable = fetch.is_readable();
            while self.endpoint.is_idle() {
                let Some(range) = is_readable.then(|| claim.take(FETCH_STEP, wanted)).flatten() else {
                    self.stalled.receives.remove(&index);
                    break;
                };
                self.read(index, &mut fetch, range);
                has_read = true;
                if self.id.is_wanted() {
                    break;
                }
            }
            self.update_fetch(index, fetch);
        }
        has_read
    }

    /// Reads part of a message from the sender's memory, if it is mapped or CMA works. A failure then becomes the
    /// receive's error.
    fn read(&mut self, index: u32, fetch: &mut Fetch, range: Range<usize>) {
        if fetch.is_mapped {
            return self.copy_mapped(index, fetch, range);
        }
        let Some(pid) = readable(fetch.peer) else { return };
        if let Err(why) = self.try_read(index, fetch, range.clone()) {
            let death = (why.raw_os_error() == Some(libc::ESRCH)).then(|| deaths::inquest(fetch.peer.global_name()));
            let error =
                death.flatten().unwrap_or_else(|| error!(Other, "cannot read the message from process {pid}: {why}"));
            self.entries[index].error = Some(error);
            (fetch.missing, fetch.owes_done) = (fetch.missing - range.len(), true);
        }
    }

    fn copy_mapped(&mut self, index: u32, fetch: &mut Fetch, range: Range<usize>) {
        self.fill(index, range.start, (fetch.address as usize + range.start) as *const u8, range.len());
        (fetch.missing, fetch.owes_done) = (fetch.missing - range.len(), true);
        self.counters.mapped_bytes += range.len() as u64;
    }

    /// Like [`Lane::read`], but after a failure the data is still to come.
    fn try_read(&mut self, index: u32, fetch: &mut Fetch, range: Range<usize>) -> io::Result<()> {
        if fetch.is_mapped {
            self.copy_mapped(index, fetch, range);
            return Ok(());
        }
        let pid = readable(fetch.peer).ok_or(io::ErrorKind::PermissionDenied)?;
        let (buffer, mut stage) = (self.entries[index].buffer(), Vec::<u8>::new());
        for offset in range.clone().step_by(FETCH_STEP) {
            let len = FETCH_STEP.min(range.end - offset);
            let into = buffer.host_bytes().map(|into| into.wrapping_add(offset));
            stage.reserve(if into.is_none() { len } else { 0 });
            let local = &mut [cma::piece(into.unwrap_or(stage.as_mut_ptr()) as usize, len)];
            // SAFETY: the range is within the receive's buffer, and the stage has room for it.
            unsafe {
                cma::read(pid, local, &mut [cma::piece(fetch.address as usize + offset, len)])?;
                if into.is_none() {
                    buffer.try_unpack(offset, stage.as_ptr(), len).map_err(|why| io::Error::other(why.message()))?;
                }
            }
        }
        (fetch.missing, fetch.owes_done) = (fetch.missing - range.len(), true);
        self.counters.cma_bytes += range.len() as u64;
        Ok(())
    }
}

fn readable(peer: Peer) -> Option<libc::pid_t> {
    peer.neighbor().ok()?.cma()
}
