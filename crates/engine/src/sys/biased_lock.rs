//! A lock that costs two plain stores to a thread that has it to itself.
//!
//! The thread that has the *bias* sets `busy` and then checks that it still has it; a newcomer takes the bias away and
//! then checks `busy`. That handshake needs a full fence on both sides, and the newcomer pays for both with
//! membarrier(2). This is then an ordinary lock that spins and then sleeps, until one thread has taken it many times
//! in a row and so earns the bias.
//!
//! A thread that has lost the bias may not know it yet, and still write `busy`. So each has a *seat* of its own, for good.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::atomic::{self, AtomicBool, AtomicU32, AtomicUsize, compiler_fence};
use super::membarrier::{ENTRIES_PER_FENCE, can_fence_all_threads, fence_all_threads};
use super::{cpu, futex};

/// So many threads can earn the bias. The first has the quickest way in.
const SEATS: usize = 8;
const NO_SEAT: usize = SEATS;
const NO_THREAD: usize = 0;

const FREE: u32 = 0;
const HELD: u32 = 1;
const AWAITED: u32 = 2;

pub struct BiasedLock<T> {
    seats: [Seat; SEATS],
    /// The seat that has the bias. Changed only while `state` is held.
    favoured: AtomicUsize,
    state: AtomicU32,
    /// How many threads have found the lock taken, and wait for it.
    queued: AtomicU32,
    /// Belongs to whoever holds `state`.
    history: UnsafeCell<History>,
    value: UnsafeCell<T>,
}

struct Seat {
    /// The thread's id while it has the bias. Only that thread writes its id, and any clears it, while `state` is held.
    holder: AtomicUsize,
    /// Whether the thread is inside without holding `state`.
    busy: AtomicBool,
}

struct History {
    /// By seat.
    threads: [usize; SEATS],
    /// The last to take `state`, and how often it has in a row.
    latest: usize,
    streak: u32,
    /// Found out when the bias is first earned.
    allows_bias: Option<bool>,
}

// SAFETY: one thread at a time reaches the value, and one the history.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

pub struct Guard<'a, T> {
    lock: &'a BiasedLock<T>,
    /// Without one, the thread holds `state`.
    seat: Option<&'a Seat>,
    /// It is left by the thread that entered.
    _stays: PhantomData<*mut T>,
}

impl Seat {
    #[inline(always)]
    fn enter(&self) -> Option<&Self> {
        let me = cpu::thread_id();
        if self.holder.load(Relaxed) != me {
            return None;
        }
        debug_assert!(!self.busy.load(Relaxed), "the lock was taken twice");
        self.busy.store(true, Relaxed);
        // A newcomer's membarrier turns this into a full fence.
        compiler_fence(SeqCst);
        if self.holder.load(Relaxed) != me {
            cpu::cold_path();
            self.busy.store(false, Release);
            return None;
        }
        Some(self)
    }
}

impl History {
    /// Counts an entry, and gives the thread's seat if that earns it the bias. The first of all does.
    fn count(&mut self, me: usize) -> Option<usize> {
        self.streak = match std::mem::replace(&mut self.latest, me) {
            NO_THREAD => ENTRIES_PER_FENCE,
            latest if latest == me => self.streak.saturating_add(1),
            _ => 1,
        };
        if self.streak != ENTRIES_PER_FENCE || !*self.allows_bias.get_or_insert_with(can_fence_all_threads) {
            return None;
        }
        let seat = self.threads.iter().position(|&thread| thread == me || thread == NO_THREAD)?;
        self.threads[seat] = me;
        Some(seat)
    }
}

impl<T> BiasedLock<T> {
    pub const fn new(value: T) -> Self {
        let history = History { threads: [NO_THREAD; SEATS], latest: NO_THREAD, streak: 0, allows_bias: None };
        Self {
            seats: [const { Seat { holder: AtomicUsize::new(NO_THREAD), busy: AtomicBool::new(false) } }; SEATS],
            favoured: AtomicUsize::new(NO_SEAT),
            state: AtomicU32::new(FREE),
            queued: AtomicU32::new(0),
            history: UnsafeCell::new(history),
            value: UnsafeCell::new(value),
        }
    }

