//! This process's end of every link: sending packets and chunks, and finding those that have arrived.

mod burial;
mod parting;
mod recall;

use std::mem::MaybeUninit;

use bytemuck::Zeroable;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::burial::rouse;
use super::fabric;
use super::hold;
use super::link::Link;
use super::off_node::OffNode;
use super::packet::{Envelope, INLINE, Kind, Packet};
use super::peer::{Address, Peer};
use super::shm::control::Control;
use super::shm::inbox::Inbox;
use super::shm::neighbor::Neighbor;
use super::shm::pool::{Pool, Span};
use super::shm::ring::Reader;
use super::shm::slot::Outbound;
use super::writing;
use crate::base::error::Result;
use crate::datatype::Buffer;
use crate::error;
use crate::runtime::{self, deaths};
use crate::sys::sparse::Sparse;

/// What a chunk's slot holds.
#[derive(Clone, Copy)]
#[repr(C)]
struct ChunkHead {
    word: u64,
    /// Where the data is in the sender's arena, or zero if it follows.
    offset: u64,
    len: u64,
}

#[repr(C)]
struct ChunkSlot {
    head: ChunkHead,
    data: MaybeUninit<[u8; CHUNK_INLINE]>,
}

const CHUNK_INLINE: usize = INLINE - size_of::<ChunkHead>();

/// Leave to send one chunk, good until the next call on the endpoint.
#[derive(Clone, Copy)]
pub struct Room {
    pub len: usize,
    span: Option<Span>,
}

/// A place where packets arrive.
#[derive(Clone, Copy)]
pub enum Queue {
    Inbox,
    Ring(usize),
    Network,
}

struct Inbound {
    reader: Reader,
    peer: Peer,
    /// The ring's number in the arena.
    number: u32,
    /// Absent if the writer had already ended when its ring was found, or has been unmapped.
    writer: Option<&'static Neighbor>,
    usage: recall::Usage,
}

/// An `Option` for which zeros are `None`.
#[derive(Clone, Copy, Zeroable)]
#[repr(u8)]
enum RingPlace {
    None,
    Some(u8),
}

pub struct Endpoint {
    me: Address,
    /// It talks only to the endpoints of the lanes with this number.
    lane: usize,
    control: &'static Control,
    /// By peer. Only those of this node have one.
    links: Sparse<Option<Box<Link>>>,
    off_node: Option<Box<OffNode>>,
    inbox: Inbox,
    inbound: Vec<Inbound>,
    /// By peer: its place in `inbound`.
    ring_of: Sparse<RingPlace>,
    by_cookie: FxHashMap<u64, Peer>,
    pool: Pool,
    /// The peers that may hold pages of the pool.
    lessees: Vec<Peer>,
    pushes: u64,
    /// How often a packet of the layer above has been found in the inbox.
    inbox_packets: u64,
    /// The dead processes, to and from which nothing travels any more.
    buried: FxHashSet<deaths::Name>,
}

impl Endpoint {
    /// There is one endpoint for each lane, made after [`super::peer::create`].
    pub fn open(lane: usize) -> Result<Self> {
        let (settings, control) = (&skein_settings::get().transport, Peer::me().neighbor()?.open_lane(lane)?);
        Ok(Self {
            me: Peer::me().address(),
            links: Sparse::EMPTY,
            off_node: None,
            lane,
            control,
            inbox: control.inbox(),
            inbound: Vec::new(),
            ring_of: Sparse::EMPTY,
            by_cookie: FxHashMap::default(),
            pool: Pool::new(burial::safe_pool_size(if lane == 0 {
                settings.pool_size
            } else {
                settings.pool_size / 2
            })),
            lessees: Vec::new(),
            pushes: 0,
            inbox_packets: 0,
            buried: FxHashSet::default(),
        })
    }

    /// Makes sure of a link to `peer`. Everything that sends needs one.
    #[inline]
    pub fn connect(&mut self, peer: Peer) -> Result {
        if matches!(self.links.get(peer.index()), Some(Some(_))) { Ok(()) } else { self.add_link(peer) }
    }

    pub fn is_connected(&self, peer: Peer) -> bool {
        self.neighbor(peer).is_some() || self.is_off_node(peer)
    }

    #[inline(never)]
    fn add_link(&mut self, peer: Peer) -> Result {
        if self.is_off_node(peer) {
            return Ok(());
        }
        self.check_unburied(peer)?;
        if !peer.is_on_node() {
            let closed = || error!(Intern, "a process on another node was met before the network was opened");
            return self.off_node().ok_or_else(closed)?.connect(peer);
        }
        let neighbor = peer.neighbor()?;
        *peer.entry(&mut self.links) = Some(Box::new(Link::new(neighbor, neighbor.lane(self.lane)?)));
        Ok(())
    }

