//! What valgrind cannot see for itself. A client request is a few instructions that do nothing on a real processor.

use std::arch::asm;
use std::io::{self, Write};
use std::os::fd::AsRawFd;

/// The requests of valgrind.h and memcheck.h.
const RUNNING_ON_VALGRIND: usize = 0x1001;
const CLO_CHANGE: usize = 0x1203;
const CHANGE_ERR_DISABLEMENT: usize = 0x1801;
const MAKE_DEFINED_IF_ADDRESSABLE: usize = (b'M' as usize) << 24 | (b'C' as usize) << 16 | 11;

/// valgrind looks at every byte, and some programs expose their whole address space.
const LONGEST: usize = 4 << 30;

/// Gives valgrind's answer, or zero.
#[inline]
fn request(code: usize, first: usize, second: usize) -> usize {
    let (request, mut answer) = ([code, first, second, 0, 0, 0], 0);
    // SAFETY: the rotations add up to whole turns. valgrind only reads the request, and writes the named register.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") &request, inout("rdx") answer, options(nostack, readonly)
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61", "orr x10, x10, x10",
            in("x4") &request, inout("x3") answer, options(nostack, readonly)
        );
    }
    answer
}

#[inline]
pub fn is_running() -> bool {
    request(RUNNING_ON_VALGRIND, 0, 0) != 0
}

/// Hands valgrind our suppressions, so that users need no option under any launcher. It reads them at once.
pub fn load_suppressions() {
    if is_running()
        && let Ok((reader, mut writer)) = io::pipe()
        && writer.write_all(include_bytes!("valgrind.supp")).is_ok()
    {
        drop(writer);
        let option = format!("--suppressions=/proc/self/fd/{}\0", reader.as_raw_fd());
        request(CLO_CHANGE, option.as_ptr().expose_provenance(), 0);
    }
}

/// Says that other processes may write this memory from now on, so that reading it is no use of undefined values.
pub fn note_exposed(start: usize, len: usize) {
    request(MAKE_DEFINED_IF_ADDRESSABLE, start, if len <= LONGEST { len } else { 0 });
}

/// Runs `work` with no reports. It is for libfabric, which writes padding to sockets, both its own and the program's.
#[inline]
pub fn quietly<T>(work: impl FnOnce() -> T) -> T {
    request(CHANGE_ERR_DISABLEMENT, 1, 0);
    let result = work();
    request(CHANGE_ERR_DISABLEMENT, -1isize as usize, 0);
    result
}
