//! A file's nonblocking collectives. Each runs several of the team's collectives, which all ranks must start in one
//! order, so they take turns.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::task::{Context, Waker};

use crate::progress::{self, Step};

#[derive(Default)]
pub(super) struct Queue {
    started: AtomicUsize,
    finished: AtomicUsize,
}

struct Movable<F>(F);

// SAFETY: promised to `Queue::start`.
unsafe impl<F> Send for Movable<F> {}

impl Queue {
    /// Lets a task poll `work` once all earlier work has finished.
    ///
    /// # Safety
    /// The work must not care which thread polls it.
    pub unsafe fn start(self: &Arc<Self>, work: impl Future<Output = ()> + 'static) {
        let (queue, turn, mut work) = (self.clone(), self.started.fetch_add(1, Relaxed), Movable(Box::pin(work)));
        progress::spawn(move || {
            // Naming the whole makes the closure own the wrapper.
            let work = &mut work;
            // Acquire: pairs with the Release below.
            if queue.finished.load(Acquire) != turn
                || work.0.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending()
            {
                return Step::Idle;
            }
            queue.finished.store(turn + 1, Release);
            Step::Done
        });
    }

    /// Waits until all work has finished.
    pub fn drain(&self) {
        // Acquire: pairs with the Release in `start`.
        progress::wait_until(|| self.finished.load(Acquire) == self.started.load(Relaxed));
    }
}
