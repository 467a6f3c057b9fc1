//! How a call ends (MPI 4.1 §9.3): its error goes to the handler of the object that it concerns.
//!
//! Handlers run from here, the outermost frame, with nothing held, so they may call MPI, throw or jump away.

use std::backtrace::{Backtrace, BacktraceStatus};
use std::ffi::c_int;
use std::panic;
use std::sync::LazyLock;

use skein_engine::base::errhandler::{Errhandler, ErrhandlerCell};
use skein_engine::base::error::{Error, Result};
use skein_engine::base::handle::{Kind, Ref};
use skein_engine::progress::Owner;
pub use skein_engine::runtime::call::{enter, enter_quietly};
use skein_engine::{diagnosis, error, runtime};

use crate::args::handle::{self, Names};
use crate::codes;
use crate::flavor::*;

/// The handler that gets an error, and the code of the handle that it is called with.
#[derive(Clone)]
pub struct Culprit {
    handler: Ref<Errhandler>,
    handle: u32,
}

/// The handle of an object that has an error handler.
pub trait Handles: Names {
    fn errhandler(object: &Self::Object) -> &ErrhandlerCell;
}

impl Culprit {
    pub fn of<H: Handles>(object: &Ref<H::Object>) -> Self {
        Self { handler: H::errhandler(object).get(), handle: handle::of::<H>(object).code() }
    }

    /// The one for a request's errors.
    pub fn owning(owner: &Owner) -> Option<Self> {
        match *owner {
            Owner::Comm(ref comm) => Some(Self::of::<MPI_Comm>(comm)),
            Owner::Handle(id) if id.is(Kind::Win) => MPI_Win::from_code(id.0).culprit(),
            Owner::Handle(id) if id.is(Kind::File) => MPI_File::from_code(id.0).culprit(),
            Owner::Handle(id) => MPI_Session::from_code(id.0).culprit(),
            Owner::Nobody => None,
        }
    }

    /// Calls the handler, and gives the code to return. `message` words the error if it ends the job.
    pub fn handle(self, code: c_int, message: impl FnOnce() -> String) -> c_int {
        match &*self.handler {
            Errhandler::Return => code,
            Errhandler::Fatal | Errhandler::Abort => fail(&message(), codes::class(code).unwrap_or(MPI_ERR_OTHER)),
            Errhandler::User { function, .. } => function.call(self.handle, code),
        }
    }
}

/// An argument that decides whose handler gets a call's errors. It is looked at only after an error.
pub trait Blame: Copy {
    /// `None` if the error concerns no object, or the handle is invalid.
    fn culprit(self) -> Option<Culprit> {
        None
    }

    /// Whether the error counts as one of no object, because it is not this one's fault and the program has chosen no
    /// handler for this one. Programs that grew up on MPICH expect that of a few errors.
    fn disowns(self, _error: &Error) -> bool {
        false
    }
}

impl Blame for () {}
impl Blame for MPI_Datatype {}

impl<H: Blame> Blame for *mut H {
    fn culprit(self) -> Option<Culprit> {
        // SAFETY: the user passed this as the address of a handle.
        unsafe { self.as_ref() }?.culprit()
    }
}

/// The calls that make a session, or a communicator from groups, are given the handler itself.
impl Blame for MPI_Errhandler {
    fn culprit(self) -> Option<Culprit> {
        let handler = handle::find(self)?.clone();
        let handle = if handler.suits(MPI_Comm::KIND) { MPI_Comm::NULL } else { MPI_Session::NULL };
        Some(Culprit { handler, handle })
    }
}

/// Stands for `MPI_FILE_NULL`, whose handler gets the errors of calls that have no file, and which new files inherit.
#[derive(Clone, Copy)]
pub struct NoFile;

impl NoFile {
    pub fn errhandler() -> &'static ErrhandlerCell {
        static HANDLER: LazyLock<ErrhandlerCell> = LazyLock::new(|| ErrhandlerCell::new(Errhandler::returning()));
        &HANDLER
    }
}

