//! The kernels compiled for the wider vectors of x86-64.

use skein_settings::Simd;

use super::function::Function;
use super::kernel::{Code, elementwise};

/// The widest level that this processor has.
pub(super) fn widest() -> Simd {
    let avx512 = is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl");
    match (avx512, is_x86_feature_detected!("avx2")) {
        (true, _) => Simd::Avx512,
        (false, true) => Simd::Avx2,
        (false, false) => Simd::Portable,
    }
}

/// The kernel for a level, which must be no wider than [`widest`].
pub(super) fn code<T: Copy, F: Function<T>>(level: Simd) -> Option<Code> {
    match level {
        Simd::Portable => None,
        Simd::Avx2 => Some(avx2::<T, F>),
        Simd::Avx512 => Some(avx512::<T, F>),
    }
}

#[target_feature(enable = "avx2")]
unsafe fn avx2<T: Copy, F: Function<T>>(left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    // SAFETY: the contract is the same.
    unsafe { elementwise::<T, F>(left, right, out, bytes) }
}

#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
unsafe fn avx512<T: Copy, F: Function<T>>(left: *const u8, right: *const u8, out: *mut u8, bytes: usize) {
    // SAFETY: the contract is the same.
    unsafe { elementwise::<T, F>(left, right, out, bytes) }
}
