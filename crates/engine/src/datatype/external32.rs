//! The `external32` representation (MPI 4.1 §14.5.2): big-endian, unpadded, and with sizes fixed by the standard.
//!
//! An integer that is wider here than there loses its high bytes, as the standard prescribes.

use std::ops::ControlFlow::{Break, Continue};

use super::{Buffer, Datatype, Form, Predefined, Scalar};
use crate::base::error::Result;

/// Native bytes converted at a time: a multiple of every basic size.
const STAGE: usize = 4096;

impl Predefined {
    /// The size in `external32`.
    pub fn external_size(self) -> usize {
        match (self, self.form()) {
            (Self::Long | Self::UnsignedLong, _) => 4,
            (Self::Wchar, _) => 2,
            (_, Form::Pair(value, index)) => value.external_size() + index.external_size(),
            _ => self.size(),
        }
    }
}

impl Datatype {
    /// The size of one element in `external32`, which is never more than its size here.
    pub fn external_size(&self) -> usize {
        self.signature.external_size
    }
}

/// How each number in a basic type is converted.
#[derive(Clone, Copy)]
struct Conversion {
    native: usize,
    external: usize,
    signed: bool,
    /// The 80-bit format of the x87, which is a 128-bit real outside.
    extended: bool,
}

impl Conversion {
    fn of(basic: Predefined) -> Self {
        let parts = if matches!(basic.form(), Form::Complex(_)) { 2 } else { 1 };
        let long_double = matches!(basic.form(), Form::Real(Scalar::LongDouble) | Form::Complex(Scalar::LongDouble));
        Self {
            native: basic.size() / parts,
            external: basic.external_size() / parts,
            signed: basic == Predefined::Long,
            extended: long_double && cfg!(target_arch = "x86_64"),
        }
    }

    fn export(self, native: &[u8], external: &mut [u8]) {
        for (native, external) in native.chunks_exact(self.native).zip(external.chunks_exact_mut(self.external)) {
            let mut bytes = [0; 16];
            bytes[..self.native].copy_from_slice(native);
            let bits = u128::from_le_bytes(bytes);
            let bits = if self.extended { quad_from_extended(bits) } else { bits };
            external.copy_from_slice(&bits.to_be_bytes()[16 - self.external..]);
        }
    }

    fn import(self, external: &[u8], native: &mut [u8]) {
        for (external, native) in external.chunks_exact(self.external).zip(native.chunks_exact_mut(self.native)) {
            let mut bytes = [if self.signed && external[0] >= 0x80 { 0xff } else { 0 }; 16];
            bytes[16 - self.external..].copy_from_slice(external);
            let bits = u128::from_be_bytes(bytes);
            let bits = if self.extended { extended_from_quad(bits) } else { bits };
            native.copy_from_slice(&bits.to_le_bytes()[..self.native]);
        }
    }
}

const _: () = assert!(cfg!(target_endian = "little"), "the conversions read native numbers as little-endian");

/// Both formats have a sign and 15 bits of exponent. Below them the x87 has an explicit leading bit and 63 bits of
/// fraction, where the quad has 112.
const FRACTION: u128 = (1 << 63) - 1;
const EXTRA_BITS: u32 = 112 - 63;
const EXPONENT: u128 = 0x7fff;

fn quad_from_extended(bits: u128) -> u128 {
    (bits >> 64 & 0xffff) << 112 | (bits & FRACTION) << EXTRA_BITS
}

fn extended_from_quad(bits: u128) -> u128 {
    let (sign, magnitude) = (bits >> 127, bits & u128::MAX >> 1);
    let shortened = if magnitude > EXPONENT << 112 {
        // A NaN must keep a bit of its fraction.
        magnitude >> EXTRA_BITS | 1 << 62
    } else {
        // To nearest, ties to even; a carry runs on into the exponent.
        (magnitude + (1 << (EXTRA_BITS - 1)) - 1 + (magnitude >> EXTRA_BITS & 1)) >> EXTRA_BITS
    };
    let exponent = shortened >> 63;
    sign << 79 | exponent << 64 | u128::from(exponent != 0) << 63 | shortened & FRACTION
}

