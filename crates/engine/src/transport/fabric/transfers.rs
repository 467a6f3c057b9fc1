//! Reads and writes of other processes' memory: long messages, and the puts and gets of windows.
//!
//! A transfer is cut into pieces, and each has a *place* as a frame has. A short put or get goes through a *stage*,
//! a buffer that is registered already.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::sync::Arc;

use slab::Slab;

use super::api::{self, Context, MsgRma, Opaque, RmaIov, accepted};
use super::registry::Registry;
use super::resources::{Region, Remote, Resources};
use crate::sys::valgrind::quietly;

pub const PLACES: usize = 64;

/// The most that one operation moves, and that all do. Frames queue behind them, and each must end within the time
/// limit.
const LONGEST_PIECE: usize = 4 << 20;
const MOST_IN_FLIGHT: usize = 16 * LONGEST_PIECE;

const STAGES: usize = 128;
const STAGE: usize = 4 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Reading a message that its sender has offered.
    Message,
    /// The same into a GPU's memory.
    MessageToGpu,
    Get,
    /// It is over only once the data is in the target's memory.
    Put,
}

#[derive(Clone, Copy)]
pub struct Transfer {
    pub purpose: Purpose,
    pub local: *mut u8,
    pub remote: Remote,
    pub len: usize,
}

impl Transfer {
    fn is_staged(&self) -> bool {
        matches!(self.purpose, Purpose::Get | Purpose::Put) && self.len <= STAGE
    }

    /// Whether the local buffer is free as soon as the transfer has been started.
    pub fn is_buffered(&self) -> bool {
        self.purpose == Purpose::Put && self.is_staged()
    }
}

/// The other side of a transfer, and what its end is reported with.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub connection: usize,
    /// The provider's number for the peer.
    pub number: u64,
    pub token: u32,
}

struct UnderWay {
    transfer: Transfer,
    ticket: Ticket,
    stage: Option<*mut u8>,
    registration: Option<Arc<Region>>,
    /// The bytes that the provider has been asked for, or all once it has refused any.
    posted: usize,
    pieces_in_flight: usize,
    error: c_int,
    /// How many ticks it has had its turn without a piece being posted or ending.
    idle: u32,
}

struct Stages {
    free: Vec<*mut u8>,
    registration: Option<Arc<Region>>,
}

pub struct Transfers {
    longest_piece: usize,
    contexts: *mut Context,
    /// By place: the key of its transfer, and the length of its piece.
    pieces: [(usize, usize); PLACES],
    free_places: Vec<usize>,
    bytes_in_flight: usize,
    all: Slab<UnderWay>,
    /// Those that have bytes which the provider has not been asked for.
    unposted: VecDeque<usize>,
    /// Made at first use.
    stages: Option<Stages>,
    pub registry: Registry,
}

impl Transfers {
    /// `longest` is the provider's limit on one operation.
    pub fn new(longest: usize) -> Self {
        Self {
            longest_piece: longest.min(LONGEST_PIECE),
            contexts: vec![Context::default(); PLACES].leak().as_mut_ptr(),
            pieces: [(0, 0); PLACES],
            free_places: (0..PLACES).collect(),
            bytes_in_flight: 0,
            all: Slab::new(),
            unposted: VecDeque::new(),
            stages: None,
            registry: Registry::default(),
        }
    }

    /// Queues a transfer for [`Transfers::post`], unless no stage is free or its buffer cannot be registered.
    ///
    /// # Safety
    /// The local buffer stays valid until the transfer is reported, unless it [is buffered](Transfer::is_buffered).
    pub unsafe fn add(&mut self, resources: &mut Resources, transfer: Transfer, ticket: Ticket) -> Option<()> {
        let Transfer { purpose, local, len, .. } = transfer;
        let (stage, registration) = if transfer.is_staged() {
            let stages = self.stages(resources)?;
            (Some(stages.free.pop()?), stages.registration.clone())
        } else if purpose == Purpose::MessageToGpu {
            (None, Some(self.registry.gpu.cover(resources, local.addr()..local.addr() + len)?))
        } else if resources.needs_local_regions() {
            let access = if purpose == Purpose::Put { api::WRITE } else { api::READ };
            let start = local.expose_provenance();
            (None, Some(self.registry.cover(resources, start..start + len, access)?))
        } else {
            (None, None)
        };
        if let Some(stage) = stage.filter(|_| purpose == Purpose::Put) {
            // SAFETY: the caller's promise, and the transfer is no longer than a stage.
            unsafe { stage.copy_from_nonoverlapping(local, len) };
        }
        let new = UnderWay { transfer, ticket, stage, registration, posted: 0, pieces_in_flight: 0, error: 0, idle: 0 };
        self.unposted.push_back(self.all.insert(new));
        Some(())
    }

