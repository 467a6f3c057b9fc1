//! The destructors that MPICH's `_x` calls take for their states.
//!
//! An object may lose its last reference anywhere, even inside the lane, and a destructor may call MPI. So dropping only
//! queues it. It runs when a call next frees a handle, replaces an error handler or finalises.

use std::ffi::c_void;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use skein_engine::progress;
use skein_engine::sys::sync::Mutex;

use crate::callback::State;

type Destructor = unsafe extern "C-unwind" fn(*mut c_void);

static DUE: Mutex<Vec<(Destructor, State)>> = Mutex::new(Vec::new());

/// Spares the lock to programs that have no destructors.
static HAS_ANY: AtomicBool = AtomicBool::new(false);

/// A state with its destructor.
#[cfg(flavor = "mpich")]
pub struct OwnedState(pub State, pub Option<Destructor>);

#[cfg(flavor = "mpich")]
impl Drop for OwnedState {
    fn drop(&mut self) {
        if let Some(destructor) = self.1 {
            DUE.lock().push((destructor, self.0));
            HAS_ANY.store(true, Relaxed);
        }
    }
}

/// Runs the destructors of the objects that have gone. The caller holds no lock.
pub fn run_due() {
    let next = || DUE.lock().pop();
    while let Some((destructor, state)) = HAS_ANY.load(Relaxed).then(next).flatten() {
        progress::debug_assert_outside();
        // SAFETY: the user gave the destructor for this state.
        unsafe { destructor(state.get()) }
    }
}
