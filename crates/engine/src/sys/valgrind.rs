//! What valgrind cannot see for itself. A client request is a few instructions that do nothing on a real processor.

use std::arch::asm;

/// `VG_USERREQ__MAKE_MEM_DEFINED_IF_ADDRESSABLE` of memcheck.h.
const MAKE_DEFINED_IF_ADDRESSABLE: usize = (b'M' as usize) << 24 | (b'C' as usize) << 16 | 11;

/// valgrind looks at every byte, and some programs expose their whole address space.
const LONGEST: usize = 4 << 30;

/// Says that other processes may write this memory from now on, so that reading it is no use of undefined values.
pub fn note_exposed(start: usize, len: usize) {
    let request = [MAKE_DEFINED_IF_ADDRESSABLE, start, if len <= LONGEST { len } else { 0 }, 0, 0, 0];
    // SAFETY: the rotations add up to whole turns. valgrind only reads the request, and writes the named register.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") &request, inout("rdx") 0usize => _, options(nostack, readonly)
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61", "orr x10, x10, x10",
            in("x4") &request, inout("x3") 0usize => _, options(nostack, readonly)
        );
    }
}
