//! Stand-ins for the engine's `sys`.

#[path = "../../engine/src/sys/biased_lock.rs"]
pub mod biased_lock;

pub mod atomic {
    use std::ops::Deref;
    use std::sync::OnceLock;

    pub use loom::hint::spin_loop;
    // The engine has a compiler fence only where another thread makes up for the real one: by membarrier in the lock,
    // and by waiting for the store to land in the doorbell.
    pub use loom::sync::atomic::{AtomicU64, fence, fence as compiler_fence};
    pub use loom::thread::yield_now;

    /// Loom's atomics have no `const` constructor, so these are made at their first use, which must come before
    /// another thread can see them.
    macro_rules! lazy {
        ($($name:ident($value:ty)),*) => {$(
            pub struct $name($value, OnceLock<loom::sync::atomic::$name>);

            impl $name {
                pub const fn new(value: $value) -> Self {
                    Self(value, OnceLock::new())
                }
            }

            impl Default for $name {
                fn default() -> Self {
                    Self(Default::default(), loom::sync::atomic::$name::default().into())
                }
            }

            impl Deref for $name {
                type Target = loom::sync::atomic::$name;

                fn deref(&self) -> &Self::Target {
                    self.1.get_or_init(|| self.0.into())
                }
            }
        )*};
    }
    lazy!(AtomicBool(bool), AtomicU32(u32), AtomicUsize(usize));
}

pub mod copy {
    use std::collections::HashMap;
    use std::sync::Mutex;

    use loom::cell::UnsafeCell;

    loom::lazy_static! {
        /// By address, what lets loom see an access to plain memory.
        static ref PLACES: Mutex<HashMap<usize, UnsafeCell<()>>> = Mutex::default();
    }

    /// Makes every later [`small`] from or to `place` fail if it races with another.
    pub fn watch(place: *const u8) {
        PLACES.lock().unwrap().insert(place.addr(), UnsafeCell::new(()));
    }

    /// # Safety
    /// As for [`std::ptr::copy_nonoverlapping`].
    pub unsafe fn small(from: *const u8, into: *mut u8, len: usize) {
        let places = PLACES.lock().unwrap();
        places.get(&from.addr()).inspect(|place| place.with(|_| ()));
        places.get(&into.addr()).inspect(|place| place.with_mut(|_| ()));
        // SAFETY: the caller's promise.
        unsafe { from.copy_to_nonoverlapping(into, len) };
    }
}

pub mod cpu {
    pub use std::mem::ManuallyDrop as Padded;

    pub fn thread_id() -> usize {
        loom::thread_local!(static PLACE: Box<u8> = Box::new(0));
        PLACE.with(|place| (&raw const **place).addr())
    }

    pub fn prefetch(_: *const u8) {}

    pub fn cold_path() {}
}

pub mod futex {
    use std::sync::atomic::Ordering::Relaxed;
    use std::time::Duration;

    use loom::sync::{Condvar, Mutex};

    use super::atomic::AtomicU32;

    pub const SPINS: u32 = 1;

    loom::lazy_static! {
        /// No model has two futexes.
        static ref QUEUE: (Mutex<()>, Condvar) = Default::default();
    }

    /// The timeout never comes, so loom reports a lost wake-up as a deadlock.
    pub fn wait(word: &AtomicU32, expected: u32, _: Option<Duration>) {
        let queue = QUEUE.0.lock().unwrap();
        if word.load(Relaxed) == expected {
            drop(QUEUE.1.wait(queue));
        }
    }

    pub fn wake(_: &AtomicU32, sleepers: i32) {
        let _queue = QUEUE.0.lock().unwrap();
        if sleepers == 1 { QUEUE.1.notify_one() } else { QUEUE.1.notify_all() }
    }
}

pub mod membarrier {
    pub fn can_fence_all_threads() -> bool {
        true
    }

    pub fn fence_all_threads() {
        loom::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
    }
}
