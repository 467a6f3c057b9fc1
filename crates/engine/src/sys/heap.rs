//! The library's allocator, which is `malloc`. A request that it cannot meet ends the job, unless it is made
//! [`fallibly`].

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

pub struct Heap {
    /// Is told the bytes that could not be had. It must not allocate.
    pub exhausted: fn(usize) -> !,
}

thread_local! {
    static MAY_FAIL: Cell<bool> = const { Cell::new(false) };
}

/// Runs a `try_reserve` or the like, whose caller copes with a failure.
#[inline]
pub fn fallibly<R>(attempt: impl FnOnce() -> R) -> R {
    MAY_FAIL.set(true);
    let result = attempt();
    MAY_FAIL.set(false);
    result
}

impl Heap {
    #[inline(always)]
    fn checked(&self, block: *mut u8, size: usize) -> *mut u8 {
        if block.is_null() && !MAY_FAIL.get() { (self.exhausted)(size) } else { block }
    }
}

// SAFETY: every block is the system allocator's.
unsafe impl GlobalAlloc for Heap {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contract is the same.
        self.checked(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the contract is the same.
        unsafe { System.dealloc(block, layout) }
    }

    #[inline(never)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contract is the same.
        self.checked(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline(never)]
    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the contract is the same.
        self.checked(unsafe { System.realloc(old, layout, size) }, size)
    }
}
