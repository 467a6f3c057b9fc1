//! A file's nonblocking collectives. Each runs several of the team's collectives, which all ranks must start in one
//! order, so they take turns. One task runs them all, and those that wait for their turn cost nothing.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Waker};

use crate::progress::{self, TaskState};
use crate::sys::sync::{Mutex, MutexGuard};

struct Work(Pin<Box<dyn Future<Output = ()>>>);

// SAFETY: promised to `Queue::start`.
unsafe impl Send for Work {}

/// The work behind that which the task has in hand, or `None` if there is no task.
#[derive(Default)]
pub(super) struct Queue(Mutex<Option<VecDeque<Work>>>);

impl Queue {
    fn waiting(&self) -> MutexGuard<'_, Option<VecDeque<Work>>> {
        self.0.lock()
    }

    /// Lets a task poll `work` once all earlier work has finished.
    ///
    /// # Safety
    /// The work must not care which thread polls it.
    pub unsafe fn start(self: &Arc<Self>, work: impl Future<Output = ()> + 'static) {
        let mut work = Work(Box::pin(work));
        match &mut *self.waiting() {
            Some(waiting) => return waiting.push_back(work),
            idle => *idle = Some(VecDeque::new()),
        }
        let queue = self.clone();
        progress::spawn(move || queue.advance(&mut work));
    }

    fn advance(&self, current: &mut Work) -> TaskState {
        let mut step = TaskState::Idle;
        while current.0.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
            let Some(next) = self.next() else { return TaskState::Done };
            (*current, step) = (next, TaskState::Progressed);
        }
        step
    }

    /// After `None` the task must end.
    fn next(&self) -> Option<Work> {
        let mut waiting = self.waiting();
        waiting.take_if(|waiting| waiting.is_empty());
        waiting.as_mut()?.pop_front()
    }

    /// Waits until all work has finished.
    pub fn drain(&self) {
        progress::wait_out(|| self.waiting().is_none());
    }
}
