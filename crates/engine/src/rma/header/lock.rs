//! The lock of passive-target epochs, of which each member has one in its header.
//!
//! `MPI_Win_lock_all` asks for an off-node member's lock only with the first operation on it. Those *late* locks are
//! taken in no common order, so two origins could each queue behind an exclusive lock that waits for the other. Hence a
//! late lock that has waited long *overtakes*: it then waits only for an exclusive lock that is held.

use std::sync::atomic::Ordering::SeqCst;

use crate::sys::atomic::{AtomicU32, AtomicU64};

/// The two types of lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockType {
    Shared,
    Exclusive,
}

/// A lock that serves requests in the order of their arrival, so that nobody starves.
///
/// The first two words count exclusive locks in the low half and shared ones in the high half. They wrap alike.
#[derive(Default)]
#[repr(C)]
pub struct FairLock {
    requested: AtomicU64,
    released: AtomicU64,
    /// Twice their number, plus one while an exclusive lock bars them.
    overtakers: AtomicU32,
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

/// Overtaking. Only windows that span nodes use it.
impl FairLock {
    const BARRED: u32 = 1;
    const OVERTAKER: u32 = 2;

    /// The second step of taking an exclusive lock, once its ticket is granted. Says whether it is held.
    pub fn bar_overtakers(&self) -> bool {
        self.overtakers.compare_exchange(0, Self::BARRED, SeqCst, SeqCst).is_ok()
    }

    /// The first step of releasing it.
    pub fn admit_overtakers(&self) {
        self.overtakers.fetch_sub(Self::BARRED, SeqCst);
    }

    /// Keeps further exclusive locks from being taken.
    pub fn begin_overtaking(&self) {
        self.overtakers.fetch_add(Self::OVERTAKER, SeqCst);
    }

    pub fn may_overtake(&self) -> bool {
        self.overtakers.load(SeqCst) & Self::BARRED == 0
    }

    pub fn end_overtaking(&self) {
        self.overtakers.fetch_sub(Self::OVERTAKER, SeqCst);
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
            let lock = FairLock { requested: start.into(), released: start.into(), ..FairLock::default() };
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
