//! Stand-ins for the engine's `sys`.

#[path = "../../engine/src/sys/biased_lock.rs"]
pub mod biased_lock;

pub mod atomic {
    use std::ops::Deref;
    use std::sync::OnceLock;
    use std::sync::atomic::Ordering;

    pub use loom::hint::spin_loop;
    pub use loom::sync::atomic::fence;
    pub use loom::thread::yield_now;

    /// It orders nothing between threads, unless the model uses membarrier, which makes it a real fence when it counts.
    pub fn compiler_fence(order: Ordering) {
        if super::membarrier::IS_USED.get() {
            fence(order);
        }
    }

    /// Loom takes a sequentially consistent access for one that only acquires and releases, so this adds the fence.
    #[derive(Default)]
    pub struct AtomicU64(loom::sync::atomic::AtomicU64);

    impl AtomicU64 {
        pub fn fetch_add(&self, value: u64, order: Ordering) -> u64 {
            let old = self.0.fetch_add(value, order);
            if order == Ordering::SeqCst {
                fence(order);
            }
            old
        }
    }

    impl Deref for AtomicU64 {
        type Target = loom::sync::atomic::AtomicU64;

        fn deref(&self) -> &Self::Target {
            &self.0
        }
    }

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

    /// The timeout that never comes, so that loom reports a lost wake-up as a deadlock.
    pub const NEVER: Duration = Duration::MAX;

    #[derive(Default)]
    struct Clock {
        is_late: bool,
        timeouts: usize,
    }

    loom::lazy_static! {
        /// All futexes share it, which only wakes a sleeper too early. No model has two that wake one sleeper at a time.
        static ref QUEUE: (Mutex<Clock>, Condvar) = Default::default();
    }

    /// Any timeout but [`NEVER`] comes with [`let_time_pass`].
    pub fn wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
        let mut clock = QUEUE.0.lock().unwrap();
        let can_time_out = timeout.is_some_and(|timeout| timeout != NEVER);
        if word.load(Relaxed) == expected && !(can_time_out && clock.is_late) {
            clock = QUEUE.1.wait(clock).unwrap();
        }
        clock.timeouts += usize::from(can_time_out && clock.is_late && word.load(Relaxed) == expected);
    }

    pub fn wake(_: &AtomicU32, sleepers: i32) {
        let _clock = QUEUE.0.lock().unwrap();
        if sleepers == 1 { QUEUE.1.notify_one() } else { QUEUE.1.notify_all() }
    }

    /// Lets the calling thread's stores land, and ends the sleeps that have a timeout, now and later.
    pub fn let_time_pass() {
        QUEUE.0.lock().unwrap().is_late = true;
        QUEUE.1.notify_all();
    }

    /// How many sleeps have ended only for that reason.
    pub fn timeouts() -> usize {
        QUEUE.0.lock().unwrap().timeouts
    }
}

pub mod membarrier {
    use std::cell::Cell;

    thread_local! {
        /// Set by a model of code that uses it. Loom runs all threads of a model on the thread of its test.
        pub static IS_USED: Cell<bool> = const { Cell::new(false) };
    }

    pub const ENTRIES_PER_FENCE: u32 = 2;

    pub fn can_fence_all_threads() -> bool {
        true
    }

    pub fn fence_all_threads() {
        assert!(IS_USED.get());
        loom::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
    }
}
