//! The shell's side of checking, profiling and tracing: what `table/observe.api` calls, and switching the wrappers on.

use std::ffi::c_int;

pub use skein_engine::base::error::Result;
pub use skein_engine::coll::Form::*;
pub use skein_engine::tool::Observer;
pub use skein_engine::tool::Treatment::*;
use skein_engine::tool::{self, Treatment};

use crate::args::request::{RequestArray, decode};
use crate::args::{Out, status};
use crate::flavor::{Handle, MPI_Request, MPI_STATUS_IGNORE, MPI_Status};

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

/// Lets the observer read the call's statuses if it needs them, and gives the place where the call must store them.
///
/// # Safety
/// Unless it is null or ignores them, `place` has room for `count` statuses until the observer ends.
pub unsafe fn statuses(observer: &mut Observer, place: *mut MPI_Status, count: c_int) -> *mut MPI_Status {
    let is_ignored = place.addr() == MPI_STATUS_IGNORE;
    if !observer.needs_statuses() || place.is_null() && !is_ignored {
        return place;
    }
    let count = usize::try_from(count).unwrap_or(0);
    let mut own = vec![MPI_Status::default(); if is_ignored { count } else { 0 }];
    let place = if is_ignored { own.as_mut_ptr() } else { place };
    observer.reads_statuses(Box::new(move |index| {
        let _kept = &own;
        // SAFETY: the place is the caller's or `own`, and the index is within it.
        (index < count).then(|| status::decode(unsafe { &*place.add(index) }))
    }));
    place
}

/// # Safety
/// The call has stored a handle in `place`.
pub unsafe fn made<H: Handle>(observer: &mut Observer, place: *mut H) {
    // SAFETY: the caller's promise.
    observer.made(H::KIND, unsafe { place.read_unaligned() }.code());
}
