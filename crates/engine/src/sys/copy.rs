//! Copies for which `memcpy` is the wrong tool. All are between regions that do not overlap, and need `from` to be
//! readable and `into` writable for `len` bytes.

use std::mem::MaybeUninit;
use std::ptr;

use super::cpu;

/// The size of a cache line.
pub const LINE: usize = 64;

/// Copies a few bytes with no call: a pair of moves that overlap covers each range of lengths.
///
/// # Safety
/// See the module. `len` is at most 128.
#[inline(always)]
pub unsafe fn small(from: *const u8, into: *mut u8, len: usize) {
    #[inline(always)]
    unsafe fn ends<const N: usize>(from: *const u8, into: *mut u8, len: usize) {
        for offset in [0, len - N] {
            // SAFETY: `N <= len`, so both pieces lie within the regions.
            unsafe {
                let piece = from.add(offset).cast::<MaybeUninit<[u8; N]>>().read();
                into.add(offset).cast::<MaybeUninit<[u8; N]>>().write(piece);
            }
        }
    }
    // SAFETY: each arm has `N <= len <= 2 * N`.
    unsafe {
        if len <= 16 {
            match len {
                8.. => ends::<8>(from, into, len),
                4.. => ends::<4>(from, into, len),
                2.. => ends::<2>(from, into, len),
                1 => ends::<1>(from, into, len),
                0 => {}
            }
        } else {
            match len {
                ..=32 => ends::<16>(from, into, len),
                33..=64 => ends::<32>(from, into, len),
                _ => ends::<64>(from, into, len),
            }
        }
    }
}

/// Copies to lines that are not in this core's cache, and asks for each well before writing it. That goes on past the
/// end, where the next copy will start.
///
/// # Safety
/// See the module.
pub unsafe fn claiming_ahead(from: *const u8, into: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        unsafe fn wide(from: *const u8, into: *mut u8, len: usize) {
            // SAFETY: the contract is the same.
            unsafe { claim_and_copy(from, into, len) }
        }
        // SAFETY: the caller's promise, and the processor has the instructions.
        return unsafe { wide(from, into, len) };
    }
    // SAFETY: the caller's promise.
    unsafe { claim_and_copy(from, into, len) }
}

#[inline(always)]
unsafe fn claim_and_copy(from: *const u8, into: *mut u8, len: usize) {
    const AHEAD: usize = 1 << 10;
    let whole = len / LINE * LINE;
    // SAFETY: the whole lines and the rest make up `len`.
    unsafe {
        for offset in (0..whole).step_by(LINE) {
            cpu::prefetch_for_write(into.wrapping_add(offset + AHEAD));
            ptr::copy_nonoverlapping(from.add(offset), into.add(offset), LINE);
        }
        small(from.add(whole), into.add(whole), len - whole);
    }
}

/// Orders later stores after those of [`around_cache`].
#[inline]
pub fn order_bypassing_stores() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_sfence()
    };
}

/// Copies to memory without leaving the data in this core's cache.
///
/// # Safety
/// See the module. `into` is aligned to [`LINE`], and nobody may touch it before [`order_bypassing_stores`].
pub unsafe fn around_cache(from: *const u8, into: *mut u8, len: usize) {
    // SAFETY: the caller's promise covers the whole lines and the rest.
    unsafe {
        let done = stream_lines(from, into, len / LINE) * LINE;
        ptr::copy_nonoverlapping(from.add(done), into.add(done), len - done);
    }
}

#[cfg(target_arch = "x86_64")]
unsafe fn stream_lines(from: *const u8, into: *mut u8, lines: usize) -> usize {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_stream_si128};

    let (from, into) = (from.cast::<__m128i>(), into.cast::<__m128i>());
    // SAFETY: SSE2 is part of x86-64, `into` is aligned, and the caller orders the streaming stores.
    unsafe {
        for index in 0..lines * (LINE / size_of::<__m128i>()) {
            _mm_stream_si128(into.add(index), _mm_loadu_si128(from.add(index)));
        }
    }
    lines
}

/// Arm cores notice a streaming write by themselves.
#[cfg(not(target_arch = "x86_64"))]
unsafe fn stream_lines(_from: *const u8, _into: *mut u8, _lines: usize) -> usize {
    0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::cpu::Padded;

    fn copies_exactly(copy: unsafe fn(*const u8, *mut u8, usize), longest: usize) {
        let from: Vec<u8> = (0..=255).collect();
        for len in 0..=longest {
            let mut into = Padded([0u8; 256]);
            // SAFETY: both arrays are longer than `len`, and `into` is aligned.
            unsafe { copy(from[1..].as_ptr(), into.0.as_mut_ptr(), len) };
            order_bypassing_stores();
            assert_eq!(into[..len], from[1..=len]);
            assert!(into[len..].iter().all(|&byte| byte == 0));
        }
    }

    #[test]
    fn every_length_is_copied_exactly() {
        copies_exactly(small, 128);
        copies_exactly(claiming_ahead, 255);
        copies_exactly(claim_and_copy, 255);
        copies_exactly(around_cache, 255);
    }
}
