//! The start of every arena: what another process needs in order to reach its owner.

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use super::doorbell::Doorbell;
use super::inbox::{Inbox, Positions};
use super::presence::{Presence, Workload};
use super::ring::Ring;
use super::slot::{Slot, Slots};
use crate::sys::cpu::Padded;

/// The most rings that one process polls.
pub const MOST_RINGS: usize = 32;

/// The most slots in an inbox or a ring.
pub const MOST_SLOTS: usize = 256;

pub const MOST_LANES: usize = 16;

/// Each lane past the first has one too, of which it uses only the queues.
#[repr(C)]
pub struct Control {
    pub(super) identity: Identity,
    pub signals: Padded<Signals>,
    pub presence: Padded<Presence>,
    pub workloads: [Padded<Workload>; MOST_LANES],
    /// A bit for each ring that has a writer.
    rings_claimed: Padded<AtomicU32>,
    rings_consumed: [Padded<AtomicU64>; MOST_RINGS],
    inbox_positions: Positions,
    inbox_slots: [Slot; MOST_SLOTS],
}

/// Written once. That is before any other process knows of the arena, but for what belongs to the lanes past the first.
#[repr(C)]
pub(super) struct Identity {
    /// A random number that proves that this is the arena of an address.
    pub cookie: AtomicU64,
    pub slots: AtomicU32,
    pub rings: AtomicU32,
    /// The offset of the rings' slots.
    pub ring_offset: AtomicU64,
    /// That of the other lanes' control blocks.
    pub lanes_offset: AtomicU64,
}

/// Read around every send and seldom written, so it stays in every sender's cache.
#[repr(C)]
pub struct Signals {
    /// Wakes the threads that wait in MPI calls.
    pub doorbell: Doorbell,
    /// Wakes the helper thread, if there is one.
    pub helper_doorbell: Doorbell,
    /// A bit for each lane in which so much unexpected data waits that senders should keep theirs.
    pub congested: AtomicU32,
    /// The owner has had time to fill its windows up to the one with this number.
    pub windows_filled: AtomicU64,
}

impl Signals {
    #[inline(always)]
    pub fn is_congested(&self) -> bool {
        self.congested.load(Relaxed) != 0
    }
}

/// Stands for this process's own until the arena is made.
static NONE: MaybeUninit<Control> = MaybeUninit::zeroed();
static OWN: AtomicPtr<Control> = AtomicPtr::new(NONE.as_ptr().cast_mut());

/// This process's own. Before start-up it is one in which nothing is pending.
#[inline(always)]
pub fn own() -> &'static Control {
    // SAFETY: zeros are a valid `Control`, and an arena is mapped for good before its address is stored.
    unsafe { &*OWN.load(Relaxed) }
}

impl Control {
    pub(super) fn make_own(&'static self) {
        OWN.store(ptr::from_ref(self).cast_mut(), Relaxed);
    }

    fn open_workloads(&self) -> impl Iterator<Item = &Workload> {
        let lanes = self.presence.lanes();
        self.workloads[..=lanes.ilog2() as usize % MOST_LANES].iter().map(|workload| &workload.0)
    }

    /// Whether the owner has an operation under way.
    pub fn is_pending(&self) -> bool {
        self.open_workloads().any(Workload::is_pending)
    }

    /// Whether the owner has something that waits for room in a receiver's queue.
    pub fn is_backlogged(&self) -> bool {
        self.open_workloads().any(Workload::is_backlogged)
    }

    /// Sets the owner's progress thread to work, if it has one.
    pub fn summon(&self) {
        self.presence.summon(&self.signals.doorbell);
    }

    fn slots(&self) -> usize {
        self.identity.slots.load(Relaxed) as usize
    }

    pub(in crate::transport) fn inbox(&'static self) -> Inbox {
        Inbox { slots: Slots::new(&self.inbox_slots[..self.slots()]), positions: &self.inbox_positions }
    }

    /// Takes one of the owner's rings, if any is free.
    pub(super) fn claim_ring(&self) -> Option<u32> {
        // Acquire: pairs with the Release in `Arena::add_rings`.
        let rings = self.identity.rings.load(Acquire);
        let claim = |claimed: u32| (claimed.trailing_ones() < rings).then(|| claimed | 1 << claimed.trailing_ones());
        // Acquire: pairs with the Release in `release_ring`.
        self.rings_claimed.fetch_update(Acquire, Relaxed, claim).ok().map(u32::trailing_ones)
    }

    pub(in crate::transport) fn has_free_ring(&self) -> bool {
        self.rings_claimed.load(Relaxed).trailing_ones() < self.identity.rings.load(Relaxed)
    }

    /// Lets another writer have a ring, which is as new.
    pub(in crate::transport) fn release_ring(&self, index: u32) {
        self.rings_claimed.fetch_and(!(1 << index), Release);
    }

    /// # Safety
    /// `first` is where this arena's `ring_offset` is mapped, for as long as `self` is.
    pub(super) unsafe fn ring(&'static self, first: *mut u8, index: u32) -> Ring {
        assert!(index < self.identity.rings.load(Relaxed));
        // SAFETY: the owner set that many rings aside there.
        let slots = unsafe {
            std::slice::from_raw_parts(first.cast::<Slot>().add(index as usize * self.slots()), self.slots())
        };
        Ring { slots: Slots::new(slots), consumed: &self.rings_consumed[index as usize] }
    }
}
