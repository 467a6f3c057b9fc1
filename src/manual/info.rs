//! Reading and changing an info object. Each function that may miss its key returns the call's flag.

use std::ffi::c_int;

use skein_engine::base::error::Result;
use skein_engine::base::info::InfoObject;
use skein_engine::error;

use crate::args::{Out, OutText, scalar};
use crate::flavor::*;

pub fn delete(info: &InfoObject, key: &[u8]) -> Result {
    let missing = || error!(InfoNokey, "key is \"{}\", which the info object does not have", key.escape_ascii());
    info.lock().remove(key).then_some(()).ok_or_else(missing)
}

/// `length` does not count the terminator.
pub unsafe fn get(info: &InfoObject, key: &[u8], length: usize, value: OutText) -> Result<bool> {
    // SAFETY: the standard demands room for the terminator too.
    info.lock().bytes(key).map_or(Ok(false), |found| unsafe { value.put(found, length + 1) }.and(Ok(true)))
}

/// `capacity` counts the terminator, and receives what the whole value needs.
pub unsafe fn get_string(info: &InfoObject, key: &[u8], capacity: Out<c_int>, value: OutText) -> Result<bool> {
    let room = scalar::natural(capacity.name(), capacity.get())?;
    let info = info.lock();
    let Some(found) = info.bytes(key) else { return Ok(false) };
    // SAFETY: the user stated the capacity.
    unsafe { value.put(found, room) }?;
    capacity.put(found.len() + 1).and(Ok(true))
}

pub fn get_length(info: &InfoObject, key: &[u8], length: Out<c_int>) -> Result<bool> {
    info.lock().bytes(key).map_or(Ok(false), |found| length.put(found.len()).and(Ok(true)))
}

pub unsafe fn nth_key(info: &InfoObject, n: usize, key: OutText) -> Result {
    let info = info.lock();
    let (found, _) = info.iter().nth(n).ok_or_else(|| error!(Arg, "n is {n}, but there are {} keys", info.len()))?;
    // SAFETY: the standard demands room for the longest key.
    unsafe { key.put(found, MPI_MAX_INFO_KEY) }.map(drop)
}
