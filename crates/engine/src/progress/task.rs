//! Work of the layers above that goes on whenever any thread waits or tests.
//!
//! A task that waits for requests is parked, and costs nothing until one of them completes. Any other has a turn in
//! every poll, so there should be few of those: one for a queue of operations, not one for each.

use std::mem;

use slab::Slab;
use smallvec::SmallVec;

use super::fault;
use super::lane::Lane;
use super::lanes::LaneId;
use super::request::Request;
use super::request::entry::Phase;
use crate::transport::shm::control;

/// The requests that a task waits for.
pub type Blockers = SmallVec<[Request; 4]>;

/// What one turn of a task came to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TaskState {
    /// Nothing happens until a request completes or the doorbell rings.
    Idle,
    /// Something moved, or the task wants another turn soon for other reasons.
    Progressed,
    /// It needs no turn until one of these is complete, but may get one earlier. No other task waits for them.
    Blocked(Blockers),
    Done,
    /// It is over, and has changed nothing that a wait could depend on.
    Vanished,
}

impl TaskState {
    /// [`TaskState::Blocked`] by one request.
    pub fn after(request: Request) -> Self {
        Self::Blocked(Blockers::from_slice(&[request]))
    }
}

/// A task runs outside the lane, on one thread at a time, so it may send, receive and call the user's code. It must
/// not wait.
pub trait Task: Send {
    fn poll(&mut self) -> TaskState;

    /// Whether only the program's threads may run it. Otherwise the library's do too, while the program computes.
    fn is_for_program(&self) -> bool {
        false
    }
}

/// A task that calls the user's code, or whose turn is a sign that the program is in an MPI call.
pub struct ForProgram<T>(pub T);

impl<T: Task> Task for ForProgram<T> {
    fn poll(&mut self) -> TaskState {
        self.0.poll()
    }

    fn is_for_program(&self) -> bool {
        true
    }
}

impl<F: FnMut() -> TaskState + Send> Task for F {
    fn poll(&mut self) -> TaskState {
        self()
    }
}

#[derive(Default)]
pub(super) struct Tasks {
    /// Those that have a turn in the next poll, in this order.
    ready: Vec<Box<dyn Task>>,
    /// The entries of the requests that each waits for have its key. One may have an earlier tenant's, which only
    /// brings a turn too many.
    parked: Slab<Box<dyn Task>>,
    /// The sum of both, which the hot paths test with one load.
    len: usize,
}

impl Tasks {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Gives every parked task a turn.
    pub fn wake_all(&mut self) {
        self.ready.extend(self.parked.drain());
    }

    pub fn push(&mut self, task: Box<dyn Task>) {
        self.len += 1;
        self.ready.push(task);
    }
}

impl Lane {
    /// Takes out the tasks whose turn it is.
    #[inline]
    pub(super) fn take_ready_tasks(&mut self) -> Option<Vec<Box<dyn Task>>> {
        let Tasks { ready, parked, len } = &mut self.tasks;
        if !self.entries.woken.is_empty() {
            ready.extend(self.entries.woken.drain(..).filter_map(|key| parked.try_remove(key as usize)));
        }
        *len = parked.len();
        (!ready.is_empty()).then(|| mem::take(ready))
    }

    /// The same for a thread of the library's.
    pub(super) fn take_background_tasks(&mut self) -> Option<Vec<Box<dyn Task>>> {
        let mut tasks = self.take_ready_tasks()?;
        tasks.extract_if(.., |task| task.is_for_program()).for_each(|task| self.tasks.push(task));
        (!tasks.is_empty()).then_some(tasks)
    }

    /// Parks a task, unless what it waits for has happened meanwhile. Its turn began after so many `stirs`.
    fn park(&mut self, task: Box<dyn Task>, blockers: &[Request], stirs: u64) {
        let is_active = |request: &Request| self.entries.find(*request).is_some_and(|it| it.phase == Phase::Active);
        if blockers.is_empty() || !blockers.iter().all(is_active) || stirs != fault::stirs() {
            return self.tasks.push(task);
        }
        self.tasks.len += 1;
        let key = self.tasks.parked.insert(task) as u32;
        blockers.iter().for_each(|request| self.entries[request.index()].waiter = Some(key));
        control::own().presence.note_need();
    }
}

/// Gives a task its first turn, and more until it is done.
pub fn spawn(task: impl Task + 'static) {
    spawn_in(LaneId::FIRST, task);
}

/// The same for a task that is polled along with `home`, unless it is blocked. It then goes to the lane of its blockers.
pub fn spawn_in(home: LaneId, mut task: impl Task + 'static) {
    let stirs = fault::stirs();
    let blockers = match task.poll() {
        TaskState::Done | TaskState::Vanished => return,
        TaskState::Idle | TaskState::Progressed => Blockers::new(),
        TaskState::Blocked(blockers) => blockers,
    };
    let task = Box::new(task);
    park(home, task, &blockers, stirs);
    super::wake_threads();
}

fn park(home: LaneId, task: Box<dyn Task>, blockers: &[Request], stirs: u64) {
    blockers.first().map_or(home, |request| request.lane()).with(|lane| lane.park(task, blockers, stirs));
}

/// Like [`spawn`], for a task that `may_call_back`. Only the program's threads run that, unless its thread level lets any.
pub fn spawn_calling(may_call_back: bool, task: impl Task + 'static) {
    if may_call_back && !super::deputy::may_call_back() { spawn(ForProgram(task)) } else { spawn(task) }
}

/// Gives a turn to each of the tasks, which were taken out of `home`, and puts the unfinished ones back.
#[inline(never)]
pub(super) fn run(home: LaneId, mut tasks: Vec<Box<dyn Task>>) -> bool {
    let (mut moved, stirs) = (false, fault::stirs());
    tasks.retain_mut(|task| {
        let step = task.poll();
        moved |= !matches!(step, TaskState::Idle | TaskState::Vanished);
        if let TaskState::Blocked(blockers) = &step {
            let task = mem::replace(task, Box::new(|| TaskState::Vanished));
            park(home, task, blockers, stirs);
        }
        matches!(step, TaskState::Idle | TaskState::Progressed)
    });
    home.with(|lane| {
        lane.tasks.len += tasks.len();
        tasks.append(&mut lane.tasks.ready);
        lane.tasks.ready = tasks;
    });
    if moved {
        super::wake_threads();
    }
    moved
}
