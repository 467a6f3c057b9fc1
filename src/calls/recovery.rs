//! The calls that have results even when they fail because of a death.

use std::ffi::c_int;

use skein_engine::base::error::Result;
use skein_engine::base::handle::Ref;
use skein_engine::construct::recovery;
use skein_engine::object::Comm;
use skein_engine::progress::Request;

use crate::args::Out;
use crate::entry::Culprit;

pub fn agree(comm: &Comm, flag: Out<c_int>) -> Result {
    let (agreed, outcome) = recovery::agree(comm, flag.get())?;
    flag.set(agreed);
    outcome
}

pub fn iagree(comm: &Ref<Comm>, flag: Out<c_int>) -> Result<Request> {
    struct Place(Out<c_int>);

    // SAFETY: the program leaves the flag to the library until the request is complete.
    unsafe impl Send for Place {}

    impl Place {
        fn set(self, agreed: c_int) {
            self.0.set(agreed);
        }
    }

    let place = Place(flag);
    recovery::iagree(comm, flag.get(), move |agreed| place.set(agreed))
}

/// Ends a call that frees an object, which a fault does not keep alive. The error then goes to the handler that the
/// object had.
pub fn free_anyway(freed: Result, blame: impl FnOnce() -> Option<Culprit>, release: impl FnOnce() -> Result) -> Result {
    match freed {
        Err(error) if error.is_fault() => {
            let error = error.on(blame());
            release().and(Err(error))
        }
        freed => freed.and_then(|()| release()),
    }
}
