//! The library's allocator, which is `malloc`. A request that it cannot meet ends the job, unless it is made
//! [`fallibly`].
//!
//! Under valgrind it also keeps its blocks in a list. A hash table holds only a pointer into the middle of its block,
//! and some tables last until the exit. valgrind would report those as possibly lost, in every correct program.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::{self, null_mut};

use super::valgrind;
use crate::sys::sync::Mutex;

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

/// The start of a listed block.
struct Links {
    previous: *mut Links,
    next: *mut Links,
}

struct First(*mut Links);

// SAFETY: the links are used only under the lock.
unsafe impl Send for First {}

static FIRST: Mutex<First> = Mutex::new(First(null_mut()));

/// The layout of a listed block, and where its contents start.
fn with_links(layout: Layout) -> Option<(Layout, usize)> {
    Layout::new::<Links>().extend(layout).ok()
}

#[cold]
fn allocate_listed(layout: Layout) -> *mut u8 {
    let Some((whole, offset)) = with_links(layout) else { return null_mut() };
    // SAFETY: the layout is not empty and starts with the links, and all blocks in the list are alive.
    unsafe {
        let block = System.alloc(whole).cast::<Links>();
        if block.is_null() {
            return null_mut();
        }
        let mut first = FIRST.lock();
        block.write(Links { previous: null_mut(), next: first.0 });
        if let Some(next) = first.0.as_mut() {
            next.previous = block;
        }
        first.0 = block;
        block.byte_add(offset).cast()
    }
}

/// # Safety
/// `contents` came from [`allocate_listed`], for this layout.
#[cold]
unsafe fn free_listed(contents: *mut u8, layout: Layout) {
    let (whole, offset) = with_links(layout).expect("it was allocated");
    let mut first = FIRST.lock();
    // SAFETY: the caller's promise, and all blocks in the list are alive.
    unsafe {
        let block = contents.sub(offset);
        let Links { previous, next } = block.cast::<Links>().read();
        *previous.as_mut().map_or(&mut first.0, |previous| &mut previous.next) = next;
        if let Some(next) = next.as_mut() {
            next.previous = previous;
        }
        System.dealloc(block, whole);
    }
}

// SAFETY: a process is under valgrind for all its life or not at all, so a block is freed in the way that it was made.
unsafe impl GlobalAlloc for Heap {
    #[inline(never)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contract is the same.
        let block = if valgrind::is_running() { allocate_listed(layout) } else { unsafe { System.alloc(layout) } };
        self.checked(block, layout.size())
    }

    #[inline(never)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the contract is the same.
        unsafe { if valgrind::is_running() { free_listed(block, layout) } else { System.dealloc(block, layout) } }
    }

    #[inline(never)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the contract is the same, and a new block has the layout's size.
        unsafe {
            if !valgrind::is_running() {
                return self.checked(System.alloc_zeroed(layout), layout.size());
            }
            let block = self.checked(allocate_listed(layout), layout.size());
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    #[inline(never)]
    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the contract is the same, and both blocks hold what is copied.
        unsafe {
            if !valgrind::is_running() {
                return self.checked(System.realloc(old, layout, size), size);
            }
            let new = self.checked(allocate_listed(Layout::from_size_align_unchecked(size, layout.align())), size);
            if !new.is_null() {
                ptr::copy_nonoverlapping(old, new, size.min(layout.size()));
                free_listed(old, layout);
            }
            new
        }
    }
}
