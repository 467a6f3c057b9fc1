//! The words by which the members of a window synchronise. Each member has a header in its arena, whatever the flavor.
//!
//! On-node members act on a header without its owner's help. For off-node ones the owner's
//! [`Server`](super::messages::server::Server) does the same, so the words mean the same to all.
//!
//! A [`Latch`] does not record its holder, so nobody can free one whose holder has died. That death ends the job anyway.

pub mod lock;

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::{hint, thread};

use self::lock::FairLock;
use crate::sys::cpu::Padded;
use crate::transport::Neighbor;

/// A lock between processes whose holder never waits for anything.
#[derive(Default)]
#[repr(transparent)]
pub struct Latch(AtomicBool);

impl Latch {
    /// About 2 µs. A holder that takes longer has a long piece or has lost its CPU.
    const SPINS: u32 = 100;

    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce() -> R) -> R {
        // Acquire: pairs with the Release below, as does the swap in `contend`.
        if self.0.swap(true, Acquire) {
            self.contend();
        }
        let result = work();
        self.0.store(false, Release);
        result
    }

    #[cold]
    #[inline(never)]
    fn contend(&self) {
        let mut spins = 0;
        while self.0.load(Relaxed) || self.0.swap(true, Acquire) {
            spins += u32::from(spins < Self::SPINS);
            if spins < Self::SPINS { hint::spin_loop() } else { thread::yield_now() }
        }
    }
}

/// Where the regions of a dynamic window are listed.
#[repr(C)]
pub struct Listing {
    /// Guards the other fields and the list itself.
    pub latch: Latch,
    /// In the owner's arena.
    pub offset: AtomicU64,
    /// How many words are there.
    pub len: AtomicUsize,
    /// A bit for each size class that has regions.
    pub classes: AtomicU64,
}

/// One bit for each rank follows: whether it has posted an exposure epoch that the owner has yet to start on.
#[repr(C)]
struct Words {
    lock: Padded<FairLock>,
    accumulating: Padded<Latch>,
    listing: Listing,
    /// The origins that have completed in the owner's current exposure epoch.
    completions: AtomicUsize,
    /// Whether off-node origins may be waiting for the lock.
    is_stalled: AtomicBool,
    /// In the header of a node's first member: how often members of the node have passed a fence that counts.
    fences_passed: AtomicU64,
}

/// One member's header, as this process has it mapped.
#[derive(Clone, Copy)]
pub struct Header(*const Words);

// SAFETY: a header has only atomics.
unsafe impl Send for Header {}
// SAFETY: as for `Send`.
unsafe impl Sync for Header {}

impl Header {
    /// The length of a header in a window of `ranks`.
    pub fn bytes(ranks: usize) -> usize {
        size_of::<Words>() + ranks.div_ceil(u64::BITS as usize) * size_of::<u64>()
    }

    /// # Safety
    /// `address` is that of a block of [`Header::bytes`] that began as zeros, and outlives every use of the result.
    pub unsafe fn at(address: *mut u8) -> Self {
        Self(address.cast())
    }

    #[inline(always)]
    fn words(&self) -> &Words {
        // SAFETY: promised to `at`.
        unsafe { &*self.0 }
    }

    /// The lock of passive-target epochs.
    pub fn lock(&self) -> &FairLock {
        &self.words().lock
    }

    pub fn set_stalled(&self, is_stalled: bool) {
        self.words().is_stalled.store(is_stalled, SeqCst);
    }

    /// Called after releasing the lock, as the program of its `owner` may be computing.
    pub fn ring_if_stalled(&self, owner: &Neighbor) {
        if self.words().is_stalled.load(SeqCst) {
            owner.control().signals.helper_doorbell.ring();
        }
    }

    pub fn fences_passed(&self) -> &AtomicU64 {
        &self.words().fences_passed
    }

    /// Held around every read, combine and write of the owner's memory, by whichever process does it.
    #[inline(always)]
    pub fn accumulating(&self) -> &Latch {
        &self.words().accumulating
    }

    pub fn listing(&self) -> &Listing {
        &self.words().listing
    }

    fn post_bit(&self, rank: usize) -> (&AtomicU64, u64) {
        // SAFETY: the block has a bit for every rank of the window.
        let word = unsafe { &*self.0.add(1).cast::<AtomicU64>().add(rank / u64::BITS as usize) };
        (word, 1 << (rank % u64::BITS as usize))
    }

    /// Tells the owner that `target` has posted. That cannot happen again until the owner has completed.
    pub fn post(&self, target: usize) {
        let (word, bit) = self.post_bit(target);
        // Release: pairs with the Acquire in `take_post`.
        word.fetch_or(bit, Release);
    }

    /// Whether `target` has posted, which is then forgotten.
    pub fn take_post(&self, target: usize) -> bool {
        let (word, bit) = self.post_bit(target);
        word.load(Relaxed) & bit != 0 && word.fetch_and(!bit, Acquire) & bit != 0
    }

    /// Tells the owner that one more origin has completed.
    pub fn complete(&self) {
        // Release: pairs with the Acquire in `take_completions`.
        self.words().completions.fetch_add(1, Release);
    }

    /// Whether that many origins have completed, which is then forgotten.
    pub fn take_completions(&self, origins: usize) -> bool {
        let completions = &self.words().completions;
        completions.load(Relaxed) == origins && completions.swap(0, AcqRel) == origins
    }
}
