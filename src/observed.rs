//! The shell's side of checking, profiling and tracing: what `table/observe.api` calls, and switching the wrappers on.

pub use skein_engine::base::error::Result;
pub use skein_engine::coll::Form::*;
pub use skein_engine::tool::Observer;
pub use skein_engine::tool::Treatment::*;
use skein_engine::tool::{self, Treatment};

use crate::args::Out;
use crate::args::request::{RequestArray, decode};
use crate::flavor::{Handle, MPI_Request};

/// Follows each start of the library. If a tool is on, all later calls go through their wrappers.
pub fn start() {
    if tool::start() {
        crate::shells::use_wrappers();
    }
}

pub fn one(observer: &mut Observer, treatment: Treatment, place: Out<MPI_Request>) {
    observer.treats(treatment, 1, Box::new(move |_| decode(place.get())));
}

pub fn many(observer: &mut Observer, treatment: Treatment, requests: RequestArray) {
    observer.treats(treatment, requests.count, Box::new(move |index| decode(requests.get(index))));
}

pub fn peek(observer: &mut Observer, request: MPI_Request) {
    observer.treats(Peek, 1, Box::new(move |_| decode(request)));
}

/// # Safety
/// The call has stored a handle in `place`.
pub unsafe fn made<H: Handle>(observer: &mut Observer, place: *mut H) {
    // SAFETY: the caller's promise.
    observer.made(H::KIND, unsafe { place.read_unaligned() }.code());
}