impl Buffer<'_> {
    /// The length of the data in `external32`.
    pub fn external_bytes(self) -> usize {
        self.count() * self.datatype().external_size()
    }

    /// Calls `step` with the native and external position and length of each stage of whole basic elements, up to
    /// `limit` external bytes. Returns the native bytes covered.
    fn stages(self, limit: usize, mut step: impl FnMut(Conversion, [usize; 2], [usize; 2])) -> usize {
        let (mut native, mut external) = (0, 0);
        let _ = self.datatype().visit_signature(self.count(), &mut |basic, wanted| {
            let (count, most) = (wanted.min((limit - external) / basic.external_size()), STAGE / basic.size());
            for first in (0..count).step_by(most) {
                let lengths = [basic.size(), basic.external_size()].map(|size| size * most.min(count - first));
                step(Conversion::of(basic), [native, external], lengths);
                (native, external) = (native + lengths[0], external + lengths[1]);
            }
            if count == wanted { Continue(()) } else { Break(()) }
        });
        native
    }

    /// Writes all the data in `external32`.
    ///
    /// # Safety
    /// `into` must have room for [`Buffer::external_bytes`].
    pub unsafe fn pack_external(self, into: *mut u8) -> Result {
        // SAFETY: the caller's promise.
        unsafe { self.with_stream(false, |stream| self.export(stream, into)) }
    }

    /// Runs `work` on a buffer in host memory that has this one's packed stream.
    unsafe fn with_stream<R>(self, changes: bool, work: impl FnOnce(Buffer) -> R) -> Result<R> {
        if self.is_on_device() {
            // SAFETY: callers change only a buffer that is writable.
            unsafe { self.packed_on_host(changes, |copy| Ok(work(copy))) }
        } else {
            Ok(work(self))
        }
    }

    unsafe fn export(self, stream: Buffer, into: *mut u8) {
        let (mut native, mut external) = ([0; STAGE], [0; STAGE]);
        self.stages(usize::MAX, |conversion, [from, to], [native_len, external_len]| {
            // SAFETY: a stage is within the stream and fits both arrays.
            unsafe { stream.pack(from, native.as_mut_ptr(), native_len) };
            conversion.export(&native[..native_len], &mut external);
            // SAFETY: the caller's promise.
            unsafe { into.add(to).copy_from(external.as_ptr(), external_len) };
        });
    }

    /// Fills the buffer with the whole basic elements among `len` bytes of `external32`. Returns their native length.
    ///
    /// # Safety
    /// `from` must hold `len` bytes, and the buffer must be writable.
    pub unsafe fn unpack_external(self, from: *const u8, len: usize) -> Result<usize> {
        // SAFETY: the caller's promise.
        unsafe { self.with_stream(true, |stream| self.import(stream, from, len)) }
    }

    unsafe fn import(self, stream: Buffer, from: *const u8, len: usize) -> usize {
        let (mut native, mut external) = ([0; STAGE], [0; STAGE]);
        self.stages(len, |conversion, [to, at], [native_len, external_len]| {
            // SAFETY: the caller's promise.
            unsafe { from.add(at).copy_to(external.as_mut_ptr(), external_len) };
            conversion.import(&external[..external_len], &mut native);
            // SAFETY: a stage is within the stream and fits both arrays.
            unsafe { stream.unpack(to, native.as_ptr(), native_len) };
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quads_round_to_the_nearest_extended_real() {
        let (one, extended_one, half_unit) = (0x3fff << 112, 0x3fff << 64 | 1 << 63, 1 << (EXTRA_BITS - 1));
        assert_eq!(quad_from_extended(0xdead << 96 | extended_one), one);
        for (extra, units) in [(0, 0), (half_unit, 0), (half_unit + 1, 1), (3 * half_unit, 2)] {
            assert_eq!(extended_from_quad(one + extra), extended_one + units);
        }
        assert_eq!(extended_from_quad(one - 1), extended_one);
        assert_eq!(extended_from_quad(1 << 127), 1 << 79);
        assert_eq!(extended_from_quad(EXPONENT << 112), EXPONENT << 64 | 1 << 63);
        assert_eq!(extended_from_quad(EXPONENT << 112 | 1), EXPONENT << 64 | 3 << 62);
    }
}
