//! What the code that `crates/models` checks uses for synchronisation. That crate puts loom's in its place.

pub use std::hint::spin_loop;
pub use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, compiler_fence, fence};
pub use std::thread::yield_now;
