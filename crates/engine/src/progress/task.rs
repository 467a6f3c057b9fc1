//! Work of the layers above that goes on whenever any thread waits or tests.

use super::lane;

/// What one turn of a task came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Nothing happens until a request completes or the doorbell rings.
    Idle,
    /// Something moved, or the task wants another turn soon for other reasons.
    Progressed,
    Done,
    /// It is over, and has changed nothing that a wait could depend on.
    Vanished,
}

impl Step {
    fn is_last(self) -> bool {
        matches!(self, Self::Done | Self::Vanished)
    }
}

/// A task runs outside the lane, on one thread at a time, so it may send, receive and call the user's code. It must
/// not wait.
pub trait Task: Send {
    fn poll(&mut self) -> Step;
}

impl<F: FnMut() -> Step + Send> Task for F {
    fn poll(&mut self) -> Step {
        self()
    }
}

/// Gives a task its first turn, and more until it is done. Tasks take their turns oldest first.
pub fn spawn(mut task: impl Task + 'static) {
    if !task.poll().is_last() {
        let task = Box::new(task);
        lane::with(|lane| lane.tasks.push(task));
        super::wake_threads();
    }
}

/// Gives a turn to each of the tasks, which were taken out of the lane, and puts the unfinished ones back.
#[inline(never)]
pub(super) fn run(mut tasks: Vec<Box<dyn Task>>) -> bool {
    let mut moved = false;
    tasks.retain_mut(|task| {
        let step = task.poll();
        moved |= matches!(step, Step::Progressed | Step::Done);
        !step.is_last()
    });
    lane::with(|lane| {
        tasks.append(&mut lane.tasks);
        lane.tasks = tasks;
    });
    if moved {
        super::wake_threads();
    }
    moved
}