impl Blame for NoFile {
    fn culprit(self) -> Option<Culprit> {
        Some(Culprit { handler: Self::errhandler().get(), handle: MPI_File::NULL })
    }
}

/// What a call returns to C.
#[inline(always)]
pub fn finish(call: &'static str, outcome: Result, blame: impl Blame) -> c_int {
    match outcome {
        Ok(()) => MPI_SUCCESS,
        Err(error) => blame_for(call, error, blame),
    }
}

/// Records that the call with this number, which began with [`enter`], returns `code`.
#[inline(always)]
pub fn leave(number: u32, code: c_int) -> c_int {
    runtime::call::leave(number);
    code
}

/// The same for [`enter_quietly`].
#[inline(always)]
pub fn leave_quietly(number: u32, code: c_int) -> c_int {
    runtime::call::leave_quietly(number);
    code
}

/// The whole of a function that the library exports but does not provide.
#[cold]
#[inline(never)]
pub fn unsupported(call: &'static str, blame: impl Blame) -> c_int {
    blame_for(call, error!(UnsupportedOperation, "Skein MPI does not support this function"), blame)
}

#[cold]
#[inline(never)]
fn blame_for(call: &str, error: Error, blame: impl Blame) -> c_int {
    let concerned = !blame.disowns(&error);
    raise(call, error, blame.culprit().filter(|_| concerned))
}

fn raise(call: &str, error: Error, culprit: Option<Culprit>) -> c_int {
    let call = runtime::call::as_written(call);
    let code = codes::issue(call, &error);
    let named = error.object().and_then(Culprit::owning).or_else(|| error.object::<Option<Culprit>>()?.clone());
    named.or(culprit).unwrap_or_else(nobody).handle(code, move || format!("{call}: {error}"))
}

/// Who gets an error that concerns no object. MPI 4 says `MPI_COMM_SELF`, and earlier versions `MPI_COMM_WORLD`, so the
/// latter serves while the former is fatal. With neither, the handler is the initial one.
fn nobody() -> Culprit {
    let mut culprits =
        [MPI_COMM_SELF, MPI_COMM_WORLD].into_iter().filter_map(|code| MPI_Comm::from_code(code).culprit());
    let handler = if culprits.clone().next().is_some() { Errhandler::fatal() } else { Errhandler::initial() };
    let last = || Culprit { handler: handler.clone(), handle: MPI_Comm::NULL };
    culprits.find(|culprit| !matches!(*culprit.handler, Errhandler::Fatal)).unwrap_or_else(last)
}

/// Tells the user, and ends the job.
fn fail(message: &str, class: c_int) -> ! {
    // An exit status has eight bits, and must not be zero.
    diagnosis::fail("failed", message, if (1..128).contains(&class) { class } else { MPI_ERR_OTHER })
}

/// Makes a panic end the job. It is our bug, and shared state may be half written, so no caller may carry on.
/// From now on the launcher, too, can tell in which call the process died, and where it crashed.
pub fn end_job_on_panic() {
    runtime::call::set_quiet_switch(crate::shells::use_quiet_bodies);
    runtime::call::publish(crate::shells::CALL_NAMES);
    diagnosis::watch_for_failures();
    panic::set_hook(Box::new(|panic| {
        let call = runtime::call::latest().map(|call| format!("{}: ", call.name)).unwrap_or_default();
        let place = panic.location().map(|place| format!(" at {place}")).unwrap_or_default();
        let why = panic.payload_as_str().unwrap_or_default();
        let trace = Some(Backtrace::capture()).filter(|trace| trace.status() == BacktraceStatus::Captured);
        let trace = trace.map(|trace| format!("\n{trace}")).unwrap_or_default();
        fail(&format!("{call}a bug in Skein MPI{place}: {why} (MPI_ERR_INTERN){trace}"), MPI_ERR_INTERN)
    }));
}
