//! Loading and starting another library without its side effects on the program.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr;

use nix::libc;
use nix::sys::signal::{SigSet, SigmaskHow};

use crate::own_threads;

/// Larger than `fenv_t` on any processor.
type FloatingEnvironment = MaybeUninit<[u64; 16]>;

#[link(name = "m")]
unsafe extern "C" {
    fn feholdexcept(saved: *mut FloatingEnvironment) -> c_int;
    fn fesetenv(saved: *const FloatingEnvironment) -> c_int;
}

/// Runs `work` with floating-point traps off, and then puts back those and the program's signal handlers. Threads that
/// it starts take none of the program's signals, and are recorded among our [`own_threads`].
pub fn undisturbed<T>(work: impl FnOnce() -> T) -> T {
    let handlers: Vec<_> = (1..=libc::SIGRTMAX()).filter_map(|signal| Some((signal, handler(signal)?))).collect();
    masked(|| {
        let outcome = own_threads::adopting(work);
        for (signal, before) in handlers {
            // Setting a signal to be ignored would also discard it if it is pending, so only changes are undone.
            if handler(signal).is_some_and(|now| now.sa_sigaction != before.sa_sigaction) {
                // SAFETY: the program had installed this action.
                unsafe { libc::sigaction(signal, &before, ptr::null_mut()) };
            }
        }
        outcome
    })
}

/// Runs `work` with signals blocked and floating-point traps off. A thread that it starts stays that way.
pub fn masked<T>(work: impl FnOnce() -> T) -> T {
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK);
    let mut floating = FloatingEnvironment::uninit();
    // SAFETY: there is room for the environment.
    unsafe { feholdexcept(&mut floating) };
    let outcome = work();
    // SAFETY: it was saved above.
    unsafe { fesetenv(&floating) };
    mask.and_then(|mask| mask.thread_set_mask()).expect("any mask is valid");
    outcome
}

fn handler(signal: c_int) -> Option<libc::sigaction> {
    // SAFETY: zeros are a valid action, and the call only writes to it.
    unsafe {
        let mut action = std::mem::zeroed();
        (libc::sigaction(signal, ptr::null(), &mut action) == 0).then_some(action)
    }
}

#[cfg(test)]
mod tests {
    use nix::sys::signal::Signal;

    use super::*;

    #[test]
    fn handlers_are_put_back_and_threads_take_no_signals() {
        let is_blocked = || SigSet::thread_get_mask().unwrap().contains(Signal::SIGUSR2);
        let thread = undisturbed(|| {
            // SAFETY: nothing sends this signal.
            unsafe { libc::signal(libc::SIGUSR2, libc::SIG_IGN) };
            std::thread::spawn(is_blocked)
        });
        assert!(thread.join().unwrap() && !is_blocked());
        assert_eq!(handler(libc::SIGUSR2).unwrap().sa_sigaction, libc::SIG_DFL);
    }
}
