//! A process of this node, seen through its arena. This process is its own neighbor.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use super::arena;
use super::control::Control;
use super::doorbell::Doorbell;
use super::handover::open;
use super::ring::Ring;
use super::segments::Segments;
use crate::base::error::{Class, Error, Result};
use crate::runtime::deaths;
use crate::sys::{cma, mapping};
use crate::transport::peer::Address;

/// What it gives out as `static` lasts as long as it does: see [`Peer::neighbor`](crate::transport::Peer::neighbor).
pub struct Neighbor {
    owner: Address,
    segments: Arc<Segments>,
    control: &'static Control,
    cma: OnceLock<bool>,
}

impl Neighbor {
    pub(in crate::transport) fn own(owner: Address) -> io::Result<Self> {
        let arena = arena::own();
        let own = Self::new(owner, arena.segments.clone(), arena.address(0)?);
        own.control.make_own();
        Ok(own)
    }

    pub(in crate::transport) fn attach(owner: Address) -> Result<Self> {
        let segments = Arc::<Segments>::default();
        let base = segments.address(0, || open(&owner)).map_err(|why| out_of_reach(&owner, why))?;
        Ok(Self::new(owner, segments, base))
    }

    fn new(owner: Address, segments: Arc<Segments>, base: *mut u8) -> Self {
        // SAFETY: an arena starts with its control block, and `segments` keeps that mapped.
        let control = unsafe { &*base.cast::<Control>() };
        Self { owner, segments, control, cma: OnceLock::new() }
    }

    #[inline]
    pub fn control(&self) -> &'static Control {
        self.control
    }

    #[inline]
    pub fn doorbell(&self) -> &'static Doorbell {
        &self.control.signals.doorbell
    }

    /// Gives a dead neighbor's memory back. Pointers into it stay valid, and find zeros.
    pub(in crate::transport) fn blank(&self) {
        self.segments.blank();
    }

    /// The block that has a lane's queues. For one past the first, the neighbor has wished for lanes.
    pub(in crate::transport) fn lane(&self, lane: usize) -> Result<&'static Control> {
        let Some(place) = lane.checked_sub(1) else { return Ok(self.control) };
        let identity = &self.control.identity;
        let first = self.address(identity.lanes_offset.load(Relaxed))?;
        // SAFETY: the owner has set aside that many, for which zeros are valid.
        let control = unsafe { &*first.cast::<Control>().add(place) };
        // Whoever comes first writes it, so that a lane which is never used takes no memory.
        control.identity.slots.store(identity.slots.load(Relaxed), Relaxed);
        Ok(control)
    }

    /// The same for this process, as it opens the lane.
    pub(in crate::transport) fn open_lane(&self, lane: usize) -> Result<&'static Control> {
        let control = self.lane(lane)?;
        if lane > 0 {
            arena::own().add_rings(&control.identity, skein_settings::get().transport.rings.div_ceil(2));
        }
        Ok(control)
    }

    fn rings(&self, lane: &Control) -> Result<*mut u8> {
        self.address(lane.identity.ring_offset.load(Relaxed))
    }

    /// Takes one of the rings of the neighbor's `lane`, if any is free and they can be mapped.
    pub(in crate::transport) fn claim_ring(&self, lane: &Control) -> Option<u32> {
        lane.claim_ring().filter(|&index| self.rings(lane).inspect_err(|_| lane.release_ring(index)).is_ok())
    }

    /// One of this process's rings, or one that it has claimed.
    pub(in crate::transport) fn ring(&self, lane: &'static Control, index: u32) -> Ring {
        // SAFETY: that is where the rings are mapped.
        unsafe { lane.ring(self.rings(lane).expect("the rings are mapped"), index) }
    }

    /// Where the neighbor's block at `offset` is in this process. The address stays valid while the block lives.
    #[inline]
    pub fn address(&self, offset: u64) -> Result<*mut u8> {
        self.segments.address(offset, || open(&self.owner)).map_err(|why| out_of_reach(&self.owner, why))
    }

    /// The same for a caller that can do without, and so spares a limited address space.
    pub fn address_if_cheap(&self, offset: u64) -> Option<*mut u8> {
        // A segment is no longer than its offsets are high.
        self.segments
            .mapped(offset)
            .or_else(|| mapping::can_spare(offset as usize).then(|| self.address(offset).ok())?)
    }

    /// The neighbor's pid, if [`cma`] works on it. The first call finds out by reading its cookie, which also
    /// catches a pid from another namespace.
    pub fn cma(&self) -> Option<libc::pid_t> {
        let works = self.cma.get_or_init(|| {
            let mut cookie = 0u64;
            let local = &mut [cma::piece(&raw mut cookie as usize, size_of::<u64>())];
            let remote = &mut [cma::piece(self.owner.cookie_address as usize, size_of::<u64>())];
            // SAFETY: the local piece is `cookie`.
            skein_settings::get().transport.cma
                && unsafe { cma::read(self.owner.pid, local, remote) }.is_ok()
                && cookie == self.control.identity.cookie.load(Relaxed)
        });
        works.then_some(self.owner.pid)
    }

    /// Where the cookie is in this process.
    pub(in crate::transport) fn cookie_address(&self) -> u64 {
        self.control.identity.cookie.as_ptr() as u64
    }
}

/// The class is [`Class::NoMem`] if this process has run out of something. Otherwise the owner may have left,
/// and in a job that survives deaths this waits for the launcher to say so.
#[cold]
fn out_of_reach(&Address { job, rank, pid, .. }: &Address, why: io::Error) -> Error {
    let is_shortage =
        why.kind() == io::ErrorKind::OutOfMemory || matches!(why.raw_os_error(), Some(libc::EMFILE | libc::ENFILE));
    if !is_shortage && let Some(death) = deaths::inquest((job, rank)) {
        return death;
    }
    let class = if is_shortage { Class::NoMem } else { Class::Other };
    Error::new(class, format_args!("cannot reach the shared memory of rank {rank} (process {pid}): {why}"))
}
