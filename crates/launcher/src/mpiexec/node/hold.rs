//! Starts a rank stopped before its first instruction, for a debugger to attach to. SIGCONT lets it go.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{fs, ptr};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

const NONE: *mut libc::c_void = ptr::null_mut();

/// Call [`stop`] as soon as the command has been spawned.
pub fn prepare(command: &mut Command) {
    let launcher = libc::c_ulong::from(std::process::id());
    // SAFETY: these system calls take no pointers. Where one is refused, the rank only runs a little before it stops.
    unsafe {
        command.pre_exec(move || {
            // Under Yama, the gdbs that descend from the launcher may then attach.
            libc::prctl(libc::PR_SET_PTRACER, launcher);
            // As under gdb, so that pointers are equal on all ranks and in all runs.
            libc::personality((libc::personality(0xffff_ffff) | libc::ADDR_NO_RANDOMIZE) as _);
            libc::ptrace(libc::PTRACE_TRACEME, 0, NONE, NONE);
            Ok(())
        })
    };
}

/// Turns the trap that a traced process takes after `exec` into a plain stop.
pub fn stop(pid: Pid) {
    // If it has ended, it is reaped and reported like any rank.
    let _ = kill(pid, Signal::SIGSTOP);
    let _ = waitid(Id::Pid(pid), WaitPidFlag::WSTOPPED | WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT);
    // SAFETY: the request takes no pointer.
    unsafe { libc::ptrace(libc::PTRACE_DETACH, pid.as_raw(), NONE, NONE) };
}

pub fn is_traced(pid: Pid) -> bool {
    let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    String::from_utf8_lossy(&status).lines().filter_map(|it| it.strip_prefix("TracerPid:")).any(|it| it.trim() != "0")
}
