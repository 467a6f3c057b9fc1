//! Statuses.

use skein_engine::base::error::Result;
use skein_engine::datatype::Datatype;
use skein_engine::error;

use super::out::{Encode, Out};
use crate::flavor::*;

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
