//! Numbers.

use std::ffi::c_int;

use skein_engine::base::error::{Class, Error, Result};

/// `int`, `MPI_Aint` or `MPI_Count`: a function and its `_c` form share their conversions.
pub trait Int: Copy + TryFrom<i64> + Send + Sync + 'static {
    fn wide(self) -> i64;
}

macro_rules! ints {
    ($($int:ty)*) => {$(
        impl Int for $int {
            #[inline(always)]
            fn wide(self) -> i64 {
                self as i64
            }
        }
    )*};
}

ints!(c_int isize i64);

#[inline(always)]
pub fn flag(_: &str, flag: c_int) -> Result<bool> {
    Ok(flag != 0)
}

#[inline(always)]
pub fn count(name: &str, count: impl Int) -> Result<usize> {
    non_negative(Class::Count, name, count)
}

#[inline]
pub fn natural(name: &str, number: impl Int) -> Result<usize> {
    non_negative(Class::Arg, name, number)
}

/// A number that gives an error of this class if it is negative.
#[inline(always)]
pub fn non_negative(class: Class, name: &str, number: impl Int) -> Result<usize> {
    if number.wide() < 0 { Err(negative(class, name, number.wide())) } else { Ok(number.wide() as usize) }
}

#[cold]
#[inline(never)]
fn negative(class: Class, name: &str, number: i64) -> Error {
    Error::new(class, format_args!("{name} is {number}, but must not be negative"))
}