    /// Runs `work` alone with the value. `work` must not take this lock again.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        work(&mut self.enter())
    }

    #[inline]
    pub fn enter(&self) -> Guard<'_, T> {
        let seat = self.favoured_seat().and_then(Seat::enter);
        if seat.is_none() {
            self.enter_slowly();
        }
        Guard { lock: self, seat, _stays: PhantomData }
    }

    /// Enters if the lock's first thread calls and has the bias. It keeps calls out of the hottest paths.
    #[inline(always)]
    pub fn enter_by_first_seat(&self) -> Option<Guard<'_, T>> {
        Some(Guard { lock: self, seat: Some(self.seats[0].enter()?), _stays: PhantomData })
    }

    /// A hint that a thread other than the caller has the bias.
    pub fn favours_another(&self) -> bool {
        self.favoured_seat().is_some_and(|seat| seat.holder.load(Relaxed) != cpu::thread_id())
    }

    /// Whether no thread has the bias now, usually because several have come lately.
    #[inline]
    pub fn is_shared(&self) -> bool {
        self.favoured.load(Relaxed) == NO_SEAT
    }

    /// A hint that some thread is inside.
    pub fn is_taken(&self) -> bool {
        let is_inside = |seat: &Seat| (seat.holder.load(Relaxed) != NO_THREAD) & seat.busy.load(Relaxed);
        self.state.load(Relaxed) != FREE || self.seats.iter().any(is_inside)
    }

    /// A hint that some thread waits to get in.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.queued.load(Relaxed) != 0
    }

    /// Turns this into an ordinary lock for good.
    pub fn revoke(&self) {
        self.acquire();
        // SAFETY: `state` is held.
        unsafe { (*self.history.get()).allows_bias = Some(false) };
        self.take_bias_away();
        self.release();
    }

    fn favoured_seat(&self) -> Option<&Seat> {
        self.seats.get(self.favoured.load(Relaxed))
    }

    #[inline(never)]
    fn enter_slowly(&self) {
        self.acquire();
        self.take_bias_away();
        let me = cpu::thread_id();
        // SAFETY: `state` is held.
        if let Some(seat) = unsafe { (*self.history.get()).count(me) } {
            self.seats[seat].holder.store(me, Relaxed);
            self.favoured.store(seat, Relaxed);
        }
    }

    fn take_bias_away(&self) {
        let Some(seat) = self.favoured_seat() else { return };
        self.favoured.store(NO_SEAT, Relaxed);
        seat.holder.store(NO_THREAD, SeqCst);
        self.queued.fetch_add(1, Relaxed);
        fence_all_threads();
        // Acquire: pairs with the Release in `Guard::drop`.
        while seat.busy.load(Acquire) {
            atomic::yield_now();
        }
        self.queued.fetch_sub(1, Relaxed);
    }

    fn acquire(&self) {
        // Acquire: pairs with the Release in `release`, as does the swap below.
        let take = || self.state.compare_exchange(FREE, HELD, Acquire, Relaxed).is_ok();
        if take() {
            return;
        }
        self.queued.fetch_add(1, Relaxed);
        let has_taken = (0..futex::SPINS).any(|_| {
            atomic::spin_loop();
            self.state.load(Relaxed) == FREE && take()
        });
        while !has_taken && self.state.swap(AWAITED, Acquire) != FREE {
            futex::wait(&self.state, AWAITED, None);
        }
        self.queued.fetch_sub(1, Relaxed);
    }

    #[cold]
    #[inline(never)]
    fn release(&self) {
        if self.state.swap(FREE, Release) == AWAITED {
            futex::wake(&self.state, 1);
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this thread is inside the lock until the guard drops.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        match self.seat {
            Some(seat) => seat.busy.store(false, Release),
            None => self.lock.release(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{hint, thread};

    use super::*;

    #[test]
    fn no_increment_is_lost_while_the_bias_changes_hands() {
        for _ in 0..10 {
            let lock = BiasedLock::new(0);
            let count = || (0..100_000).for_each(|_| lock.with(|total| *total = hint::black_box(*total) + 1));
            thread::scope(|scope| {
                for _ in 0..3 {
                    scope.spawn(count);
                }
                count();
            });
            assert_eq!(lock.with(|total| *total), 400_000);
        }
    }

    #[test]
    fn the_bias_comes_back_after_a_visit_unless_it_is_revoked() {
        let lock = BiasedLock::new(());
        let is_biased_after = |entries| {
            (0..entries).for_each(|_| lock.with(|()| ()));
            lock.enter_by_first_seat().is_some()
        };
        assert_eq!(is_biased_after(1), can_fence_all_threads());
        thread::scope(|scope| _ = scope.spawn(|| is_biased_after(2 * ENTRIES_PER_FENCE)));
        assert!(!is_biased_after(1) && lock.is_shared());
        assert_eq!(is_biased_after(ENTRIES_PER_FENCE), can_fence_all_threads());
        lock.revoke();
        assert!(!is_biased_after(2 * ENTRIES_PER_FENCE));
    }
}
