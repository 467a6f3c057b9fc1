//! Messages in their packed form, on the heap.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use crate::base::error::Result;
use crate::datatype::Buffer;
use crate::error;
use crate::sys::heap;

/// Memory that only transfers read and write. It stays where it is when the value moves.
pub(super) struct Packed(NonNull<[MaybeUninit<u8>]>);

// SAFETY: the value owns its memory, and makes no reference to it.
unsafe impl Send for Packed {}
// SAFETY: as for `Send`.
unsafe impl Sync for Packed {}

impl Packed {
    /// Room for `len` bytes.
    pub fn room(len: usize) -> Result<Self> {
        let mut storage = Vec::<MaybeUninit<u8>>::new();
        heap::fallibly(|| storage.try_reserve_exact(len))
            .map_err(|_| error!(NoMem, "no memory for a copy of a message of {len} bytes"))?;
        // SAFETY: there is room, and the elements need no value.
        unsafe { storage.set_len(len) };
        Ok(Self(Box::leak(storage.into_boxed_slice()).into()))
    }

    /// A copy of what `buffer` holds.
    pub fn of(buffer: Buffer) -> Result<Self> {
        let copy = Self::room(buffer.bytes())?;
        // SAFETY: there is room for the whole buffer.
        unsafe { buffer.try_pack(0, copy.0.as_ptr().cast(), buffer.bytes()) }.and(Ok(copy))
    }

    pub fn start(&self) -> *const u8 {
        self.0.as_ptr().cast()
    }

    /// The value must be kept until the transfer that is given this is over.
    pub fn buffer(&self) -> Buffer<'_> {
        // SAFETY: the memory is this value's own.
        unsafe { Buffer::bytes_at(self.0.as_ptr().cast(), self.0.len()) }
    }
}

impl Drop for Packed {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a `Box`.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}
