//! The words by which the members of a window synchronise. Each member has a header in its arena, whatever the flavor.
//!
//! On-node members act on a header without its owner's help. For off-node ones the owner's
//! [`Server`](super::messages::server::Server) does the same, so the words mean the same to all.
//!
//! A [`Latch`] is taken from a holder that has died. The lock is not, since what it guards may be half written.

pub mod lock;

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::{hint, thread};

use self::lock::FairLock;
use crate::runtime::deaths;
use crate::sys::cpu::Padded;
use crate::transport::Neighbor;

/// A lock between processes whose holder never waits for anything. It holds that one's [`deaths::token`], or zero.
#[derive(Default)]
#[repr(transparent)]
pub struct Latch(AtomicU64);

impl Latch {
    /// About 2 µs. A holder that takes longer has a long piece or has lost its CPU.
    const SPINS: u32 = 100;

    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce() -> R) -> R {
        // Acquire: pairs with the Release below, as does the swap in `contend`.
        if self.0.compare_exchange(0, deaths::token(), Acquire, Relaxed).is_err() {
            self.contend();
        }
        let result = work();
        self.0.store(0, Release);
        result
    }

    #[cold]
    #[inline(never)]
    fn contend(&self) {
        let mut spins = 0;
        loop {
            let holder = self.0.load(Relaxed);
            let is_free = holder == 0 || spins == Self::SPINS && deaths::is_abandoned(holder);
            if is_free && self.0.compare_exchange(holder, deaths::token(), Acquire, Relaxed).is_ok() {
                return;
            }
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

/// Two bits for each rank follow, in alternate words: whether it has posted an exposure epoch that the owner has yet to
/// start on, and whether it has left the window.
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
        size_of::<Words>() + 2 * ranks.div_ceil(u64::BITS as usize) * size_of::<u64>()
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

    /// The first or second bit of a rank.
    fn bit(&self, rank: usize, which: usize) -> (&AtomicU64, u64) {
        // SAFETY: the block has two bits for every rank of the window.
        let word = unsafe { &*self.0.add(1).cast::<AtomicU64>().add(2 * (rank / u64::BITS as usize) + which) };
        (word, 1 << (rank % u64::BITS as usize))
    }

    fn post_bit(&self, rank: usize) -> (&AtomicU64, u64) {
        self.bit(rank, 0)
    }

    /// Tells the owner that `rank` will never again touch this header, or the owner's memory.
    pub fn note_departure(&self, rank: usize) {
        let (word, bit) = self.bit(rank, 1);
        // Release: pairs with the Acquire in `has_departed`.
        word.fetch_or(bit, Release);
    }

    pub fn has_departed(&self, rank: usize) -> bool {
        let (word, bit) = self.bit(rank, 1);
        word.load(Acquire) & bit != 0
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
