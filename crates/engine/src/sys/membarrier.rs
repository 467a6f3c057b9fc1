//! A fence that one thread runs on behalf of all threads of the process. See membarrier(2).

use std::fs;
use std::os::unix::fs::MetadataExt;

/// So many turns in an ordinary lock take a few times as long as one such fence.
pub const ENTRIES_PER_FENCE: u32 = 256;

fn membarrier(command: libc::c_int) -> libc::c_long {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }
}

pub fn can_fence_all_threads() -> bool {
    let commands = membarrier(libc::MEMBARRIER_CMD_QUERY);
    commands > 0 && commands & libc::c_long::from(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0
}

/// Spares the first fence its registration. Once a process has two threads, that takes many milliseconds.
pub fn register() {
    membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

/// Registers if that takes no time. Call it before starting a thread.
pub fn register_if_alone() {
    // The folder has two links, and one for each thread.
    if fs::metadata("/proc/self/task").is_ok_and(|folder| folder.nlink() == 3) {
        register();
    }
}

pub fn fence_all_threads() {
    let fence = || membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0;
    if !fence() {
        register();
        assert!(fence(), "membarrier was offered and then denied");
    }
}
