//! Calls that leave no record unless they have to wait.
//!
//! Threads in different lanes would take the record's cache line from each other in every call. So once there are such
//! threads, the shell runs second bodies of the commonest point-to-point functions.

use std::cell::Cell;
use std::sync::OnceLock;

static SWITCH: OnceLock<fn()> = OnceLock::new();

thread_local! {
    /// The number of the quiet call that the thread is in, or zero, and whether that is in the record.
    static CURRENT: Cell<(u32, bool)> = const { Cell::new((0, false)) };
}

/// Names the shell's function that changes to the second bodies.
pub fn set_quiet_switch(switch: fn()) {
    SWITCH.get_or_init(|| switch);
}

pub fn grow_quiet() {
    SWITCH.get().inspect(|switch| switch());
}

#[inline(always)]
pub fn enter_quietly(number: u32) {
    CURRENT.set((number, false));
}

#[inline(always)]
pub fn leave_quietly(number: u32) {
    if CURRENT.take().1 {
        super::leave(number);
    }
}

/// Records the thread's call after all, if it is a quiet one.
pub fn show_quiet_call() {
    if let (number @ 1.., false) = CURRENT.get() {
        CURRENT.set((number, true));
        super::enter(number);
    }
}
