//! A fence that one thread runs on behalf of all threads of the process. See membarrier(2).

fn membarrier(command: libc::c_int) -> libc::c_long {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }
}

pub fn can_fence_all_threads() -> bool {
    let commands = membarrier(libc::MEMBARRIER_CMD_QUERY);
    commands > 0 && commands & libc::c_long::from(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0
}

/// Registers only now, as that takes many milliseconds once a process has two threads.
pub fn fence_all_threads() {
    membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    assert_eq!(membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED), 0, "membarrier was offered and then denied");
}
