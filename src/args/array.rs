//! Arrays. A null pointer is fine for an array of no elements.

use std::slice;

use skein_engine::base::error::Result;
use skein_engine::error;

use super::null_pointer;
use super::out::Encode;

/// A pointer to elements, whether or not C declares them `const`.
pub trait Pointer: Copy {
    type Element;

    fn constant(self) -> *const Self::Element;
}

impl<T> Pointer for *const T {
    type Element = T;

    #[inline(always)]
    fn constant(self) -> *const T {
        self
    }
}

impl<T> Pointer for *mut T {
    type Element = T;

    #[inline(always)]
    fn constant(self) -> *const T {
        self
    }
}

#[inline]
pub unsafe fn read<'call, P: Pointer>(name: &str, array: P, length: usize) -> Result<&'call [P::Element]> {
    match (length, array.constant().is_null()) {
        (0, _) => Ok(&[]),
        (_, true) => Err(null_pointer(name)),
        // SAFETY: the caller's promise.
        _ => Ok(unsafe { slice::from_raw_parts(array.constant(), length) }),
    }
}

/// A place for at most so many results.
#[derive(Clone, Copy)]
pub struct OutArray<C> {
    name: &'static str,
    start: *mut C,
    capacity: usize,
}

impl<C: Copy> OutArray<C> {
    #[inline]
    pub unsafe fn new(name: &'static str, start: *mut C, capacity: usize) -> Result<Self> {
        if start.is_null() && capacity > 0 { Err(null_pointer(name)) } else { Ok(Self { name, start, capacity }) }
    }

    pub fn capacity(self) -> usize {
        self.capacity
    }

    /// Stores the values, which must all fit.
    pub fn put(self, values: impl IntoIterator<Item: Encode<C>>) -> Result {
        values.into_iter().enumerate().try_for_each(|(index, value)| self.put_at(index, value))
    }

    #[inline]
    pub fn put_at(self, index: usize, value: impl Encode<C>) -> Result {
        if index >= self.capacity {
            return Err(error!(Arg, "{} has room for {} elements, which is too few", self.name, self.capacity));
        }
        // SAFETY: the index is within the array that was promised to `new`.
        unsafe { self.start.add(index).write(value.encode(self.name)?) };
        Ok(())
    }
}
