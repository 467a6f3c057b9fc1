//! Statuses.

use std::ffi::c_int;
use std::ptr;

use skein_engine::base::error::Result;
use skein_engine::datatype::Datatype;
use skein_engine::error;
use skein_engine::progress::{Source, Status};

use super::null_pointer;
use super::out::{Encode, Out};
use crate::flavor::*;

/// A place for a call's status, or for an array of them. It is null if the user ignores them.
#[derive(Clone, Copy)]
pub struct OutStatus(*mut MPI_Status);

impl OutStatus {
    #[inline(always)]
    pub unsafe fn new(name: &str, status: *mut MPI_Status) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::array(name, status, 1) }
    }

    #[inline(always)]
    pub unsafe fn array(name: &str, statuses: *mut MPI_Status, count: usize) -> Result<Self> {
        const { assert!(MPI_STATUS_IGNORE == MPI_STATUSES_IGNORE) };
        match statuses.addr() {
            MPI_STATUS_IGNORE => Ok(Self(ptr::null_mut())),
            address if address == 0 && count > 0 => Err(null_pointer(name)),
            _ => Ok(Self(statuses)),
        }
    }

    /// One place of an array.
    ///
    /// # Safety
    /// The index must be below the count that was given to [`OutStatus::array`].
    #[inline(always)]
    pub unsafe fn at(self, index: usize) -> Self {
        if self.0.is_null() { self } else { Self(self.0.wrapping_add(index)) }
    }

    /// Stores all but the error field, which belongs to the user unless a call returns `MPI_ERR_IN_STATUS`.
    #[inline(always)]
    pub fn set(self, status: Status) {
        // SAFETY: promised to the constructor.
        if let Some(place) = unsafe { self.0.as_mut() } {
            place.MPI_SOURCE = match status.source {
                Source::Rank(rank) => rank as c_int,
                Source::Any => MPI_ANY_SOURCE,
                Source::Null => MPI_PROC_NULL,
            };
            place.MPI_TAG = status.tag.unwrap_or(MPI_ANY_TAG);
            place.set_length(status.bytes, status.cancelled);
        }
    }

    #[inline(always)]
    pub fn put(self, status: Status) -> Result {
        self.set(status);
        Ok(())
    }

    /// Stores the status of an operation that has one even if it failed.
    #[inline(always)]
    pub fn finish(self, (status, result): (Status, Result)) -> Result {
        self.set(status);
        result
    }

    #[inline]
    pub fn set_error(self, code: c_int) {
        // SAFETY: promised to the constructor.
        if let Some(place) = unsafe { self.0.as_mut() } {
            place.MPI_ERROR = code;
        }
    }

    /// Stores the standard's empty status.
    pub fn set_empty(self) {
        self.set(Status::EMPTY);
        self.set_error(MPI_SUCCESS);
    }
}

/// Lets a callback fill a status that starts empty. Whatever it writes comes back from [`OutStatus::set`] unchanged.
pub fn filled_by<R>(callback: impl FnOnce(*mut MPI_Status) -> R) -> (Status, R) {
    let mut status = MPI_Status::default();
    OutStatus(&mut status).set_empty();
    let result = callback(&mut status);
    (decode(&status), result)
}

/// A source that is no rank becomes a huge one.
pub fn decode(status: &MPI_Status) -> Status {
    let (source, tag) = (Source::Rank(status.MPI_SOURCE as usize), Some(status.MPI_TAG));
    Status { source, tag, bytes: status.bytes(), cancelled: status.cancelled() }
}

/// A status to change in place. It must be a real one.
#[inline]
pub unsafe fn edit<'call, S>(name: &str, status: *mut S) -> Result<&'call mut MPI_Status> {
    match status.addr() {
        0 | 1 => Err(error!(Arg, "{name} is MPI_STATUS_IGNORE or a null pointer, but a status is needed here")),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { &mut *status.cast() }),
    }
}

#[inline]
pub unsafe fn read<S>(name: &str, status: *const S) -> Result<MPI_Status> {
    // SAFETY: the caller's promise.
    unsafe { edit(name, status.cast_mut()) }.copied()
}

/// A place for a whole status, its error field included.
pub unsafe fn whole<S>(name: &'static str, status: *mut S) -> Result<Out<MPI_Status>> {
    // SAFETY: the caller's promise.
    unsafe { Out::new(name, edit(name, status)?) }
}

impl Encode<MPI_Status> for MPI_Status {
    fn encode(self, _: &str) -> Result<Self> {
        Ok(self)
    }
}

/// `MPI_Status_set_elements`
pub fn set_elements(status: &mut MPI_Status, datatype: &Datatype, count: usize) -> Result {
    let bytes = datatype.bytes_of_elements(count);
    let bytes = bytes.ok_or_else(|| error!(Count, "count is {count}, which {datatype} cannot describe"))?;
    status.set_length(bytes, status.cancelled());
    Ok(())
}
