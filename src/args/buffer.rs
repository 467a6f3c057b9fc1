//! Buffers, and the datatypes that describe them.

use skein_engine::base::error::{Error, Result};
use skein_engine::base::handle::{Id, Ref};
use skein_engine::datatype::{Buffer, Datatype};
use skein_engine::error;

use super::array::Pointer;
use super::handle;
use crate::flavor::*;

/// Linux maps nothing in the first page, so displacements that begin there are not addresses.
pub const FIRST_ADDRESS: isize = 4096;

/// A datatype that may be used in communication.
#[inline(always)]
pub fn committed<'call>(name: &str, datatype: MPI_Datatype) -> Result<&'call Ref<Datatype>> {
    let object = handle::object(name, datatype)?;
    if Id(datatype.code()).is_dynamic() && !object.is_committed() { Err(uncommitted(name, object)) } else { Ok(object) }
}

#[cold]
#[inline(never)]
fn uncommitted(name: &str, datatype: &Datatype) -> Error {
    error!(Type, "{name} is {datatype}, which has not been committed with MPI_Type_commit")
}

/// A buffer that must be real memory: not `MPI_IN_PLACE`, and null only as `MPI_BOTTOM` or if it is empty.
#[inline(always)]
pub unsafe fn buffer<'call>(
    name: &str,
    address: impl Pointer,
    count: usize,
    datatype: &'call Ref<Datatype>,
) -> Result<Buffer<'call>> {
    let address = address.constant().cast_mut().cast::<u8>();
    let bytes = datatype.bytes(count)?;
    // One comparison catches null and every ABI's markers, which lie next to it.
    if address.addr().wrapping_add(2) <= 4 && bytes > 0 {
        check_marker(name, address.addr(), count, datatype)?;
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { Buffer::new(address, count, datatype) })
}

#[cold]
#[inline(never)]
fn check_marker(name: &str, address: usize, count: usize, datatype: &Datatype) -> Result {
    match address {
        MPI_IN_PLACE => Err(error!(Buffer, "{name} is MPI_IN_PLACE, which is not allowed here")),
        _ if datatype.true_lb() >= FIRST_ADDRESS => Ok(()),
        0 => Err(error!(Buffer, "{name} is a null pointer, but must hold {count} of {datatype}")),
        _ => Err(error!(Buffer, "{name} is {address:#x}, which is not an address")),
    }
}
