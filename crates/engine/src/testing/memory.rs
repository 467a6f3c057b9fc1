//! Counting the private memory that a piece of code takes.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::FileExt;

/// The sizes of job at which growth is checked.
pub const SIZES: [usize; 3] = [1 << 14, 1 << 15, 1 << 16];

/// A step whose memory grows with the job.
#[derive(Clone, Copy)]
pub enum Step {
    /// `MPI_Init` and 26 neighbours, which `c-tests/launcher/scale.sh` holds to this.
    Start,
    /// The dearest kind, which shuffles the ranks.
    Split,
    Window,
    /// The window of its shared pointer, and its nodes.
    FilePointer,
    FileNodes,
}

impl Step {
    /// The most bytes that it may keep in a job of `size` ranks.
    pub fn budget(self, size: usize) -> usize {
        let tables = 48 << 10;
        match self {
            Self::Start => 512 << 10,
            Self::Split => 12 * size + 1024,
            Self::Window => 8 * size + tables,
            Self::FilePointer => tables,
            Self::FileNodes => 32 * size / 128,
        }
    }
}

#[test]
fn all_steps_together_keep_less_than_2_mib() {
    let steps = [Step::Start, Step::Split, Step::Window, Step::FilePointer, Step::FileNodes];
    for size in SIZES {
        assert!(steps.map(|step| step.budget(size)).iter().sum::<usize>() < 2 << 20);
    }
}

thread_local! {
    /// The bytes that the thread has allocated and not freed, and the most that they have been.
    static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(change: isize) {
    let (held, most) = HELD.get();
    HELD.set((held + change, most.max(held + change)));
}

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the contract is the same.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(size as isize - layout.size() as isize);
        // SAFETY: the contract is the same.
        unsafe { System.realloc(block, layout, size) }
    }
}

/// Bytes of the heap.
#[derive(Debug)]
pub struct Cost {
    pub kept: usize,
    pub peak: usize,
}

/// What `work` makes, and what it takes of the heap.
pub fn heap_cost<T>(work: impl FnOnce() -> T) -> (T, Cost) {
    HELD.set((0, 0));
    let made = work();
    let (kept, peak) = HELD.get();
    (made, Cost { kept: kept.max(0) as usize, peak: peak as usize })
}

/// The bytes of the pages under `entries` that have memory of their own. A page that has only been read has none.
pub fn backed_bytes<T>(entries: &[T]) -> usize {
    /// See proc_pid_pagemap(5).
    const IS_EXCLUSIVE: u64 = 1 << 56;
    // SAFETY: it only reads a constant of the system.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let (start, end) = (entries.as_ptr() as usize, entries.as_ptr_range().end as usize);
    let mut flags = vec![0u64; end.div_ceil(page) - start / page];
    let map = File::open("/proc/self/pagemap").unwrap();
    map.read_exact_at(bytemuck::cast_slice_mut(&mut flags), (start / page * size_of::<u64>()) as u64).unwrap();
    flags.iter().filter(|&flags| flags & IS_EXCLUSIVE != 0).count() * page
}
