//! Packing into a user's array and out of it (MPI 4.1 §5.2, §5.3). The packed form has no header.

use std::ffi::c_void;

use skein_engine::base::error::{Class, Error, Result};
use skein_engine::datatype::{Buffer, Datatype, Footprint};
use skein_engine::error;

use crate::args::Out;
use crate::args::scalar::{self, Int};

/// A user's array of packed bytes, and the position in it.
pub struct Packed<C> {
    /// `in` or `out`, with which the names of the array and its size begin.
    prefix: &'static str,
    /// The class of the error for going past the end.
    overrun: Class,
    start: *mut u8,
    size: usize,
    position: Out<C>,
}

impl<C: Int> Packed<C> {
    pub fn output(outbuf: *mut c_void, size: usize, position: Out<C>) -> Self {
        Self { prefix: "out", overrun: Class::Arg, start: outbuf.cast(), size, position }
    }

    pub fn input(inbuf: *const c_void, size: usize, position: Out<C>) -> Self {
        Self { prefix: "in", overrun: Class::Truncate, start: inbuf.cast_mut().cast(), size, position }
    }

    /// Moves the position past the next `len` bytes, and tells where they are.
    #[inline(always)]
    fn take(&self, len: usize) -> Result<*mut u8> {
        let position = scalar::natural("position", self.position.get())?;
        if position + len > self.size {
            return Err(too_short(self.prefix, self.overrun, self.size, position, len));
        }
        if self.start.is_null() && len > 0 {
            return Err(missing(self.prefix));
        }
        self.position.put(position + len)?;
        Ok(self.start.wrapping_add(position))
    }

    #[inline(always)]
    unsafe fn next(self, len: usize) -> Result<Buffer<'static>> {
        // SAFETY: the user promises the array, and `take` keeps within it.
        unsafe { Footprint::bytes_at(self.take(len)?.expose_provenance(), len).in_any_memory(|| None) }
    }

    /// Runs `work` on the next `len` bytes, or on a copy of them if they are on a GPU.
    unsafe fn with_next(self, len: usize, changes: bool, work: impl FnOnce(*mut u8) -> Result) -> Result {
        // SAFETY: as in `next`.
        unsafe { self.next(len)?.on_host(changes, |bytes| work(bytes.host_bytes().expect("it is in host memory"))) }
    }

    #[inline(always)]
    pub unsafe fn pack(self, data: Buffer) -> Result {
        // SAFETY: the user promises both.
        unsafe { self.next(data.bytes())?.try_copy_from(data) }
    }

    #[inline(always)]
    pub unsafe fn unpack(self, data: Buffer) -> Result {
        // SAFETY: as in `pack`.
        unsafe { data.try_copy_from(self.next(data.bytes())?) }
    }

    pub unsafe fn pack_external(self, data: Buffer) -> Result {
        // SAFETY: as in `pack`.
        unsafe { self.with_next(data.external_bytes(), true, |place| data.pack_external(place)) }
    }

    pub unsafe fn unpack_external(self, data: Buffer) -> Result {
        let len = data.external_bytes();
        // SAFETY: as in `pack`.
        unsafe { self.with_next(len, false, |place| data.unpack_external(place, len).map(drop)) }
    }
}

#[cold]
#[inline(never)]
fn too_short(prefix: &str, class: Class, size: usize, position: usize, len: usize) -> Error {
    Error::new(class, format_args!("{prefix}size is {size}, but {len} bytes are needed from position {position} on"))
}

#[cold]
#[inline(never)]
fn missing(prefix: &str) -> Error {
    error!(Arg, "{prefix}buf is a null pointer")
}

pub fn external_size(count: usize, datatype: &Datatype) -> Result<usize> {
    datatype.bytes(count).map(|_| count * datatype.external_size())
}
