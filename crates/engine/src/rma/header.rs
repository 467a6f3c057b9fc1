//! The words by which the members of a window synchronise. Each member has a header in its arena, whatever the flavor.
//!
//! Others act on a header without its owner's help. Each method is one request to the owner, or one look at what
//! has been sent to it, so a member without shared memory could answer the same calls by messages.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::{hint, thread};

use crate::sys::cpu::Padded;

/// The two types of lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockType {
    Shared,
    Exclusive,
}

/// A lock that serves requests in the order of their arrival, so that nobody starves.
///
/// Both words count exclusive locks in the low half and shared ones in the high half. They wrap alike.
#[derive(Default)]
#[repr(C)]
pub struct FairLock {
    requested: AtomicU64,
    released: AtomicU64,
}

/// A place in the queue of a [`FairLock`].
#[derive(Clone, Copy)]
pub struct Ticket {
    earlier: u64,
    lock_type: LockType,
}

impl LockType {
    fn unit(self) -> u64 {
        match self {
            Self::Shared => 1 << u32::BITS,
            Self::Exclusive => 1,
        }
    }

    /// The bits that count the locks which exclude this one.
    fn rivals(self) -> u64 {
        match self {
            Self::Shared => u32::MAX.into(),
            Self::Exclusive => u64::MAX,
        }
    }
}

impl FairLock {
    pub fn request(&self, lock_type: LockType) -> Ticket {
        Ticket { earlier: self.requested.fetch_add(lock_type.unit(), SeqCst), lock_type }
    }

    pub fn is_granted(&self, ticket: Ticket) -> bool {
        // Acquires what earlier holders wrote: pairs with the addition in `release`.
        (self.released.load(SeqCst) ^ ticket.earlier) & ticket.lock_type.rivals() == 0
    }

    /// Says whether somebody may have been waiting for this.
    pub fn release(&self, lock_type: LockType) -> bool {
        let released = self.released.fetch_add(lock_type.unit(), SeqCst).wrapping_add(lock_type.unit());
        (self.requested.load(SeqCst) ^ released) & lock_type.rivals() != 0
    }
}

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
    pub len: AtomicUsize,
}

/// One bit for each rank follows: whether it has posted an exposure epoch that the owner has yet to start on.
#[repr(C)]
struct Words {
    lock: Padded<FairLock>,
    accumulating: Padded<Latch>,
    listing: Listing,
    /// The origins that have completed in the owner's current exposure epoch.
    completions: AtomicUsize,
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

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        /// The model is a queue, of which the first is granted, and with it all shared ones that follow a shared first.
        #[test]
        fn locks_are_granted_in_order_also_when_the_counts_wrap(
            start in prop_oneof![Just(0), Just(u64::from(u32::MAX - 3)), Just(u64::MAX - 3)],
            steps in prop::collection::vec((0..4u8, any::<usize>()), 0..200),
        ) {
            let lock = FairLock { requested: start.into(), released: start.into() };
            let mut queue = VecDeque::<Ticket>::new();
            let holders = |queue: &VecDeque<Ticket>| {
                queue.iter().take_while(|ticket| ticket.lock_type == LockType::Shared).count().max(1).min(queue.len())
            };
            for (step, choice) in steps {
                match (step, holders(&queue)) {
                    (0, _) => queue.push_back(lock.request(LockType::Shared)),
                    (1, _) => queue.push_back(lock.request(LockType::Exclusive)),
                    (_, 0) => {}
                    (_, before) => {
                        let wakes = lock.release(queue.remove(choice % before).unwrap().lock_type);
                        prop_assert!(wakes || holders(&queue) < before);
                    }
                }
                for (position, &ticket) in queue.iter().enumerate() {
                    prop_assert_eq!(lock.is_granted(ticket), position < holders(&queue));
                }
            }
        }
    }
}
