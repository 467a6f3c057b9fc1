//! The loop that applies a predefined operation to packed elements, and the table of which applies to what.
//!
//! One loop serves all: it is compiled for each function and type, and for common ones again for each vector width.

use std::mem::MaybeUninit;
use std::sync::atomic::{Ordering, compiler_fence};

use half::{bf16, f16};
use skein_settings::Simd;

use super::Builtin;
use super::function::*;
use super::wide::{LongDouble, Quad};
use crate::datatype::{Form, Predefined, Scalar};
use crate::sys::copy;

/// Every 64-bit Arm has NEON, so there the portable loop is compiled to its vectors, four for each block.
#[cfg(not(target_arch = "x86_64"))]
mod vector {
    use super::{Code, Function, Simd};

    pub fn widest() -> Simd {
        Simd::Portable
    }

    pub fn code<T: Copy, F: Function<T>>(_: Simd) -> Option<Code> {
        None
    }
}
#[cfg(target_arch = "x86_64")]
use super::x86 as vector;

pub(super) type Code = unsafe fn(left: *const u8, right: *const u8, out: *mut u8, bytes: usize);

/// A predefined operation on packed elements of one predefined type. A packed pair has no padding.
#[derive(Clone, Copy)]
pub struct Kernel(Code);

impl Kernel {
    /// Sets `out` to `left` op `right`, element by element. `MPI_REPLACE` gives `left`, and `MPI_NO_OP` `right`.
    ///
    /// # Safety
    /// Each must have `bytes` bytes, a whole number of elements, at any alignment. `out` may be the same as either of
    /// the others, but must not overlap them otherwise.
    #[inline]
    pub unsafe fn combine(self, left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
        // SAFETY: the caller's promise, and `find` gives only code that this processor can run.
        unsafe { self.0(left, right, out, bytes) }
    }

    /// The kernel for an operation and a type, if it applies, with vectors no wider than `limit`.
    pub(super) fn find(builtin: Builtin, element: Predefined, limit: Simd) -> Option<Self> {
        let level = std::cmp::min_by_key(limit, vector::widest(), |&level| level as u8);
        code(builtin, element.form(), level).map(Self)
    }
}

/// The widest vector, in bytes.
const BLOCK: usize = 64;

#[repr(align(64))]
struct Block(MaybeUninit<[u8; BLOCK]>);

/// Reads a whole block before writing it, so that the compiler can use vectors although `out` may be an input.
#[inline(always)]
pub(super) unsafe fn elementwise<T: Copy, F: Function<T>>(
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    bytes: usize,
) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    let (count, width) = (bytes / size_of::<T>(), BLOCK / size_of::<T>());
    let blocked = count - count % width;
    // SAFETY: every index is below `count`, and a block holds `width` elements.
    unsafe {
        let result = |index| F::apply(left.add(index).read_unaligned(), right.add(index).read_unaligned());
        // Counters and sums of one number are common, and setting up the loops costs them more than the work.
        if count == 1 {
            return out.write_unaligned(result(0));
        }
        for first in (0..blocked).step_by(width) {
            let mut block = Block(MaybeUninit::uninit());
            let block = block.0.as_mut_ptr().cast::<T>();
            for index in 0..width {
                block.add(index).write(result(first + index));
            }
            for index in 0..width {
                out.add(first + index).write_unaligned(block.add(index).read());
            }
            // Without this the compiler also vectorises across blocks, with gathers that take twice as long.
            compiler_fence(Ordering::SeqCst);
        }
        for index in blocked..count {
            out.add(index).write_unaligned(result(index));
        }
    }
}

/// For the elements that no vector holds.
unsafe fn one_by_one<T: Copy, F: Function<T>>(left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    let (left, right, out) = (left.cast::<T>(), right.cast::<T>(), out.cast::<T>());
    for index in 0..bytes / size_of::<T>() {
        // SAFETY: the contract of `Kernel::combine`.
        unsafe {
            out.add(index)
                .write_unaligned(F::apply(left.add(index).read_unaligned(), right.add(index).read_unaligned()))
        }
    }
}

unsafe fn take_left(left: *const u8, _: *const u8, out: *mut u8, bytes: usize) {
    // SAFETY: the contract of `Kernel::combine`.
    unsafe { copy::bulk(left, out, bytes) }
}

unsafe fn take_right(_: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    if right != out {
        // SAFETY: the contract of `Kernel::combine`.
        unsafe { copy::bulk(right, out, bytes) }
    }
}

fn vectorised<T: Copy, F: Function<T>>(level: Simd) -> Code {
    vector::code::<T, F>(level).unwrap_or(elementwise::<T, F>)
}

/// A function for which the sign of an integer makes no difference.
fn on_integer<F>(scalar: Scalar, level: Simd) -> Code
where
    F: Function<u8> + Function<u16> + Function<u32> + Function<u64> + Function<i128>,
{
    match scalar.size() {
        1 => vectorised::<u8, F>(level),
        2 => vectorised::<u16, F>(level),
        4 => vectorised::<u32, F>(level),
        8 => vectorised::<u64, F>(level),
        _ => one_by_one::<i128, F>,
    }
}

