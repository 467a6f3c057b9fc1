//! What each predefined operation (MPI 4.1 §6.9.2, §6.9.4) does to one pair of elements.
//!
//! Every result is fixed to the bit, whatever instructions the compiler picks. That needs care with NaN, since the
//! processor keeps the first of two NaNs and the compiler may swap the operands of a sum or product.

use std::ops::{Add, BitAnd, BitOr, BitXor, Mul, Sub};

use half::{bf16, f16};

use super::wide::{LongDouble, Quad};

/// An operation on elements of type `T`.
pub(super) trait Function<T> {
    fn apply(left: T, right: T) -> T;
}

/// A floating-point type.
pub(super) trait Real: Copy + PartialOrd + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    fn from_f64(value: f64) -> Self;

    fn is_sign_negative(self) -> bool;
}

/// An integer or a real.
pub(super) trait Number: Copy + PartialOrd {
    fn sum(self, other: Self) -> Self;

    fn product(self, other: Self) -> Self;

    /// Whether it is the maximum of the two.
    fn is_above(self, other: Self) -> bool;

    /// Whether it is the minimum of the two.
    fn is_below(self, other: Self) -> bool;

    fn from_bool(value: bool) -> Self;

    #[inline(always)]
    fn is_true(self) -> bool {
        self != Self::from_bool(false)
    }
}

#[inline(always)]
fn is_nan<T: PartialOrd>(value: T) -> bool {
    value.partial_cmp(&value).is_none()
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            #[inline(always)]
            fn sum(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn product(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }

            #[inline(always)]
            fn is_above(self, other: Self) -> bool {
                self > other
            }

            #[inline(always)]
            fn is_below(self, other: Self) -> bool {
                self < other
            }

            #[inline(always)]
            fn from_bool(value: bool) -> Self {
                value.into()
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, i128, u8, u16, u32, u64);

macro_rules! reals {
    ($($type:ty: $from_f64:expr),*) => {$(
        impl Real for $type {
            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                $from_f64(value)
            }

            #[inline(always)]
            fn is_sign_negative(self) -> bool {
                <$type>::is_sign_negative(self)
            }
        }
    )*};
}

reals!(f16: f16::from_f64, bf16: bf16::from_f64, f32: |value| value as f32, f64: f64::from);

/// A NaN wins over a number, the left of two NaNs wins, and -0 is below +0.
macro_rules! real_numbers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            #[inline(always)]
            fn sum(self, other: Self) -> Self {
                if is_nan(self) { self } else { self + other }
            }

            #[inline(always)]
            fn product(self, other: Self) -> Self {
                if is_nan(self) { self } else { self * other }
            }

            #[inline(always)]
            fn is_above(self, other: Self) -> bool {
                is_nan(self) | (self > other) | ((self == other) & other.is_sign_negative())
            }

            #[inline(always)]
            fn is_below(self, other: Self) -> bool {
                is_nan(self) | (self < other) | ((self == other) & self.is_sign_negative())
            }

            #[inline(always)]
            fn from_bool(value: bool) -> Self {
                Self::from_f64(if value { 1.0 } else { 0.0 })
            }
        }
    )*};
}

real_numbers!(f16, bf16, f32, f64, LongDouble, Quad);

macro_rules! functions {
    ($($name:ident<$bound:path>($left:ident, $right:ident) $body:block)*) => {$(
        pub(super) struct $name;

        impl<T: $bound> Function<T> for $name {
            #[inline(always)]
            fn apply($left: T, $right: T) -> T $body
        }
    )*};
}

functions! {
    Addition<Number>(left, right) { left.sum(right) }
    Product<Number>(left, right) { left.product(right) }
    Maximum<Number>(left, right) { if left.is_above(right) { left } else { right } }
    Minimum<Number>(left, right) { if left.is_below(right) { left } else { right } }
    LogicalAnd<Number>(left, right) { T::from_bool(left.is_true() & right.is_true()) }
    LogicalOr<Number>(left, right) { T::from_bool(left.is_true() | right.is_true()) }
    LogicalXor<Number>(left, right) { T::from_bool(left.is_true() ^ right.is_true()) }
    And<BitAnd<Output = T>>(left, right) { left & right }
    Or<BitOr<Output = T>>(left, right) { left | right }
    Xor<BitXor<Output = T>>(left, right) { left ^ right }
}

/// The product of complex numbers. Any NaN in it is the default one.
pub(super) struct ComplexProduct;

impl<T: Real> Function<[T; 2]> for ComplexProduct {
    #[inline(always)]
    fn apply([a, b]: [T; 2], [c, d]: [T; 2]) -> [T; 2] {
        let fixed = |part| if is_nan(part) { T::from_f64(f64::NAN) } else { part };
        [fixed(a * c - b * d), fixed(a * d + b * c)]
    }
}

/// A value and its index, as they are in the packed stream.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Located<const VALUE: usize, const INDEX: usize>([u8; VALUE], [u8; INDEX]);

/// `MPI_MAXLOC` or `MPI_MINLOC` for values of type `V` and indices of type `I`.
pub(super) struct Location<V, I, const MAX: bool>(V, I);

impl<V: Number, I: Number, const MAX: bool, const VALUE: usize, const INDEX: usize> Function<Located<VALUE, INDEX>>
    for Location<V, I, MAX>
{
    #[inline(always)]
    fn apply(left: Located<VALUE, INDEX>, right: Located<VALUE, INDEX>) -> Located<VALUE, INDEX> {
        const { assert!(size_of::<V>() == VALUE && size_of::<I>() == INDEX) };
        // SAFETY: the sizes agree, and any bytes are a number.
        let read = |pair: &Located<VALUE, INDEX>| unsafe {
            (pair.0.as_ptr().cast::<V>().read_unaligned(), pair.1.as_ptr().cast::<I>().read_unaligned())
        };
        let ((a, i), (b, j)) = (read(&left), read(&right));
        let left_wins = match a == b || is_nan(a) && is_nan(b) {
            true => i <= j,
            false if MAX => a.is_above(b),
            false => a.is_below(b),
        };
        if left_wins { left } else { right }
    }
}
