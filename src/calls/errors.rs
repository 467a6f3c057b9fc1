//! Making, setting and calling error handlers.

use std::ffi::c_int;
use std::sync::OnceLock;

use skein_engine::base::errhandler::{Errhandler, ErrhandlerCell};
use skein_engine::base::error::Result;
use skein_engine::base::handle::Ref;
use skein_engine::error;

use crate::args::handle::Names;
use crate::callback::Handler;
use crate::codes;
use crate::entry::{Culprit, Handles};
use crate::flavor::*;

pub fn create<H: Handle>(function: ErrhandlerFn<H>) -> Ref<Errhandler> {
    Ref::new(Errhandler::User { kind: H::KIND, function: Box::new(Handler { function, proxy: OnceLock::new() }) })
}

#[cfg(flavor = "mpich")]
pub fn create_with_state<H: Handle>(
    function: ErrhandlerWithStateFn<H>,
    destructor: Option<DestructorFn>,
    state: *mut std::ffi::c_void,
) -> Ref<Errhandler> {
    use crate::callback::{HandlerWithState, State};
    use crate::destructor::OwnedState;
    let function = Box::new(HandlerWithState(function, OwnedState(State::new(state), destructor)));
    Ref::new(Errhandler::User { kind: H::KIND, function })
}

/// Refuses a handler that was made for objects whose handles are not of type `H`.
pub fn suitable<H: Handle>(handler: &Ref<Errhandler>) -> Result<&Ref<Errhandler>> {
    let suits = handler.suits(H::KIND) || MPI_Errhandler::predefined_code(handler).is_some();
    if suits { Ok(handler) } else { Err(error!(Arg, "errhandler was not made for a {}", H::NOUN)) }
}

pub fn set<H: Handle>(cell: &ErrhandlerCell, handler: &Ref<Errhandler>) -> Result {
    suitable::<H>(handler).map(|handler| cell.set(handler))?;
    crate::destructor::run_due();
    Ok(())
}

/// Calls an object's handler for the user.
pub fn call<H: Handles>(object: &Ref<H::Object>, code: c_int) {
    let message = || {
        let string = codes::string(code).unwrap_or_default();
        format!("the program raised error code {code} on a {}: {}", H::NOUN, String::from_utf8_lossy(&string))
    };
    Culprit::of::<H>(object).handle(code, message);
}
