//! Buffers, and the datatypes that describe them.

use std::ffi::{c_int, c_void};
use std::ops::RangeInclusive;

use skein_engine::base::error::{Error, Result};
use skein_engine::base::handle::{Id, Ref};
use skein_engine::datatype::{Buffer, Datatype, Footprint, Memory};
use skein_engine::error;
use skein_engine::pt2pt::buffered::Attachment;
use skein_engine::sys::gpu;

use super::array::Pointer;
use super::handle;
use super::scalar::Int;
use crate::flavor::*;

/// Linux maps nothing in the first page, so displacements that begin there are not addresses.
pub const FIRST_ADDRESS: isize = 4096;

/// A datatype that may be used in communication.
#[inline(always)]
pub fn committed<'call>(name: &str, datatype: MPI_Datatype) -> Result<&'call Ref<Datatype>> {
    let object = handle::object(name, datatype)?;
    if Id(datatype.code()).is_dynamic() && !object.is_committed() { Err(uncommitted(name, object)) } else { Ok(object) }
}

/// The datatype of a message. Programs pass `MPI_DATATYPE_NULL` for one of no elements.
#[inline(always)]
pub fn message_type<'call>(name: &str, datatype: MPI_Datatype, count: usize) -> Result<&'call Ref<Datatype>> {
    match committed(name, datatype) {
        Err(_) if count == 0 && datatype.code() == MPI_DATATYPE_NULL => Ok(Buffer::empty().datatype()),
        checked => checked,
    }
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
    datatype.bytes(count)?;
    // SAFETY: the caller's promise.
    unsafe {
        let buffer = Buffer::new(address, count, datatype);
        if !is_plain(address) {
            return Ok(buffer.in_kind(examine(name, address.addr(), count, datatype)?));
        }
        Ok(buffer)
    }
}

/// Whether an address is sure to be real memory of the host's.
#[inline(always)]
pub fn is_plain(address: impl Pointer) -> bool {
    !is_marker(address.constant().addr()) && !gpu::may_be_in_use()
}

/// One comparison catches null and every ABI's markers, which lie next to it.
#[inline(always)]
fn is_marker(address: usize) -> bool {
    address.wrapping_add(2) <= 4
}

#[cold]
#[inline(never)]
fn examine(name: &str, origin: usize, count: usize, datatype: &Ref<Datatype>) -> Result<Memory> {
    check(name, origin, count, datatype)?;
    memory(name, origin, Footprint { origin, count, datatype })
}

/// The checks of [`buffer`] alone.
#[inline]
pub fn check(name: &str, address: usize, count: usize, datatype: &Datatype) -> Result {
    if datatype.bytes(count)? > 0 && is_marker(address) { check_marker(name, address, count, datatype) } else { Ok(()) }
}

/// The kind of memory that a program's data is in. `base` is the address that it has passed.
pub fn memory(name: &str, base: usize, data: Footprint) -> Result<Memory> {
    let memory = if base == 0 { data.memory_of(0..data.bytes()) } else { data.memory() };
    memory.map_err(|fault| error!(Other, "cannot tell where {name}, {:#x}, is: {fault}", data.origin))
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

/// The buffer of all partitions, each of which has `count` elements.
pub unsafe fn partitions<'call>(
    name: &str,
    address: impl Pointer,
    partitions: usize,
    count: usize,
    datatype: &'call Ref<Datatype>,
) -> Result<Buffer<'call>> {
    let too_many = || error!(Count, "count is {count}, which is too large for {partitions} partitions");
    // SAFETY: the caller's promise.
    unsafe { buffer(name, address, partitions.checked_mul(count).ok_or_else(too_many)?, datatype) }
}

pub fn partition_range(low: c_int, high: c_int) -> Result<RangeInclusive<c_int>> {
    if low > high { Err(error!(Arg, "partition_low is {low}, above partition_high, {high}")) } else { Ok(low..=high) }
}

/// A buffer for buffered sends. The size of `MPI_BUFFER_AUTOMATIC` is ignored.
pub fn attachment(name: &str, address: *mut c_void, size: impl Int) -> Result<Attachment> {
    match (address.expose_provenance(), size.wide()) {
        (MPI_BUFFER_AUTOMATIC, _) => Ok(Attachment::Automatic),
        (_, size) if size < 0 => Err(error!(Arg, "size is {size}, but must not be negative")),
        (0, size @ 1..) => Err(error!(Buffer, "{name} is a null pointer, but must hold {size} bytes")),
        (address, size) => Ok(Attachment::Memory { address, size: size as usize }),
    }
}
