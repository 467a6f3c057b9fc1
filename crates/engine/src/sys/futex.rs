//! Sleeping on a word, which may lie in memory that several processes share. See futex(2).

use std::ptr;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use nix::sys::time::TimeSpec;

/// How often to look at a word before sleeping on it: about 2 µs, which outlasts most stays in a lock.
pub const SPINS: u32 = 100;

/// Sleeps while `word` holds `expected`. A signal or the timeout ends the sleep early, so callers loop.
pub fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
    let timeout = timeout.map(TimeSpec::from_duration);
    let timeout = timeout.as_ref().map_or(ptr::null(), |time| ptr::from_ref::<libc::timespec>(time.as_ref()));
    // SAFETY: both pointers are valid for the call, and the kernel only reads them.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, expected, timeout) };
}

/// Wakes up to `sleepers` of those that wait on `word`.
pub fn wake(word: &AtomicU32, sleepers: i32) {
    // SAFETY: the kernel uses the address only as a key.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, sleepers) };
}
