//! Nonblocking and persistent collectives (MPI 4.1 §6.12, §6.13): requests that a task completes.

use std::ops::DerefMut;
use std::sync::Arc;

use super::call::Call;
use super::ibarrier;
use super::messages::execution::Form;
use super::messages::operation::Operation;
use super::select::Collective;
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::object::Comm;
use crate::progress::{self, Extension, Owner, Request, Status, TaskState};
use crate::runtime::worker;
use crate::sys::cpu::FloatMode;
use crate::sys::sync::Mutex;

/// Starts a nonblocking collective.
pub fn start(comm: &Ref<Comm>, call: Call) -> Result<Request> {
    if call.collective == Collective::Barrier {
        return ibarrier::start(comm);
    }
    launch(comm, Operation::new(&comm.team, call, Form::Nonblocking)?, None)
}

/// Sets an operation going. It completes `request`, or else one that is made if needed.
#[inline]
pub(super) fn launch(comm: &Ref<Comm>, mut operation: Operation, request: Option<Request>) -> Result<Request> {
    operation.pace();
    let outcome = operation.advance();
    let request = match (request, &outcome) {
        (Some(request), _) => request,
        (None, Some(Ok(()))) => return Ok(Request::COMPLETE),
        (None, _) => Request::new(Owner::Comm(comm.clone()), None)?,
    };
    let mode = FloatMode::current();
    match outcome {
        Some(outcome) => _ = complete(request, outcome),
        None => progress::spawn_calling(operation.calls_back(), move || take_turn(&mut operation, request, mode)),
    }
    Ok(request)
}

fn complete(request: Request, outcome: Result) -> TaskState {
    request.complete(Status::EMPTY, outcome).expect("only its task completes a collective");
    TaskState::Done
}

/// A turn of the task of an operation that is under way. Any lock on the operation is given up before the request
/// completes, since the user may then start it again.
fn take_turn(mut operation: impl DerefMut<Target = Operation>, request: Request, mode: FloatMode) -> TaskState {
    if worker::is_current() {
        // It rounds as the thread that started it did.
        mode.adopt_without_traps();
    }
    let Some(outcome) = operation.can_advance().then(|| operation.advance()).flatten() else {
        return TaskState::Blocked(operation.blockers().collect());
    };
    drop(operation);
    complete(request, outcome)
}

struct Persistent(Arc<Mutex<Operation>>);

impl Extension for Persistent {
    fn needs_query(&self) -> bool {
        false
    }

    fn start(&self, request: Request) -> Result {
        let (outcome, calls_back) = {
            let mut operation = self.0.lock();
            operation.pace();
            (operation.advance(), operation.calls_back())
        };
        let (operation, mode) = (self.0.clone(), FloatMode::current());
        match outcome {
            Some(outcome) => _ = complete(request, outcome),
            None => progress::spawn_calling(calls_back, move || take_turn(operation.lock(), request, mode)),
        }
        Ok(())
    }
}

/// Makes a persistent collective. It has a tag of its own, so ranks may start such requests in any order.
pub fn init(comm: &Ref<Comm>, call: Call) -> Result<Request> {
    let operation = Operation::new(&comm.team, call, Form::Persistent)?;
    Request::persistent(Owner::Comm(comm.clone()), Arc::new(Persistent(Arc::new(Mutex::new(operation)))))
}
