//! Copies of the user's data. `memcpy` picks its method by length and processor alone, and at some alignments the one
//! that it picks is five times slower than at others.
//!
//! All need `from` to be readable and `into` writable for `len` bytes. Only in [`bulk`] may the two overlap.

use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::{Ordering, compiler_fence};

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

/// From here on `memcpy` may use the string instruction.
const LEAST_OWN: usize = 2 << 10;

/// The loops move this much in a turn.
const STEP: usize = 2 * LINE;

/// How far ahead the loops ask for lines.
const AHEAD: usize = 1 << 10;

/// Like `memmove`, at a speed that does not depend on alignment.
///
/// # Safety
/// See the module.
#[inline(always)]
pub unsafe fn bulk(from: *const u8, into: *mut u8, len: usize) {
    #[inline(never)]
    unsafe fn long(from: *const u8, into: *mut u8, len: usize) {
        // SAFETY: the caller's promise, and the loop gets no overlap.
        unsafe {
            if from.addr().abs_diff(into.addr()) < len {
                ptr::copy(from, into, len)
            } else {
                widest::<false>(from, into, len)
            }
        }
    }
    // SAFETY: the caller's promise.
    unsafe { if len < LEAST_OWN { ptr::copy(from, into, len) } else { long(from, into, len) } }
}

/// Copies to lines that are not in this core's cache, and asks for each well before writing it. That goes on past the
/// end, where the next copy will start.
///
/// # Safety
/// See the module.
pub unsafe fn claiming_ahead(from: *const u8, into: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { widest::<true>(from, into, len) }
}

#[inline(always)]
unsafe fn widest<const CLAIM: bool>(from: *const u8, into: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        unsafe fn wide<const CLAIM: bool>(from: *const u8, into: *mut u8, len: usize) {
            // SAFETY: the contract is the same.
            unsafe { by_vectors::<CLAIM>(from, into, len) }
        }
        // SAFETY: the caller's promise, and the processor has the instructions.
        return unsafe { wide::<CLAIM>(from, into, len) };
    }
    // SAFETY: the caller's promise.
    unsafe { by_vectors::<CLAIM>(from, into, len) }
}

/// With `CLAIM` it asks for the lines of `into` ahead. Asking for those of `from` only slows it down.
#[inline(always)]
unsafe fn by_vectors<const CLAIM: bool>(from: *const u8, into: *mut u8, len: usize) {
    // SAFETY: `in_lines` keeps within the regions.
    unsafe {
        in_lines(from, into, len, |offset| {
            if CLAIM {
                cpu::prefetch_for_write(into.wrapping_add(offset + AHEAD));
                cpu::prefetch_for_write(into.wrapping_add(offset + AHEAD + LINE));
            }
            ptr::copy_nonoverlapping(from.add(offset), into.add(offset), STEP);
            // Without this the compiler may make a call of `memcpy` out of the loop.
            compiler_fence(Ordering::SeqCst);
        })
    }
}

/// Has `step` copy [`STEP`] bytes at each offset where `into` has that much in whole lines, and copies both ends.
#[inline(always)]
unsafe fn in_lines(from: *const u8, into: *mut u8, len: usize, step: impl Fn(usize)) {
    let head = (into.addr().wrapping_neg() % LINE).min(len);
    let end = head + (len - head) / STEP * STEP;
    // SAFETY: both ends are within the regions, and shorter than a step.
    unsafe {
        small(from, into, head);
        (head..end).step_by(STEP).for_each(step);
        small(from.add(end), into.add(end), len - end);
    }
}

