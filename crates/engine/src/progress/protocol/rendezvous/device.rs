//! Messages to and from a GPU's memory.
//!
//! A short one is copied to the host and sent eagerly. A long one is offered. On one node the offer names the sender's
//! allocation, and a receiver whose buffer is on a GPU too maps that, has the GPU copy, and says that it is done. Between
//! nodes the NIC may reach a GPU's memory as it does the host's. Any other receiver accepts, and the data is streamed through a pipeline at each end that has a GPU.

use bytemuck::Zeroable;
use rustc_hash::FxHashMap;

use super::{Fetch, Offer, Stream};
use crate::base::error::{Error, Result};
use crate::base::handle::Id;
use crate::datatype::{Buffer, Inflow, Outflow};
use crate::error;
use crate::object::{Route, Team};
use crate::progress::request::Request;
use crate::progress::request::entry::{Phase, Stage};
use crate::progress::{Lane, LaneId};
use crate::sys::gpu::{self, Context, Export, MappingKey, Mappings};
use crate::transport::Peer;
use crate::transport::arena::{self, Block};
use crate::transport::endpoint::Label;
use crate::transport::fabric::Remote;
use crate::transport::packet::{Envelope, Kind};

/// The tag of a packet of data that stands for all the rest of its message, which the sender could not read.
pub(super) const SPOILT: i32 = 1;

/// The table of exports starts afresh when it has so many, as nothing tells of the allocations that are freed.
const MOST_EXPORTS: usize = 1024;

#[derive(Default)]
pub(in crate::progress) struct Devices {
    /// By the request. Its id tells what an operation that has failed left to the next with its index.
    outflows: FxHashMap<u32, (Id, Outflow)>,
    inflows: FxHashMap<u32, (Id, Inflow)>,
    /// By an allocation's id: its [`Export`] in the arena, unless the driver has refused that.
    exports: FxHashMap<u64, Option<Listed>>,
    mappings: Mappings,
    copies: Vec<PeerCopy>,
}

/// A block that holds an [`Export`]. Dropping it withdraws that.
struct Listed(Block);

impl Listed {
    fn new(export: Export) -> Option<Self> {
        let block = arena::allocate(size_of::<Export>()).ok()?;
        // SAFETY: the block is long enough and aligned. The packet that names it publishes it.
        unsafe { block.as_ptr().cast::<Export>().write(export) };
        Some(Self(block))
    }

    fn get(&self) -> Export {
        // SAFETY: it was written in `new`.
        unsafe { self.0.as_ptr().cast::<Export>().read() }
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        // SAFETY: as in `new`. Peers only compare it with what it was.
        unsafe { self.0.as_ptr().cast::<Export>().write_volatile(Export::zeroed()) };
    }
}

/// A receive that a GPU is filling from its sender's memory.
struct PeerCopy {
    request: Request,
    context: &'static Context,
    mapping: MappingKey,
}

impl Devices {
    pub(super) fn is_copying(&self) -> bool {
        !self.copies.is_empty()
    }
}

/// Lets go of other processes' memory, so that they can really free it.
pub fn close_gpu_mappings() {
    LaneId::all().for_each(|lane| lane.with(|lane| lane.devices.mappings.clear()));
}

/// Runs the `barrier` of a team, after which no member maps memory that another had freed before it. Such a mapping keeps
/// the memory from being reused, and can make the program's own IPC fail at those addresses.
pub fn release_freed_gpu_memory(team: &Team, barrier: impl FnOnce() -> Result) -> Result {
    let is_alive = |id: u64, listed: &Listed| {
        gpu::locate(listed.get().start).map_or(true, |found| found.allocation().is_some_and(|it| it.id == id))
    };
    for lane in LaneId::all() {
        lane.with(|lane| lane.devices.exports.retain(|&id, listed| listed.as_ref().is_none_or(|it| is_alive(id, it))));
    }
    barrier()?;
    let is_withdrawn = |owner: u32, place: u64, export: Export| {
        // Only a member is sure to be mapped still.
        let owner = team.remote_group().rank_of(Peer(owner)).and_then(|_| Peer(owner).neighbor().ok());
        let place = owner.and_then(|owner| owner.address(place).ok());
        // SAFETY: it lies in the owner's arena, and any bits make an export.
        place.is_some_and(|place| unsafe { place.cast::<Export>().read_volatile() } != export)
    };
    LaneId::all().for_each(|lane| lane.with(|lane| lane.devices.mappings.close_withdrawn(is_withdrawn)));
    Ok(())
}

