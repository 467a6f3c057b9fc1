//! The signals that the launcher gets, as events of its loop.

use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, raise, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

/// The signals that ask a job to end.
pub const ENDING: [Signal; 4] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT];

pub struct Signals {
    descriptor: SignalFd,
    /// The mask that the launcher started with, which ranks get too.
    pub inherited_mask: SigSet,
}

impl Signals {
    /// Call it before any thread starts.
    pub fn take_over() -> nix::Result<Self> {
        let mut handled = SigSet::empty();
        for candidate in ENDING.into_iter().chain([Signal::SIGUSR1, Signal::SIGUSR2, Signal::SIGTSTP]) {
            // A signal that the caller ignores, as `nohup` does, stays ignored.
            if !is_ignored(candidate) {
                handled.add(candidate);
            }
        }
        // SAFETY: the default action runs no code. Were the signal ignored, the ranks' statuses would be lost.
        unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        handled.add(Signal::SIGCHLD);
        // With these two blocked, using the terminal from the background does not stop the launcher.
        let inherited_mask = (handled | Signal::SIGTTIN | Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        Ok(Self {
            descriptor: SignalFd::with_flags(&handled, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?,
            inherited_mask,
        })
    }

    pub fn next(&self) -> Option<Signal> {
        Signal::try_from(self.descriptor.read_signal().ok()??.ssi_signo as i32).ok()
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// Dies of SIGINT, which is how a shell knows to leave the loop that it is in.
pub fn die_of_interrupt() -> nix::Result<()> {
    SigSet::from(Signal::SIGINT).thread_unblock()?;
    raise(Signal::SIGINT)
}

fn is_ignored(signal: Signal) -> bool {
    let mut action = std::mem::MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action the call only fills in the old one, and zeroes are a valid `sigaction` too.
    unsafe {
        libc::sigaction(signal as i32, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}