/// Copies with the processor's own instruction. Some write whole lines with it that they never fetch.
///
/// # Safety
/// See the module.
pub unsafe fn by_string(from: *const u8, into: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the caller's promise, and the direction flag is clear at every call.
    unsafe {
        std::arch::asm!("rep movsb", inout("rsi") from => _, inout("rdi") into => _, inout("rcx") len => _,
            options(nostack, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: the caller's promise.
    unsafe {
        ptr::copy_nonoverlapping(from, into, len)
    }
}

/// Copies to memory without leaving the data in this core's cache. Later stores come after these.
///
/// # Safety
/// See the module.
pub unsafe fn around_cache(from: *const u8, into: *mut u8, len: usize) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        unsafe fn stream(from: *const u8, into: *mut u8, len: usize) {
            use std::arch::x86_64::{__m256i, _mm_sfence, _mm256_loadu_si256, _mm256_stream_si256};
            const WIDTH: usize = size_of::<__m256i>();
            // SAFETY: `in_lines` keeps within the regions and aligns the stores, and the fence orders them.
            unsafe {
                in_lines(from, into, len, |offset| {
                    let vectors: [_; STEP / WIDTH] =
                        std::array::from_fn(|index| _mm256_loadu_si256(from.add(offset + index * WIDTH).cast()));
                    for (index, vector) in vectors.into_iter().enumerate() {
                        _mm256_stream_si256(into.add(offset + index * WIDTH).cast(), vector);
                    }
                });
                _mm_sfence();
            }
        }
        // SAFETY: the caller's promise, and the processor has the instructions.
        return unsafe { stream(from, into, len) };
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: `in_lines` keeps within the regions. A later Release orders these stores like any other.
    unsafe {
        in_lines(from, into, len, |offset| {
            const { assert!(STEP == 128) };
            std::arch::asm!(
                "ldp q0, q1, [{from}]", "ldp q2, q3, [{from}, 32]",
                "ldp q4, q5, [{from}, 64]", "ldp q6, q7, [{from}, 96]",
                "stnp q0, q1, [{into}]", "stnp q2, q3, [{into}, 32]",
                "stnp q4, q5, [{into}, 64]", "stnp q6, q7, [{into}, 96]",
                from = in(reg) from.add(offset), into = in(reg) into.add(offset),
                out("v0") _, out("v1") _, out("v2") _, out("v3") _, out("v4") _, out("v5") _, out("v6") _, out("v7") _,
                options(nostack, preserves_flags),
            );
        })
    }
    #[cfg(not(target_arch = "aarch64"))]
    // SAFETY: the caller's promise.
    unsafe {
        by_vectors::<false>(from, into, len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copies_exactly(copy: unsafe fn(*const u8, *mut u8, usize), lengths: impl Iterator<Item = usize>) {
        let from: Vec<u8> = (0..2 * LEAST_OWN).map(|index| (index % 251 + 1) as u8).collect();
        for (len, start) in lengths.flat_map(|len| [0, 1, 16, 40, 63].map(|start| (len, start))) {
            let mut into = vec![0; len + 2 * LINE];
            // SAFETY: both have `len` bytes from there on.
            unsafe { copy(from[1..].as_ptr(), into[start..].as_mut_ptr(), len) };
            assert_eq!(into[start..start + len], from[1..=len]);
            assert!(into[..start].iter().chain(&into[start + len..]).all(|&byte| byte == 0));
        }
    }

    #[test]
    fn every_length_is_copied_exactly() {
        copies_exactly(small, 0..=128);
        for copy in [bulk, claiming_ahead, by_vectors::<true>, by_string, around_cache] {
            copies_exactly(copy, (0..3 * STEP).chain(LEAST_OWN - 1..LEAST_OWN + STEP));
        }
    }

    #[test]
    fn a_bulk_copy_may_overlap() {
        for (from, into) in [(0, 100), (100, 0), (0, 0)] {
            let mut bytes: Vec<u8> = (0..2 * LEAST_OWN).map(|index| (index % 251) as u8).collect();
            let mut expected = bytes.clone();
            expected.copy_within(from..from + LEAST_OWN, into);
            let start = bytes.as_mut_ptr();
            // SAFETY: both ranges are within the bytes.
            unsafe { bulk(start.add(from), start.add(into), LEAST_OWN) };
            assert_eq!(bytes, expected);
        }
    }
}