    /// Takes the network into use, if it is open.
    pub fn attach_network(&mut self, on_loss: fn()) -> Result {
        if let Some(network) = fabric::network().filter(|_| self.off_node.is_none()) {
            network.start(on_loss)?;
            self.off_node = Some(Box::new(OffNode::new(network)));
        }
        Ok(())
    }

    #[inline(always)]
    pub fn off_node(&mut self) -> Option<&mut OffNode> {
        self.off_node.as_deref_mut()
    }

    #[inline(always)]
    pub fn has_network(&self) -> bool {
        self.off_node.is_some()
    }

    /// Whether `peer`, to which there is a link or from which a packet has come, is on another node.
    #[inline]
    pub fn is_off_node(&self, peer: Peer) -> bool {
        off_node(&self.off_node, peer).is_some()
    }

    /// The peer, if it is on this node and there is a link to it.
    pub fn neighbor(&self, peer: Peer) -> Option<&'static Neighbor> {
        Some(self.links.get(peer.index())?.as_ref()?.neighbor())
    }

    /// Sends a whole message if that takes nothing but a slot in a ring. This is the hottest path.
    ///
    /// # Safety
    /// `data` is readable for `len` bytes, and `len` is at most [`INLINE`].
    #[inline(always)]
    pub unsafe fn push_small(&mut self, peer: Peer, envelope: Envelope, data: *const u8, len: usize) -> bool {
        let Some(Some(link)) = self.links.get_mut(peer.index()) else { return false };
        // SAFETY: the caller's promise.
        !link.is_congested() && link.push_to_ring(unsafe { Outbound::from_raw(Kind::Small, envelope, data, len) })
    }

    /// Sends a packet that is not a chunk, if there is room.
    pub fn push(&mut self, peer: Peer, kind: Kind, envelope: Envelope, data: &[u8]) -> bool {
        // SAFETY: it is a slice.
        unsafe { self.push_raw(peer, kind, envelope, data.as_ptr(), data.len()) }
    }

    /// Like [`Endpoint::push`], for the user's data, which need not be initialised.
    ///
    /// # Safety
    /// `data` is readable for `len` bytes.
    pub unsafe fn push_raw(&mut self, peer: Peer, kind: Kind, envelope: Envelope, data: *const u8, len: usize) -> bool {
        assert!(len <= INLINE && !kind.is_chunk());
        // SAFETY: the caller's promise, and the length was checked.
        let pushed = unsafe {
            match off_node(&self.off_node, peer) {
                None => link(&mut self.links, peer).push(Outbound::from_raw(kind, envelope, data, len), &self.me),
                Some(off_node) => {
                    let (label, fill) = (Label { kind, envelope, word: 0 }, |into| data.copy_to(into, len));
                    off_node.has_room(peer).then(|| off_node.push(peer, label, len, fill)).is_some()
                }
            }
        };
        self.pushes += u64::from(pushed);
        pushed
    }

    /// Grows with every packet that is sent other than by [`Endpoint::push_small`].
    pub fn pushes(&self) -> u64 {
        self.pushes
    }

    /// Grows with every packet that is sent to an on-node peer. This looks at all links.
    pub fn written(&self) -> u64 {
        self.links.iter().flatten().map(|link| link.written()).fold(0, u64::wrapping_add)
    }

    /// Whether `peer` asks senders to keep their data until it is wanted.
    #[inline]
    pub fn is_congested(&mut self, peer: Peer) -> bool {
        off_node(&self.off_node, peer)
            .map_or_else(|| link(&mut self.links, peer).is_congested(), |off_node| off_node.is_congested(peer))
    }

    /// Finds room for a chunk of up to `len` bytes, of a message of `whole` bytes.
    #[inline]
    pub fn room(&mut self, peer: Peer, len: usize, whole: usize) -> Option<Room> {
        if let Some(off_node) = off_node(&self.off_node, peer) {
            return off_node.has_room(peer).then(|| Room { len: len.min(off_node.network.longest_chunk), span: None });
        }
        let (link, len) = (link(&mut self.links, peer), len.min(writing::chunk(whole)));
        if !link.has_room() {
            return None;
        }
        if len <= CHUNK_INLINE {
            return Some(Room { len, span: None });
        }
        match self.pool.span(&link.lease, len) {
            Some(span) => Some(Room { len: span.len, span: Some(span) }),
            None => self.room_in_new_page(peer, len),
        }
    }

    fn room_in_new_page(&mut self, peer: Peer, len: usize) -> Option<Room> {
        let mut link = link(&mut self.links, peer);
        let consumed = link.consumed();
        self.pool.reclaim(&mut link.lease, consumed);
        if !self.pool.extend(&mut link.lease) && !link.lease.is_full() {
            self.reclaim_all();
            link = self::link(&mut self.links, peer);
            self.pool.extend(&mut link.lease);
        }
        if link.lease.is_empty() {
            // Other peers hold the whole pool, and this one must not have to wait for them.
            return Some(Room { len: CHUNK_INLINE, span: None });
        }
        if !self.lessees.contains(&peer) {
            self.lessees.push(peer);
        }
        self.pool.span(&link.lease, len).map(|span| Room { len: span.len, span: Some(span) })
    }

    /// Says whether the peers that are `parting` have consumed all that the pool held for them. If everybody has, it
    /// gives the memory back: a process of another job keeps our arena mapped after we exit, so a parent would
    /// otherwise hold the pool of every child that it ever had.
    pub fn vacate_pool(&mut self, parting: impl Fn(Peer) -> bool) -> bool {
        self.reclaim_all();
        if self.lessees.is_empty() {
            self.pool.discard();
        }
        !self.lessees.iter().copied().any(parting)
    }

    /// Takes back all consumed pages.
    fn reclaim_all(&mut self) {
        self.lessees.retain(|&peer| {
            let link = link(&mut self.links, peer);
            let consumed = link.consumed();
            self.pool.reclaim(&mut link.lease, consumed);
            !link.lease.is_empty()
        });
    }

    /// Sends `room.len` bytes of `buffer` from `offset` on. It fails only if an inbox has filled up meanwhile.
    #[inline]
    pub fn push_chunk(&mut self, peer: Peer, room: Room, label: Label, buffer: Buffer, offset: usize) -> bool {
        assert!(offset + room.len <= buffer.bytes());
        if let Some(off_node) = off_node(&self.off_node, peer) {
            // SAFETY: the range is within the buffer, and the room is no longer than the network's chunks.
            unsafe { off_node.push(peer, label, room.len, |into| buffer.pack(offset, into, room.len)) };
            self.pushes += 1;
            return true;
        }
        let link = link(&mut self.links, peer);
        let head =
            ChunkHead { word: label.word, offset: room.span.map_or(0, |span| span.offset), len: room.len as u64 };
        let mut slot = ChunkSlot { head, data: MaybeUninit::uninit() };
        // SAFETY: the range is within the buffer, and the span or else the slot has room for it.
        let packet = unsafe {
            match room.span {
                None => buffer.pack(offset, slot.data.as_mut_ptr().cast(), room.len),
                Some(span) => link.policy.pack(buffer, offset, span.address, room.len),
            }
            let len = size_of::<ChunkHead>() + if room.span.is_none() { room.len } else { 0 };
            Outbound::from_raw(label.kind, label.envelope, (&raw const slot).cast(), len)
        };
        let pushed = link.push(packet, &self.me);
        self.pushes += u64::from(pushed);
        if pushed && room.span.is_some() {
            let written = link.written();
            link.lease.occupy(room.len, written);
            if offset + room.len == buffer.bytes()
                && let Some(next) = self.pool.span(&link.lease, buffer.bytes().min(writing::LONGEST_CHUNK / 4))
                && link.policy.wants_lines(next.address, next.len)
            {
                next.claim_lines();
            }
        }
        pushed
    }

    /// How many rings lead here.
    #[inline(always)]
    pub fn rings(&self) -> usize {
        self.inbound.len()
    }

    /// The ring from `peer`, if it has one.
    #[inline(always)]
    pub fn ring_from(&self, peer: Peer) -> Option<Queue> {
        match *self.ring_of.get(peer.index())? {
            RingPlace::None => None,
            RingPlace::Some(index) => Some(Queue::Ring(index.into())),
        }
    }

    /// Whether no packet waits in shared memory.
    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.inbound.iter().all(|ring| ring.reader.peek().is_none()) && self.inbox.peek().is_none()
    }

    /// The oldest packet of a queue, and who sent it. A chunk must go through [`Endpoint::open_chunk`].
    #[inline(always)]
    pub fn peek(&mut self, queue: Queue) -> Option<(Peer, Packet)> {
        match queue {
            Queue::Ring(index) => {
                let ring = &self.inbound[index];
                Some((ring.peer, ring.reader.peek()?))
            }
            Queue::Inbox => self.inbox.peek().and_then(|_| self.peek_inbox()),
            Queue::Network => self.off_node.as_ref()?.peek(),
        }
    }

    /// Looks at a ring up to `spins` times, until it has a packet.
    #[inline(always)]
    pub fn spin_on(&self, queue: Queue, spins: u32) -> Option<Packet> {
        let Queue::Ring(index) = queue else { return None };
        let reader = &self.inbound[index].reader;
        // `find_map` is not inlined, and the packet would go through memory.
        for _ in 0..spins {
            if let Some(packet) = reader.peek() {
                return Some(packet);
            }
        }
        None
    }

    #[inline(never)]
    fn peek_inbox(&mut self) -> Option<(Peer, Packet)> {
        loop {
            let (cookie, packet) = self.inbox.peek()?;
            match packet.kind {
                Kind::Hello => {
                    let mut address = Address::zeroed();
                    let on_node: [u64; Address::ON_NODE_BYTES / 8] = packet.record();
                    bytemuck::bytes_of_mut(&mut address)[..Address::ON_NODE_BYTES]
                        .copy_from_slice(bytemuck::bytes_of(&on_node));
                    if !self.buried.contains(&(address.job, address.rank)) {
                        let peer = Peer::introduce(address);
                        self.by_cookie.insert(cookie, peer);
                        if !peer.is_of_our_job() {
                            hold::announce();
                        }
                    }
                }
                _ if deaths::are_expected() && self.passes_over(cookie, packet) => {}
                Kind::Moved => {
                    let peer = self.by_cookie[&cookie];
                    let me = Peer::me().neighbor().unwrap_or_else(|error| runtime::fatal(&error));
                    *peer.entry(&mut self.ring_of) = RingPlace::Some(self.inbound.len() as u8);
                    let (number, writer) = (packet.envelope.source, peer.neighbor().ok());
                    let (reader, usage) = (Reader::new(me.ring(self.control, number)), recall::Usage::default());
                    self.inbound.push(Inbound { reader, peer, number, writer, usage });
                }
                Kind::Left => self.see_off(cookie)?,
                Kind::Recall => self.on_recall(Peer(packet.envelope.source), packet.record()),
                _ => {
                    self.note_inbox_packet();
                    return Some((self.by_cookie[&cookie], packet));
                }
            }
            self.inbox.consume();
        }
    }

    /// Points a chunk's packet at its data.
    #[inline]
    pub fn open_chunk(&self, queue: Queue, peer: Peer, packet: Packet) -> Packet {
        if let Queue::Network = queue {
            return packet;
        }
        // SAFETY: `push_chunk` put a head there.
        let head = unsafe { packet.data.cast::<ChunkHead>().read() };
        let data = if head.offset == 0 {
            packet.data.wrapping_add(size_of::<ChunkHead>())
        } else {
            let known = if let Queue::Ring(index) = queue { self.inbound[index].writer } else { None };
            let address = known.map_or_else(|| peer.neighbor(), Ok).and_then(|writer| writer.address(head.offset));
            address.unwrap_or_else(|error| runtime::fatal(&error))
        };
        Packet { word: head.word, data, len: head.len as usize, ..packet }
    }

    /// Gives the place of the packet that [`Endpoint::peek`] showed back to its sender.
    #[inline(always)]
    pub fn consume(&mut self, queue: Queue, kind: Kind) {
        let ring = match queue {
            Queue::Ring(index) => &mut self.inbound[index],
            Queue::Inbox => return self.inbox.consume(),
            Queue::Network => return self.off_node.iter_mut().for_each(|off_node| off_node.consume()),
        };
        if ring.reader.consume(kind.is_chunk())
            && let Some(writer) = ring.writer
        {
            writer.doorbell().ring();
        }
    }
}

/// What a chunk carries besides its data.
#[derive(Clone, Copy)]
pub struct Label {
    pub kind: Kind,
    pub envelope: Envelope,
    pub word: u64,
}

#[inline(always)]
fn off_node(off_node: &Option<Box<OffNode>>, peer: Peer) -> Option<&OffNode> {
    off_node.as_deref().filter(|off_node| off_node.is_connected(peer))
}

#[inline(always)]
fn link(links: &mut [Option<Box<Link>>], peer: Peer) -> &mut Link {
    links[peer.index()].as_deref_mut().expect("the peer was connected")
}
