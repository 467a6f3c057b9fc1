//! Requests. The engine checks an id when it uses it; here only the null handle is told apart.

use skein_engine::base::error::Result;
use skein_engine::base::handle::Id;
use skein_engine::progress::{self, Request};

use super::array::{self, Pointer};
use super::handle;
use super::out::{Encode, Out};
use crate::entry::{Blame, Culprit};
use crate::flavor::*;

/// `None` is `MPI_REQUEST_NULL`.
#[inline(always)]
pub fn decode(request: MPI_Request) -> Option<Request> {
    (request.code() != MPI_REQUEST_NULL).then_some(Request(Id(request.code())))
}

/// A request that must not be null.
#[inline]
pub fn request(name: &str, request: MPI_Request) -> Result<Request> {
    decode(request).ok_or_else(|| handle::invalid::<MPI_Request>(name, MPI_REQUEST_NULL))
}

/// A request that may be null.
pub fn optional(_: &str, request: MPI_Request) -> Result<Option<Request>> {
    Ok(decode(request))
}

/// A request that is passed by address, and must not be null.
#[inline]
pub fn held(place: Out<MPI_Request>) -> Result<Request> {
    request(place.name(), place.get())
}

/// An array of requests. Callbacks may write to it during the call, so no reference to it is kept.
#[derive(Clone, Copy)]
pub struct RequestArray {
    start: *mut MPI_Request,
    pub count: usize,
}

impl RequestArray {
    #[inline(always)]
    pub unsafe fn new(name: &str, start: impl Pointer<Element = MPI_Request>, count: usize) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { array::read(name, start, count) }.and(Ok(Self { start: start.constant().cast_mut(), count }))
    }

    #[inline(always)]
    pub fn get(self, index: usize) -> MPI_Request {
        assert!(index < self.count);
        // SAFETY: the index is within the array.
        unsafe { self.start.add(index).read() }
    }

    /// Sets a request to null. The calls that take a constant array never end a request.
    #[inline(always)]
    pub fn clear(self, index: usize) {
        assert!(index < self.count);
        // SAFETY: the index is within the array.
        unsafe { self.start.add(index).write(MPI_Request::null()) }
    }
}

impl Encode<MPI_Request> for Request {
    #[inline(always)]
    fn encode(self, _: &str) -> Result<MPI_Request> {
        progress::leave_running();
        Ok(MPI_Request::from_code(self.0.0))
    }
}

impl Blame for MPI_Request {
    fn culprit(self) -> Option<Culprit> {
        Culprit::owning(&decode(self)?.owner())
    }
}