macro_rules! on_ordered_integer {
    ($function:ty, $scalar:expr, $level:expr) => {
        match $scalar {
            Scalar::I8 => vectorised::<i8, $function>($level),
            Scalar::I16 => vectorised::<i16, $function>($level),
            Scalar::I32 => vectorised::<i32, $function>($level),
            Scalar::I64 => vectorised::<i64, $function>($level),
            other => on_integer::<$function>(other, $level),
        }
    };
}

type Same<T> = T;
type Complex<T> = [T; 2];

macro_rules! on_real {
    ($function:ty, $element:ident, $scalar:expr, $level:expr) => {
        match $scalar {
            Scalar::F32 => vectorised::<$element<f32>, $function>($level),
            Scalar::F64 => vectorised::<$element<f64>, $function>($level),
            Scalar::F16 => one_by_one::<$element<f16>, $function>,
            Scalar::BF16 => one_by_one::<$element<bf16>, $function>,
            Scalar::LongDouble => one_by_one::<$element<LongDouble>, $function>,
            _ => one_by_one::<$element<Quad>, $function>,
        }
    };
}

fn location<const MAX: bool>(value: Predefined, index: Predefined) -> Option<Code> {
    use Form::{Integer, Real};
    Some(match (value.form(), index.form()) {
        (Integer(Scalar::I16), _) => one_by_one::<Located<2, 4>, Location<i16, i32, MAX>>,
        (Integer(Scalar::I32), _) => one_by_one::<Located<4, 4>, Location<i32, i32, MAX>>,
        (Integer(Scalar::I64), _) => one_by_one::<Located<8, 4>, Location<i64, i32, MAX>>,
        (Real(Scalar::F32), Integer(_)) => one_by_one::<Located<4, 4>, Location<f32, i32, MAX>>,
        (Real(Scalar::F64), Integer(_)) => one_by_one::<Located<8, 4>, Location<f64, i32, MAX>>,
        (Real(Scalar::LongDouble), _) => one_by_one::<Located<16, 4>, Location<LongDouble, i32, MAX>>,
        (Real(Scalar::F32), _) => one_by_one::<Located<4, 4>, Location<f32, f32, MAX>>,
        (Real(Scalar::F64), _) => one_by_one::<Located<8, 8>, Location<f64, f64, MAX>>,
        _ => return None,
    })
}

/// Beyond the standard, and as in MPICH, characters count as integers, and any number has a truth value.
fn code(builtin: Builtin, form: Form, level: Simd) -> Option<Code> {
    use Builtin::*;
    use Form::{Byte, Integer, Logical, Pair, Real};
    Some(match (builtin, form) {
        (Replace, _) => take_left,
        (NoOp, _) => take_right,
        (Max, Integer(scalar)) => on_ordered_integer!(Maximum, scalar, level),
        (Min, Integer(scalar)) => on_ordered_integer!(Minimum, scalar, level),
        (Max, Real(scalar)) => on_real!(Maximum, Same, scalar, level),
        (Min, Real(scalar)) => on_real!(Minimum, Same, scalar, level),
        (Sum, Integer(scalar)) => on_integer::<Addition>(scalar, level),
        (Sum, Real(scalar) | Form::Complex(scalar)) => on_real!(Addition, Same, scalar, level),
        (Prod, Integer(scalar)) => on_integer::<Product>(scalar, level),
        (Prod, Real(scalar)) => on_real!(Product, Same, scalar, level),
        (Prod, Form::Complex(scalar)) => on_real!(ComplexProduct, Complex, scalar, level),
        (Land, Integer(scalar) | Logical(scalar)) => on_integer::<LogicalAnd>(scalar, level),
        (Lor, Integer(scalar) | Logical(scalar)) => on_integer::<LogicalOr>(scalar, level),
        (Lxor, Integer(scalar) | Logical(scalar)) => on_integer::<LogicalXor>(scalar, level),
        (Land, Real(scalar)) => on_real!(LogicalAnd, Same, scalar, level),
        (Lor, Real(scalar)) => on_real!(LogicalOr, Same, scalar, level),
        (Lxor, Real(scalar)) => on_real!(LogicalXor, Same, scalar, level),
        (Band | Bor | Bxor, Byte) => return code(builtin, Integer(Scalar::U8), level),
        (Band, Integer(scalar)) => on_integer::<And>(scalar, level),
        (Bor, Integer(scalar)) => on_integer::<Or>(scalar, level),
        (Bxor, Integer(scalar)) => on_integer::<Xor>(scalar, level),
        (Maxloc, Pair(value, index)) => location::<true>(value, index)?,
        (Minloc, Pair(value, index)) => location::<false>(value, index)?,
        _ => return None,
    })
}