/// The sender's side.
impl Lane {
    /// Whether a receiver on a GPU could copy the message by itself.
    pub(in crate::progress) fn suits_ipc(&self, peer: Peer, buffer: Buffer) -> bool {
        !self.endpoint.is_off_node(peer) && buffer.suits_ipc()
    }

    /// [`Lane::start_eager`] and [`Lane::queue_eager`], with one copy from the GPU before anything is sent.
    #[cold]
    pub(in crate::progress) fn send_eagerly_from_device(
        &mut self,
        route: Route,
        tag: i32,
        buffer: Buffer,
        request: impl FnOnce(&mut Self) -> Result<Request>,
    ) -> Result<Request> {
        // SAFETY: the buffer is only read, and what is left of the message is sent from the buffer itself.
        let rest = unsafe { buffer.packed_on_host(false, |copy| Ok(self.start_eager(route, tag, copy))) }?;
        let Some(rest) = rest else { return Ok(Request::COMPLETE) };
        let request = request(self);
        self.queue_eager(request, rest, buffer)
    }

    /// The place for the offer of a send from a GPU: its address, and its allocation's [`Export`] in the arena.
    #[cold]
    pub(super) fn export(&mut self, index: u32, peer: Peer) -> Option<Remote> {
        let buffer = self.entries[index].buffer();
        let (start, allocation) = buffer.device_bytes().filter(|_| self.suits_ipc(peer, buffer))?;
        let exports = &mut self.devices.exports;
        if exports.len() >= MOST_EXPORTS && !exports.contains_key(&allocation.id) {
            // A receiver reads the export while the send is on offer.
            let offers = self.entries.iter().filter(|entry| matches!(entry.stage, Stage::Offered(_)));
            let offered = Vec::from_iter(offers.filter_map(|entry| entry.buffer().footprint().start()));
            let is_offered = |export: Export| offered.iter().any(|at| (export.start..export.end).contains(at));
            exports.retain(|_, listed| listed.as_ref().map(Listed::get).is_some_and(is_offered));
        }
        let listed = exports.entry(allocation.id).or_insert_with(|| Listed::new(allocation.export().ok()?));
        Some(Remote { address: start as u64, key: listed.as_ref()?.0.offset() })
    }

    /// [`Lane::push_stream`] from a GPU. No receiver reads such a message by its claim.
    #[cold]
    pub(super) fn push_device_stream(&mut self, index: u32, stream: &mut Stream) -> bool {
        let mut envelope = Envelope { context: 0, source: stream.receive, tag: 0 };
        // A send that a fault has aborted goes on to its end.
        while stream.from < stream.len && self.entries[index].error.as_ref().is_none_or(Error::is_fault) {
            let data = match self.outflow_at(index, stream) {
                Ok(data) => data,
                Err(error) => {
                    self.entries[index].error = Some(error);
                    break;
                }
            };
            let label = Label { kind: Kind::Data, envelope, word: stream.from as u64 };
            let Some(room) = self.endpoint.room(stream.peer, data.bytes(), stream.len) else { return false };
            if !self.endpoint.push_chunk(stream.peer, room, label, data, 0) {
                return false;
            }
            stream.from += room.len;
            self.counters.pipeline_bytes += room.len as u64;
        }
        self.devices.outflows.remove(&index);
        envelope.tag = SPOILT;
        let label = Label { kind: Kind::Data, envelope, word: 0 };
        stream.from == stream.len
            || (self.endpoint.room(stream.peer, 0, 0))
                .is_some_and(|room| self.endpoint.push_chunk(stream.peer, room, label, Buffer::empty(), 0))
    }

    fn outflow_at(&mut self, index: u32, stream: &Stream) -> Result<Buffer<'static>> {
        let entry = &self.entries[index];
        let outflow = flow(&mut self.devices.outflows, index, entry.id, || Outflow::new(stream.len))?;
        // SAFETY: it is the send's buffer, and the outflow goes before the send completes.
        unsafe { outflow.at(entry.buffer(), stream.from) }
    }
}

/// The flow of the request with this index and id, which is made if there is none.
fn flow<T>(
    flows: &mut FxHashMap<u32, (Id, T)>,
    index: u32,
    id: Id,
    make: impl FnOnce() -> Result<T>,
) -> Result<&mut T> {
    if flows.get(&index).is_none_or(|(known, _)| *known != id) {
        flows.insert(index, (id, make()?));
    }
    Ok(&mut flows.get_mut(&index).expect("it is there").1)
}

