//! A file's nonblocking accesses of one kind, which take turns. A collective one runs several of the team's collectives,
//! which all ranks must start in one order.
//!
//! A task runs them. At the first long one it hands over to a thread, which lives until none is left.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Waker};

use crate::progress::{self, ForProgram, LaneId, Task, TaskState, deputy};
use crate::runtime::worker::{self, Stop};
use crate::sys::sync::{Mutex, MutexGuard};

pub(super) struct Work {
    pub future: Pin<Box<dyn Future<Output = ()>>>,
    /// It takes long enough to be worth a thread.
    pub wants_thread: bool,
}

// SAFETY: promised to `Queue::start`.
unsafe impl Send for Work {}

/// The work behind that which the runner has in hand, or `None` if there is no runner.
#[derive(Default)]
pub(super) struct Queue(Mutex<Option<VecDeque<Work>>>);

struct Runner {
    queue: Arc<Queue>,
    current: Option<Work>,
    /// It is on its own thread, or can have none.
    keeps_all: bool,
}

impl Queue {
    fn waiting(&self) -> MutexGuard<'_, Option<VecDeque<Work>>> {
        self.0.lock()
    }

    pub fn is_idle(&self) -> bool {
        self.waiting().is_none()
    }

    /// Has the future of `work` polled once all earlier work has finished. Whether it `may_call_back` is the same for all
    /// that overlaps in time.
    ///
    /// # Safety
    /// The work must not care which thread polls it.
    pub unsafe fn start(self: &Arc<Self>, may_call_back: bool, work: Work) {
        match &mut *self.waiting() {
            Some(waiting) => return waiting.push_back(work),
            idle => *idle = Some([work].into()),
        }
        progress::spawn_calling(may_call_back, Runner { queue: self.clone(), current: None, keeps_all: false });
    }

    /// After `None` the runner must end.
    fn next(&self) -> Option<Work> {
        let mut waiting = self.waiting();
        waiting.take_if(|waiting| waiting.is_empty());
        waiting.as_mut()?.pop_front()
    }

    /// Waits until all work has finished.
    pub fn drain(&self) {
        progress::wait_out(|| self.is_idle());
    }
}

impl Runner {
    /// Leaves the queue, with `next` at its front, to a new thread. Says whether that could be started.
    fn hand_over(&self, next: Work) -> bool {
        self.queue.waiting().as_mut().expect("it has a runner").push_front(next);
        let runner = Self { queue: self.queue.clone(), current: None, keeps_all: true };
        worker::spawn_deputy("skein-io", deputy::may_call_back(), move |stop| runner.run(stop)).is_ok()
    }

    fn run(mut self, stop: &Stop) {
        if deputy::work_until(stop, || self.poll()) {
            progress::wake_threads();
        } else {
            // The process exits, but an exit handler may still wait for the work.
            LaneId::FIRST.with(|lane| lane.spawn(ForProgram(self)));
        }
    }
}

impl Task for Runner {
    fn poll(&mut self) -> TaskState {
        let (mut step, mut context) = (TaskState::Idle, Context::from_waker(Waker::noop()));
        // A file system may keep a thread of the library's asleep for long, which is no deadlock.
        let mut finishes = |work: &mut Work| worker::errand(|| work.future.as_mut().poll(&mut context).is_ready());
        while self.current.as_mut().is_none_or(&mut finishes) {
            (self.current, step) = (None, TaskState::Progressed);
            match self.queue.next() {
                None => return TaskState::Done,
                Some(next) if self.keeps_all || !next.wants_thread => self.current = Some(next),
                Some(next) => {
                    self.keeps_all = !self.hand_over(next);
                    if !self.keeps_all {
                        return TaskState::Done;
                    }
                }
            }
        }
        step
    }
}
