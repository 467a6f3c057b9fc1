//! A lock that costs its first thread two plain stores, until a second thread turns up.
//!
//! The owner sets `busy` and then checks that it is still the owner; a newcomer ends the ownership and then checks
//! `busy`. That handshake needs a full fence on both sides, and the newcomer pays for both with membarrier(2).
//! From then on this is an ordinary lock that spins and then sleeps.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::atomic::{self, AtomicBool, AtomicU32, AtomicUsize, compiler_fence};
use super::membarrier::{can_fence_all_threads, fence_all_threads};
use super::{cpu, futex};

const UNCLAIMED: usize = 0;
const REVOKED: usize = 1;

const FREE: u32 = 0;
const HELD: u32 = 1;
const AWAITED: u32 = 2;

pub struct BiasedLock<T> {
    /// A thread's id, `UNCLAIMED` or `REVOKED`. Changed only while `state` is held.
    owner: AtomicUsize,
    /// Whether the owner is inside without holding `state`.
    busy: AtomicBool,
    state: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: one thread at a time reaches the value.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

struct Guard<'a, T> {
    lock: &'a BiasedLock<T>,
    biased: bool,
}

impl<T> BiasedLock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            owner: AtomicUsize::new(UNCLAIMED),
            busy: AtomicBool::new(false),
            state: AtomicU32::new(FREE),
            value: UnsafeCell::new(value),
        }
    }

    /// Runs `work` alone with the value. `work` must not take this lock again.
    #[inline(always)]
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let guard = Guard { lock: self, biased: self.enter_as_owner() };
        if !guard.biased {
            self.enter_slowly();
        }
        // SAFETY: this thread is inside the lock until the guard drops.
        work(unsafe { &mut *self.value.get() })
    }

    /// Runs `work` if that is free of charge, which keeps calls out of the hottest paths.
    #[inline(always)]
    pub fn with_bias<R>(&self, work: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        let _guard = self.enter_as_owner().then(|| Guard { lock: self, biased: true })?;
        // SAFETY: this thread is inside the lock until the guard drops.
        work(unsafe { &mut *self.value.get() })
    }

    /// Whether the bias is gone, usually because several threads have come.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.owner.load(Relaxed) == REVOKED
    }

    /// Whether nobody is inside. That is of use only while a debugger has stopped the threads.
    pub fn is_free(&self) -> bool {
        !self.busy.load(Relaxed) && self.state.load(Relaxed) == FREE
    }

    /// Turns this into an ordinary lock for good.
    pub fn revoke(&self) {
        self.enter_slowly();
        self.owner.store(REVOKED, Relaxed);
        self.leave_slowly();
    }

    #[inline(always)]
    fn enter_as_owner(&self) -> bool {
        let me = cpu::thread_id();
        if self.owner.load(Relaxed) != me {
            return false;
        }
        debug_assert!(!self.busy.load(Relaxed), "the lock was taken twice");
        self.busy.store(true, Relaxed);
        // A newcomer's membarrier turns this into a full fence.
        compiler_fence(SeqCst);
        if self.owner.load(Relaxed) != me {
            cpu::cold_path();
            self.busy.store(false, Release);
            return false;
        }
        true
    }

    #[cold]
    #[inline(never)]
    fn enter_slowly(&self) {
        self.acquire();
        let me = cpu::thread_id();
        match self.owner.load(Relaxed) {
            REVOKED => {}
            UNCLAIMED => self.owner.store(if can_fence_all_threads() { me } else { REVOKED }, Relaxed),
            owner if owner == me => {}
            _ => {
                self.owner.store(REVOKED, SeqCst);
                fence_all_threads();
                // Acquire: pairs with the Release in `Guard::drop`.
                while self.busy.load(Acquire) {
                    atomic::yield_now();
                }
            }
        }
    }

    fn acquire(&self) {
        for _ in 0..futex::SPINS {
            // Acquire: pairs with the Release in `leave_slowly`, as does the swap below.
            if self.state.load(Relaxed) == FREE && self.state.compare_exchange(FREE, HELD, Acquire, Relaxed).is_ok() {
                return;
            }
            atomic::spin_loop();
        }
        while self.state.swap(AWAITED, Acquire) != FREE {
            futex::wait(&self.state, AWAITED, None);
        }
    }

    #[cold]
    #[inline(never)]
    fn leave_slowly(&self) {
        if self.state.swap(FREE, Release) == AWAITED {
            futex::wake(&self.state, 1);
        }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.biased { self.lock.busy.store(false, Release) } else { self.lock.leave_slowly() }
    }
}

#[cfg(test)]
mod tests {
    use std::{hint, thread};

    use super::*;

    #[test]
    fn no_increment_is_lost_while_the_bias_is_revoked() {
        for _ in 0..10 {
            let lock = BiasedLock::new(0);
            let count = || (0..100_000).for_each(|_| lock.with(|total| *total = hint::black_box(*total) + 1));
            thread::scope(|scope| {
                for _ in 0..3 {
                    scope.spawn(count);
                }
                count();
            });
            assert!(lock.is_shared());
            assert_eq!(lock.with(|total| *total), 400_000);
        }
    }
}
