//! Dimensions, edges and weights.

use std::ffi::c_int;
use std::slice;

use skein_engine::base::error::{Class, Result};
use skein_engine::construct::topology::{Ends, cartesian};
use skein_engine::error;
use skein_engine::object::Comm;

use super::{Lazy, array, scalar};
use crate::flavor::*;

pub fn ndims(name: &str, ndims: c_int) -> Result<usize> {
    scalar::non_negative(Class::Dims, name, ndims)
}

/// One of the dimensions of a Cartesian communicator.
pub fn direction(name: &str, direction: c_int, comm: &Comm) -> Result<usize> {
    let ndims = cartesian(comm)?.dims.len();
    let checked = usize::try_from(direction).ok().filter(|&direction| direction < ndims);
    checked.ok_or_else(|| error!(Arg, "{name} is {direction}, but {comm} has {ndims} dimensions, numbered from 0"))
}

/// An array that the call reads and changes.
pub unsafe fn writable<'call>(name: &str, start: *mut c_int, length: usize) -> Result<&'call mut [c_int]> {
    // SAFETY: the caller's promise, and `read` has refused a null pointer.
    Ok(unsafe {
        if array::read(name, start, length)?.is_empty() { &mut [] } else { slice::from_raw_parts_mut(start, length) }
    })
}

/// An array with an element for each dimension of a Cartesian communicator.
pub unsafe fn per_dimension<'call>(name: &str, start: *const c_int, comm: &Comm) -> Result<&'call [c_int]> {
    // SAFETY: the caller's promise.
    unsafe { array::read(name, start, cartesian(comm)?.dims.len()) }
}

pub unsafe fn list<'call>(list: Lazy<*const c_int>, length: usize) -> Result<&'call [c_int]> {
    // SAFETY: the caller's promise.
    unsafe { array::read(list.name, list.raw, length) }
}

/// Ranks, and a weight for each unless that is `MPI_UNWEIGHTED`.
pub unsafe fn ends<'call>(ranks: &'call [c_int], weights: Lazy<*const c_int>) -> Result<Ends<'call>> {
    if weights.raw.addr() == weights_empty() && !ranks.is_empty() {
        return Err(error!(Arg, "{} is MPI_WEIGHTS_EMPTY, but there are {} edges", weights.name, ranks.len()));
    }
    // SAFETY: the caller's promise.
    let weights = (weights.raw.addr() != unweighted()).then(|| unsafe { list(weights, ranks.len()) });
    Ok(Ends { ranks, weights: weights.transpose()? })
}
