//! The word on which a process sleeps. Whoever writes something that it may wait for rings afterwards.
//!
//! Ringing has no fence, to keep that off the send path, so a ringer may miss a bell that is being armed just then.
//! The sleeper makes up for it: it polls a little longer after arming, and never sleeps without a timeout.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::time::Duration;

use crate::sys::atomic::{AtomicU32, compiler_fence, fence};
use crate::sys::futex;

/// Odd while armed. It only grows, so that a ring is not lost when another thread arms it again.
#[derive(Default)]
#[repr(transparent)]
pub struct Doorbell(AtomicU32);

/// The state of a bell when it was armed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Armed(u32);

impl Doorbell {
    /// Wakes every sleeper. One load from the cache when there is none.
    #[inline(always)]
    pub fn ring(&self) {
        compiler_fence(SeqCst);
        let state = self.0.load(Relaxed);
        if state & 1 != 0 {
            self.wake(state);
        }
    }

    /// Like [`Doorbell::ring`], if there is a sleeper that `is_concerned`. That sees what it wrote before it armed.
    #[inline(always)]
    pub fn ring_if(&self, is_concerned: impl FnOnce() -> bool) {
        compiler_fence(SeqCst);
        // Acquire: pairs with the arming.
        let state = self.0.load(Acquire);
        if state & 1 != 0 && is_concerned() {
            self.wake(state);
        }
    }

    #[cold]
    #[inline(never)]
    fn wake(&self, state: u32) {
        if self.0.compare_exchange(state, state.wrapping_add(1), SeqCst, Relaxed).is_ok() {
            futex::wake(&self.0, i32::MAX);
        }
    }

    /// Asks to be rung. Look once more at what is awaited, and then sleep.
    pub fn arm(&self) -> Armed {
        let state = self.0.fetch_or(1, SeqCst) | 1;
        fence(SeqCst);
        Armed(state)
    }

    /// Sleeps, unless the bell has rung since it was armed. Says whether it has by the end.
    pub fn sleep(&self, armed: Armed, timeout: Duration) -> bool {
        futex::wait(&self.0, armed.0, Some(timeout));
        self.0.load(SeqCst) != armed.0
    }
}