/// The receiver's side.
impl Lane {
    /// [`Lane::fill`] on a GPU, of a range within the message. All has landed once the last byte has come, or else after
    /// [`Lane::finish_inflow`].
    #[cold]
    pub(in crate::progress) fn fill_device(&mut self, index: u32, offset: usize, data: *const u8, len: usize) {
        let entry = &self.entries[index];
        let (buffer, whole) = (entry.buffer(), entry.status.bytes);
        // SAFETY: callers pass `len` readable bytes, and the inflow goes before the receive completes.
        let outcome = unsafe {
            match len {
                0 => Ok(()),
                _ if len == whole => buffer.try_unpack(0, data, len),
                _ => flow(&mut self.devices.inflows, index, entry.id, || Inflow::new(whole))
                    .and_then(|inflow| inflow.put(buffer, offset, data, len)),
            }
        };
        self.entries[index].note(outcome);
        if offset + len == whole {
            self.finish_inflow(index);
        }
    }

    #[cold]
    pub(in crate::progress) fn finish_inflow(&mut self, index: u32) {
        let entry = &mut self.entries[index];
        if let Some((_, inflow)) = self.devices.inflows.remove(&index).filter(|(id, _)| *id == entry.id) {
            // SAFETY: it is the receive's buffer.
            let outcome = unsafe { inflow.finish(entry.buffer()) };
            entry.note(outcome);
        }
    }

    /// The sender has given up on a message.
    #[cold]
    pub(super) fn on_spoilt(&mut self, index: u32, fetch: Fetch) {
        self.entries[index].note(Err(error!(Other, "the sender could not read the message from its GPU buffer")));
        self.update_fetch(index, Fetch { missing: 0, ..fetch });
    }

    /// Starts to copy an exported message from GPU to GPU, and says whether it could.
    #[cold]
    pub(super) fn start_peer_copy(&mut self, index: u32, sender: Peer, offer: &Offer) -> bool {
        let entry = &self.entries[index];
        let Some((to, allocation)) = entry.buffer().device_bytes().filter(|_| skein_settings::get().gpu.gpu_ipc) else {
            return false;
        };
        let Ok(place) = sender.neighbor().and_then(|sender| sender.address(offer.place.key)) else { return false };
        // SAFETY: the sender keeps the export there until it is answered.
        let (export, context) = (unsafe { place.cast::<Export>().read() }, allocation.context);
        let Some((mapping, mapped)) = self.devices.mappings.acquire(sender.0, export, offer.place.key, context) else {
            return false;
        };
        let from = mapped + (offer.place.address as usize - export.start);
        // SAFETY: neither the receive nor the send completes, and the mapping stays, until the queue is idle.
        let copy = |queue: gpu::Queue| unsafe { queue.copy(to, from, entry.status.bytes) };
        if context.queue(gpu::Stream::Peers).and_then(copy).is_err() {
            self.devices.mappings.release(mapping);
            return false;
        }
        self.devices.copies.push(PeerCopy { request: Request(entry.id), context, mapping });
        // No doorbell rings when a copy lands, so the lane must keep looking.
        self.stalled.receives.insert(index);
        true
    }

    /// Completes the receives whose copies have landed, and says whether there were any.
    #[cold]
    pub(super) fn end_peer_copies(&mut self) -> bool {
        let mut contexts = Vec::new();
        for copy in &self.devices.copies {
            if !contexts.contains(&copy.context) {
                contexts.push(copy.context);
            }
        }
        let before = self.devices.copies.len();
        for context in contexts {
            let is_idle = context.queue(gpu::Stream::Peers).and_then(|queue| queue.is_idle());
            if !matches!(is_idle, Ok(false)) {
                for copy in Vec::from_iter(self.devices.copies.extract_if(.., |copy| copy.context == context)) {
                    self.end_peer_copy(copy, is_idle.clone().err());
                }
            }
        }
        self.devices.copies.len() < before
    }

    fn end_peer_copy(&mut self, PeerCopy { request, mapping, .. }: PeerCopy, fault: Option<gpu::Fault>) {
        // This comes first, since the sender may free its memory as soon as it hears.
        self.devices.mappings.release(mapping);
        let Some(entry) = self.entries.find(request).filter(|entry| entry.phase == Phase::Active) else { return };
        let Stage::Fetching(fetch) = entry.stage else { return };
        let error: Option<Error> = fault.map(|fault| entry.buffer().write_failure(fault));
        entry.note(error.map_or(Ok(()), Err));
        self.counters.gpu_ipc_bytes += fetch.missing as u64;
        self.update_fetch(request.index(), Fetch { missing: 0, ..fetch });
    }
}
