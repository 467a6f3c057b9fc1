//! MPICH's generalized requests with a poll function, which every wait and test calls until the request is complete.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::{mem, thread};

use skein_engine::base::error::Result;
use skein_engine::error;
use skein_engine::progress::{self, Status, TaskState};
use skein_engine::sys::sync::Mutex;

use super::Generalized;
use crate::args::{Out, status};
use crate::callback;
use crate::flavor::*;

/// The query, free, cancel, poll and wait functions. The last serves only if there is no poll function.
#[derive(Clone, Copy)]
pub struct Class(
    pub Option<QueryFn>,
    pub Option<FreeFn>,
    pub Option<CancelFn>,
    pub Option<QueryFn>,
    pub Option<WaitFn>,
);

/// A class's handle is its index. There is no call to free one.
static CLASSES: Mutex<Vec<Class>> = Mutex::new(Vec::new());

impl Class {
    pub fn register(self) -> usize {
        let mut classes = CLASSES.lock();
        classes.push(self);
        classes.len() - 1
    }

    pub fn find(class: c_int) -> Result<Self> {
        let found = CLASSES.lock().get(class as usize).copied();
        found.ok_or_else(|| error!(Arg, "greq_class is {class}, which is not a class of requests"))
    }

    pub fn start(self, state: *mut c_void, place: Out<MPI_Request>) -> Result {
        let Self(query, free, cancel, poll, wait) = self;
        let request = super::start(query, free, cancel, state)?;
        let generalized = request.extension::<Generalized>().expect("it was just made");
        place.put(request)?;
        let mut first_turn = true;
        progress::spawn(progress::ForProgram(move || {
            // The first turn comes before the user has the handle that the function needs.
            if mem::take(&mut first_turn) {
                return TaskState::Progressed;
            }
            let mut state = generalized.state.get();
            // SAFETY: the user gave the functions for this state.
            let (_, code) = status::filled_by(|status| unsafe {
                match (poll, wait) {
                    _ if generalized.completed.load(Acquire) => None,
                    (Some(poll), _) => Some(poll(state, status)),
                    (None, wait) => wait.map(|wait| wait(1, &mut state, 0.0, status)),
                }
            });
            match code.map(|code| callback::outcome(code, "request's poll function")) {
                None => return TaskState::Done,
                Some(Ok(())) => thread::yield_now(),
                Some(failed) if !generalized.completed.swap(true, AcqRel) => {
                    _ = request.complete(Status::EMPTY, failed)
                }
                Some(Err(_)) => {}
            }
            // Nothing rings the doorbell when the user's work ends, so waiters must not sleep.
            TaskState::Progressed
        }));
        Ok(())
    }
}