    fn stages(&mut self, resources: &mut Resources) -> Option<&mut Stages> {
        if self.stages.is_none() {
            let memory = vec![0u8; STAGES * STAGE];
            let registration =
                resources.register_locally(memory.as_ptr(), memory.len(), api::READ | api::WRITE).ok()?;
            let free = memory.leak().chunks_mut(STAGE).map(<[u8]>::as_mut_ptr).collect();
            self.stages = Some(Stages { free, registration: registration.map(Arc::new) });
        }
        self.stages.as_mut()
    }

    /// The transfer whose next piece is to be posted now, and the place for that.
    #[inline]
    fn next(&self) -> Option<(usize, usize)> {
        let key = *self.unposted.front().filter(|_| self.bytes_in_flight < MOST_IN_FLIGHT)?;
        Some((key, *self.free_places.last()?))
    }

    /// Whether a piece waits for the provider alone.
    #[inline]
    pub fn is_due(&self) -> bool {
        self.next().is_some()
    }

    /// Posts what the provider takes. `report` gets the token and the error number, or zero, of each that is over.
    #[inline(never)]
    pub fn post(&mut self, resources: &Resources, mut report: impl FnMut(u32, c_int)) {
        while let Some((key, place)) = self.next() {
            let this = &mut self.all[key];
            let len = self.longest_piece.min(this.transfer.len - this.posted);
            // SAFETY: the promise made to `add`, and the place is kept until its completion.
            let status =
                quietly(|| unsafe { this.post_piece(resources, len, self.contexts.wrapping_add(place).cast()) });
            let error = match accepted(status) {
                Ok(false) => return,
                Ok(true) => {
                    (this.posted, this.pieces_in_flight) = (this.posted + len, this.pieces_in_flight + 1);
                    (self.pieces[place], self.bytes_in_flight) = ((key, len), self.bytes_in_flight + len);
                    self.free_places.pop();
                    0
                }
                Err(error) => {
                    this.posted = this.transfer.len;
                    error
                }
            };
            if this.posted == this.transfer.len {
                self.unposted.pop_front();
            }
            self.advance(key, error, &mut report);
        }
    }

    /// Takes in a completion, if its context is that of a piece.
    pub fn complete(&mut self, context: usize, error: c_int, report: impl FnOnce(u32, c_int)) {
        let place = context.wrapping_sub(self.contexts.addr()) / size_of::<Context>();
        let Some(&(key, len)) = self.pieces.get(place) else { return };
        self.free_places.push(place);
        self.bytes_in_flight -= len;
        self.all[key].pieces_in_flight -= 1;
        self.advance(key, error, report);
    }

    fn advance(&mut self, key: usize, error: c_int, report: impl FnOnce(u32, c_int)) {
        let this = &mut self.all[key];
        (this.error, this.idle) = (this.error.max(error), 0);
        if this.posted < this.transfer.len || this.pieces_in_flight > 0 {
            return;
        }
        let UnderWay { transfer, ticket, stage, error, .. } = self.all.remove(key);
        if let Some((stage, stages)) = stage.zip(self.stages.as_mut()) {
            if transfer.purpose == Purpose::Get && error == 0 {
                // SAFETY: the promise made to `add`, and the provider has filled that much of the stage.
                unsafe { transfer.local.copy_from_nonoverlapping(stage, transfer.len) };
            }
            stages.free.push(stage);
        }
        report(ticket.token, error);
    }

    /// Counts a tick for each transfer that waits for the provider, and gives those with their connections and counts.
    pub fn tick(&mut self) -> impl Iterator<Item = (Transfer, usize, u32)> {
        let refused = self.next().map(|(key, _)| key);
        let waiting = self.all.iter_mut().filter(move |(key, this)| this.pieces_in_flight > 0 || refused == Some(*key));
        waiting.map(|(_, this)| {
            this.idle = this.idle.saturating_add(1);
            (this.transfer, this.ticket.connection, this.idle)
        })
    }
}

impl UnderWay {
    /// # Safety
    /// The next `len` bytes of the local buffer, and the context, stay valid until the completion.
    unsafe fn post_piece(&self, resources: &Resources, len: usize, context: Opaque) -> isize {
        let (ep, Transfer { purpose, local, remote: Remote { address, key }, .. }) = (resources.ep, self.transfer);
        let (local, address) = (self.stage.unwrap_or(local).wrapping_add(self.posted), address + self.posted as u64);
        let (mut descriptor, number) = (Region::descriptor(self.registration.as_deref()), self.ticket.number);
        if purpose != Purpose::Put {
            // SAFETY: the caller's promise.
            return unsafe { ((*ep).rma.read)(ep, local, len, descriptor, number, address, key, context) };
        }
        let message = MsgRma {
            msg_iov: &libc::iovec { iov_base: local.cast(), iov_len: len },
            desc: &mut descriptor,
            iov_count: 1,
            addr: number,
            rma_iov: &RmaIov { addr: address, len, key },
            rma_iov_count: 1,
            context,
            data: 0,
        };
        // SAFETY: the caller's promise, and the provider copies the message.
        unsafe { ((*ep).rma.writemsg)(ep, &message, api::COMPLETION | api::DELIVERY_COMPLETE) }
    }
}
