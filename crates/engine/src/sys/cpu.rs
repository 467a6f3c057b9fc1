//! Single instructions that the standard library does not offer.

use std::arch::asm;

/// A value that differs between all live threads and is never 0 or 1.
///
/// `thread_local!` would call `__tls_get_addr`, because this is a shared library.
#[inline(always)]
pub fn thread_id() -> usize {
    let pointer: usize;
    // SAFETY: reads the thread pointer, which the platform's TLS ABI keeps there.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, fs:0", out(reg) pointer, options(nostack, pure, nomem, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, pure, nomem, preserves_flags));
    }
    pointer
}

/// Starts to fetch the cache line at `address` for reading. Any address will do.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    // SAFETY: a prefetch never faults and changes no memory.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("prefetcht0 [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// Starts to take the cache line at `address` away from other cores, ahead of a write. Any address will do.
#[inline(always)]
pub fn prefetch_for_write(address: *const u8) {
    // SAFETY: a prefetch never faults and changes no memory.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("prfm pstl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}

/// How a thread rounds, whether it flushes tiny numbers to zero, and which floating-point exceptions trap.
#[derive(Clone, Copy)]
pub struct FloatMode(u64);

/// The x87 unit's control word above `MXCSR`, without that one's flags.
#[cfg(target_arch = "x86_64")]
impl FloatMode {
    #[inline]
    pub fn current() -> Self {
        let (mut vector, mut scalar) = (0u32, 0u16);
        // SAFETY: it writes only those two.
        unsafe {
            asm!("stmxcsr [{}]", "fnstcw [{}]", in(reg) &raw mut vector, in(reg) &raw mut scalar, options(nostack))
        };
        Self(u64::from(scalar) << 32 | u64::from(vector & !0x3f))
    }

    pub fn adopt_without_traps(self) {
        let (vector, scalar) = (self.0 as u32 | 0x1f80, (self.0 >> 32) as u16 | 0x3f);
        // SAFETY: the processor gave these modes, and the reductions run in them on the program's own threads too.
        unsafe {
            asm!("ldmxcsr [{}]", "fldcw [{}]", in(reg) &raw const vector, in(reg) &raw const scalar, options(nostack))
        };
    }
}

/// `FPCR`
#[cfg(target_arch = "aarch64")]
impl FloatMode {
    #[inline]
    pub fn current() -> Self {
        let mode;
        // SAFETY: it only reads the register.
        unsafe { asm!("mrs {}, fpcr", out(reg) mode, options(nostack, nomem)) };
        Self(mode)
    }

    pub fn adopt_without_traps(self) {
        // SAFETY: the processor gave this mode, and the reductions run in it on the program's own threads too.
        unsafe { asm!("msr fpcr, {}", in(reg) self.0 & !0x9f00, options(nostack, nomem)) };
    }
}

/// Marks a branch as seldom taken. `std::hint::cold_path` would rule out Rust 1.94.
#[cold]
#[inline]
pub fn cold_path() {}

/// Keeps a value apart from its neighbours. Processors fetch lines in pairs, hence 128 bytes and not 64.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Padded<T>(pub T);

impl<T> std::ops::Deref for Padded<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}
