//! The clock that all processes of a host share, and a descriptor that becomes readable at a time of it.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;
use std::{io, ptr};

const ZERO: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 0 };
const SECOND: u64 = 1_000_000_000;

/// In nanoseconds. It is never zero.
pub fn now() -> u64 {
    let mut time = ZERO;
    // SAFETY: the call only writes the time.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * SECOND + time.tv_nsec as u64
}

pub const fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos() as u64
}

/// See timerfd_create(2). Any thread may move it while another waits for it, without waking that one.
pub struct Timer(OwnedFd);

impl Timer {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the call takes no pointer, and a descriptor that it gives is ours.
        unsafe {
            match libc::timerfd_create(libc::CLOCK_MONOTONIC, libc::TFD_CLOEXEC) {
                ..0 => Err(io::Error::last_os_error()),
                descriptor => Ok(Self(OwnedFd::from_raw_fd(descriptor))),
            }
        }
    }

    /// Makes it readable from that time of [`now`] on and not before, or for zero never.
    pub fn set(&self, time: u64) {
        let it_value = libc::timespec { tv_sec: (time / SECOND) as _, tv_nsec: (time % SECOND) as _ };
        let setting = libc::itimerspec { it_interval: ZERO, it_value };
        // SAFETY: the call only reads the setting.
        unsafe { libc::timerfd_settime(self.0.as_raw_fd(), libc::TFD_TIMER_ABSTIME, &setting, ptr::null_mut()) };
    }
}

impl AsFd for Timer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
