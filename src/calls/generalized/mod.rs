//! Generalized requests (MPI 4.1 §13.2). A null function does nothing.

#[cfg(flavor = "mpich")]
pub mod polled;

use std::ffi::{c_int, c_void};
use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use skein_engine::base::error::Result;
use skein_engine::error;
use skein_engine::progress::{self, Extension, Owner, Request, Status};

use crate::args::status;
use crate::callback::{self, State};
use crate::flavor::*;

// Fortran takes every argument by address, and gives its error code in one more.
type FortranQueryFn = unsafe extern "C-unwind" fn(*mut c_void, *mut MPI_Status, *mut c_int);
type FortranFreeFn = unsafe extern "C-unwind" fn(*mut c_void, *mut c_int);
type FortranCancelFn = unsafe extern "C-unwind" fn(*mut c_void, *const c_int, *mut c_int);

pub struct Generalized {
    query: Option<QueryFn>,
    free: Option<FreeFn>,
    cancel: Option<CancelFn>,
    state: State,
    fortran: AtomicBool,
    /// Whether `MPI_Grequest_complete` has been called. Its Release lets the user's callbacks see the work as done.
    completed: AtomicBool,
}

impl Generalized {
    /// Says that the functions are Fortran subroutines.
    #[cfg(not(flavor = "standard"))]
    pub fn set_fortran(&self) {
        self.fortran.store(true, Relaxed);
    }

    /// Calls a function in the way of its language.
    fn call(&self, name: &str, in_c: impl FnOnce() -> c_int, in_fortran: impl FnOnce(*mut c_int)) -> Result {
        let mut code = MPI_SUCCESS;
        if self.fortran.load(Relaxed) {
            in_fortran(&mut code)
        } else {
            code = in_c()
        }
        callback::outcome(code, name)
    }
}

impl Extension for Generalized {
    fn query(&self, status: &mut Status) -> Result {
        let (Some(query), state) = (self.query, self.state.get()) else { return Ok(()) };
        let result;
        // SAFETY: the user gave the function for this state, in the language that is recorded.
        (*status, result) = status::filled_by(|status| unsafe {
            let in_fortran = |code| mem::transmute::<QueryFn, FortranQueryFn>(query)(state, status, code);
            self.call("request's query function", || query(state, status), in_fortran)
        });
        result
    }

    fn free(&self) -> Result {
        let (Some(free), state) = (self.free, self.state.get()) else { return Ok(()) };
        // SAFETY: as in `query`.
        unsafe {
            let in_fortran = |code| mem::transmute::<FreeFn, FortranFreeFn>(free)(state, code);
            self.call("request's free function", || free(state), in_fortran)
        }
    }

    fn cancel(&self, _: Request) -> Result {
        let (Some(cancel), state) = (self.cancel, self.state.get()) else { return Ok(()) };
        let complete = self.completed.load(Acquire).into();
        // SAFETY: as in `query`.
        unsafe {
            let in_fortran = |code| mem::transmute::<CancelFn, FortranCancelFn>(cancel)(state, &complete, code);
            self.call("request's cancel function", || cancel(state, complete), in_fortran)
        }
    }
}

pub fn start(
    query: Option<QueryFn>,
    free: Option<FreeFn>,
    cancel: Option<CancelFn>,
    state: *mut c_void,
) -> Result<Request> {
    if !progress::is_open() {
        return Err(error!(Other, "neither MPI_Init nor MPI_Session_init has been called"));
    }
    let (state, fortran, completed) = (State::new(state), false.into(), false.into());
    Request::new(Owner::Nobody, Some(Arc::new(Generalized { query, free, cancel, state, fortran, completed })))
}

pub fn complete(request: Request) -> Result {
    let other = || error!(Request, "request is {:#x}, which is not a generalized request", request.0.0);
    request.extension::<Generalized>().ok_or_else(other)?.completed.store(true, Release);
    request.complete(Status::EMPTY, Ok(()))
}
