//! Gives a forked child its own copy of the memory that the library has allocated for the program, as it has of what
//! came from `malloc`. Only the memory of shared windows stays shared.
//!
//! The kernel cannot copy a shared page on write. So the parent makes the copy just before it forks, and the child
//! moves that to the memory's address. Neither waits for the other. `posix_spawn` and `vfork` run no fork handlers, and
//! so `system` and `popen` copy nothing.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::memory::{IN_ARENA, Registered};
use crate::runtime;
use crate::sys::mapping::{self, Mapping};
use crate::sys::memory;
use crate::sys::sync::MutexGuard;
use crate::transport::arena;

/// Free memory is looked up after every so many bytes, as other ranks may be forking too.
const STEP: usize = 16 << 20;

/// Whole pages of one segment, and the allocations there. No shared window is among them.
struct Run {
    pages: Range<usize>,
    /// That of the first page.
    offset: u64,
    allocations: Vec<Range<usize>>,
}

/// What the forking thread has from before the fork until after it.
struct Snapshot {
    runs: Vec<Run>,
    /// One for each run, or none.
    copies: Vec<Mapping>,
    _register: MutexGuard<'static, BTreeMap<usize, Registered>>,
}

thread_local! {
    /// It has no destructor, whose registration would take the dynamic loader's lock.
    static TAKEN: Cell<Option<ManuallyDrop<Snapshot>>> = const { Cell::new(None) };
}

/// A child's copy is ordinary memory, which its own children inherit in the ordinary way.
static IS_CHILD: AtomicBool = AtomicBool::new(false);

/// Whether this process was forked from a rank, whose arena it must leave alone.
pub fn is_child() -> bool {
    IS_CHILD.load(Relaxed)
}

/// Makes sure that every later `fork` takes a snapshot.
pub fn arrange() {
    static ARRANGED: Once = Once::new();
    // SAFETY: the library is never unloaded, so the functions stay.
    ARRANGED.call_once(|| _ = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) });
}

extern "C" fn before() {
    if is_child() {
        return;
    }
    let register = IN_ARENA.lock();
    let runs = runs(&register, mapping::page_size());
    let copies = copy(&runs).unwrap_or_else(|why| {
        static WARNED: Once = Once::new();
        let what = "a forked child cannot access memory from MPI_Alloc_mem or MPI_Win_allocate";
        WARNED.call_once(|| runtime::report(format_args!("{what}, since no copy could be made for it: {why}")));
        Vec::new()
    });
    TAKEN.set(Some(ManuallyDrop::new(Snapshot { runs, copies, _register: register })));
}

extern "C" fn in_parent() {
    drop(TAKEN.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    let Some(Snapshot { runs, copies, _register }) = TAKEN.take().map(ManuallyDrop::into_inner) else { return };
    IS_CHILD.store(true, Relaxed);
    let mut copies = copies.into_iter();
    for Run { pages, .. } in runs {
        // SAFETY: the child makes no MPI call, so it uses nothing there but the allocations, which the copy has.
        // Without one, a fault is better than changing the parent's data or reading it as it changes.
        unsafe {
            if !copies.next().is_some_and(|copy| copy.replace(pages.start as *mut u8)) {
                libc::mprotect(pages.start as *mut _, pages.len(), libc::PROT_NONE);
            }
        }
    }
}

/// The runs are few however scattered the allocations are, since a process may have only so many mappings.
fn runs(register: &BTreeMap<usize, Registered>, page: usize) -> Vec<Run> {
    let (mut runs, mut is_open) = (Vec::<Run>::new(), false);
    for (&start, &Registered { size, offset, is_common }) in register.iter().filter(|(_, it)| it.size > 0) {
        if !is_common {
            if !runs.last().is_some_and(|run| is_open && arena::are_mapped_together(run.offset, offset)) {
                let slack = start % page;
                runs.push(Run { pages: start - slack..start, offset: offset - slack as u64, allocations: Vec::new() });
            }
            let run = runs.last_mut().expect("there is one by now");
            run.pages.end = (start + size).next_multiple_of(page);
            run.allocations.push(start..start + size);
        }
        is_open = !is_common;
    }
    runs
}

/// Reads the file and not the memory, of which the program may have protected some pages.
fn copy(runs: &[Run]) -> io::Result<Vec<Mapping>> {
    let mut left: usize = runs.iter().flat_map(|run| &run.allocations).map(Range::len).sum();
    let (mut copies, mut next_check) = (Vec::new(), left);
    for Run { pages, offset, allocations } in runs {
        let mut copy = Mapping::private(pages.len())?;
        for piece in allocations.iter().flat_map(|it| it.clone().step_by(STEP).map(|at| at..it.end.min(at + STEP))) {
            if left >= STEP && left <= next_check {
                next_check = left - STEP;
                let available = memory::available();
                if (left + STEP) as u64 > available {
                    return Err(io::Error::other(format!("it needs {left} more bytes, and {available} are left")));
                }
            }
            let start = piece.start - pages.start;
            // SAFETY: the mapping is private.
            let into = unsafe { &mut copy.bytes_mut()[start..start + piece.len()] };
            arena::file().read_exact_at(into, offset + start as u64)?;
            left -= piece.len();
        }
        copies.push(copy);
    }
    Ok(copies)
}
