//! Strings.

use std::ffi::{CStr, c_char};

use skein_engine::base::error::Result;
use skein_engine::error;

use super::null_pointer;

/// A C string's bytes, without the terminator.
pub unsafe fn bytes<'call>(name: &str, string: *const c_char) -> Result<&'call [u8]> {
    // SAFETY: the caller's promise.
    if string.is_null() { Err(null_pointer(name)) } else { Ok(unsafe { CStr::from_ptr(string) }.to_bytes()) }
}

/// A C string that must be text.
pub unsafe fn text<'call>(name: &str, string: *const c_char) -> Result<&'call str> {
    // SAFETY: the caller's promise.
    let bytes = unsafe { bytes(name, string) }?;
    str::from_utf8(bytes).map_err(|_| error!(Arg, "{name} is \"{}\", which is not UTF-8", bytes.escape_ascii()))
}

/// A place for a string.
#[derive(Clone, Copy)]
pub struct OutText {
    name: &'static str,
    start: *mut u8,
}

impl OutText {
    /// The pointer is checked when it is used, because some calls allow null with a length of zero.
    pub fn new(name: &'static str, start: *mut c_char) -> Result<Self> {
        Ok(Self { name, start: start.cast() })
    }

    pub fn is_null(self) -> bool {
        self.start.is_null()
    }

    /// Stores as much of the text as fits in `capacity` bytes with a terminator, and tells how much that is.
    ///
    /// # Safety
    /// The place must have `capacity` bytes.
    pub unsafe fn put(self, text: impl AsRef<[u8]>, capacity: usize) -> Result<usize> {
        let Some(room) = capacity.checked_sub(1) else { return Ok(0) };
        if self.is_null() {
            return Err(null_pointer(self.name));
        }
        let length = text.as_ref().len().min(room);
        // SAFETY: `length` is less than the capacity.
        unsafe {
            self.start.copy_from(text.as_ref().as_ptr(), length);
            self.start.add(length).write(0);
        }
        Ok(length)
    }
}
