//! Memory that the library allocates for the user: `MPI_Alloc_mem` (MPI 4.1 §9.2), and that of allocated windows.
//!
//! It lies in the arena if it can. A register of those blocks lets any window over them take the direct path, and a
//! forked child get a [`snapshot`] of them.

use std::collections::BTreeMap;

use memmap2::MmapMut;

use super::snapshot;
use crate::base::error::Result;
use crate::base::info::Info;
use crate::error;
use crate::progress;
use crate::sys::gpu;
use crate::sys::sync::Mutex;
use crate::sys::{self, mapping};
use crate::transport::arena::{self, Block};
use crate::transport::fabric::Lasting;

/// The info key that asks for an alignment.
pub(in crate::rma) const ALIGNMENT_KEY: &str = "mpi_minimum_memory_alignment";

/// What every block of the arena, and every mapping, is aligned to.
const NATURAL_ALIGNMENT: usize = 128;

/// The allocations that lie in the arena, by address.
pub(in crate::rma) static IN_ARENA: Mutex<BTreeMap<usize, Registered>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Copy)]
pub(in crate::rma) struct Registered {
    pub size: usize,
    pub offset: u64,
    /// It belongs to a shared window, and has its pages to itself.
    pub is_common: bool,
}

/// What `MPI_Alloc_mem` has handed out, by address.
static LENT: Mutex<BTreeMap<usize, Allocation>> = Mutex::new(BTreeMap::new());

/// Zeroed memory, which is freed on drop.
pub(in crate::rma) struct Allocation {
    address: usize,
    backing: Backing,
}

enum Backing {
    /// The registration must go before the pages do.
    Shared {
        _lasting: Option<Lasting>,
        block: Block,
    },
    Private {
        _mapping: MmapMut,
    },
}

/// The alignment that the hints ask for, if that is a power of two and more than memory has anyway.
pub(in crate::rma) fn alignment(info: &Info) -> usize {
    info.parse::<usize>(ALIGNMENT_KEY).filter(|bytes| bytes.is_power_of_two()).unwrap_or(0).max(NATURAL_ALIGNMENT)
}

fn padded(size: usize, alignment: usize) -> usize {
    size.max(1).saturating_add(alignment - NATURAL_ALIGNMENT)
}

/// Whether there is address space to spare for so many bytes of arenas, whose segments may be twice as long.
pub(in crate::rma) fn can_map(bytes: usize) -> bool {
    mapping::can_spare(bytes.saturating_mul(2))
}

impl Allocation {
    /// The memory of a shared window, which stays shared with a forked child too.
    pub fn common(size: usize, alignment: usize) -> Result<Self> {
        Self::in_arena(size, alignment, true)
    }

    /// The same without pages, which the window's members then [`back`].
    pub fn unbacked(size: usize, alignment: usize) -> Result<Self> {
        let bytes = padded(size, alignment);
        let block = (bytes as u64 <= sys::memory::available()).then(|| arena::reserve(bytes)).flatten();
        // The usual way says what is wrong.
        block.map_or_else(|| Self::common(size, alignment), |block| Ok(Self::of_block(block, size, alignment, true)))
    }

    fn in_arena(size: usize, alignment: usize, is_common: bool) -> Result<Self> {
        let block = arena::allocate(padded(size, alignment).max(if is_common { mapping::page_size() } else { 0 }))?;
        Ok(Self::of_block(block, size, alignment, is_common))
    }

    fn of_block(block: Block, size: usize, alignment: usize, is_common: bool) -> Self {
        snapshot::arrange();
        let address = (block.as_ptr() as usize).next_multiple_of(alignment);
        let offset = block.offset() + (address - block.as_ptr() as usize) as u64;
        IN_ARENA.lock().insert(address, Registered { size, offset, is_common });
        // A shared window may be the whole node's memory, which one rank's message should not pin.
        let _lasting = if is_common { None } else { Lasting::new(address..address + size) };
        Self { address, backing: Backing::Shared { _lasting, block } }
    }

    /// Gives its pages back, but not its place.
    pub fn discard(&self) {
        if let Backing::Shared { block, .. } = &self.backing {
            block.discard_whole_pages();
        }
    }

    /// Shared memory, or private memory where the arena cannot grow, as under `ulimit -f` or `ulimit -v`.
    pub fn any(size: usize, alignment: usize) -> Result<Self> {
        let shared = (progress::is_open() && !snapshot::is_child() && can_map(size))
            .then(|| Self::in_arena(size, alignment, false).ok())
            .flatten();
        shared.map_or_else(|| Self::private(size, alignment), Ok)
    }

    fn private(size: usize, alignment: usize) -> Result<Self> {
        // The kernel would promise more than it has, and kill the process that then touches it.
        let available = sys::memory::available();
        if size as u64 > available {
            return Err(error!(NoMem, "size is {size}, but only {available} bytes of memory are left"));
        }
        let mapping = MmapMut::map_anon(padded(size, alignment))
            .map_err(|why| error!(NoMem, "size is {size}, and that much memory cannot be mapped: {why}"))?;
        let address = (mapping.as_ptr() as usize).next_multiple_of(alignment);
        Ok(Self { address, backing: Backing::Private { _mapping: mapping } })
    }

    pub fn address(&self) -> usize {
        self.address
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Backing::Shared { .. } = self.backing {
            IN_ARENA.lock().remove(&self.address);
        }
    }
}

/// Gives a member's part of an [`Allocation::unbacked`] its pages, which the kernel takes from near the calling CPU.
///
/// # Safety
/// The part is mapped at `address`, and nothing uses it yet.
pub(in crate::rma) unsafe fn back(address: usize, size: usize) -> Result {
    // SAFETY: the caller's promise.
    let backed = if size == 0 { Ok(()) } else { unsafe { sys::memfd::populate(address as *mut u8, size) } };
    backed.map_err(|why| error!(NoMem, "size is {size}, and that much shared memory cannot be had: {why}"))
}

/// Whether only its owner can access the memory, because a GPU's driver has given it out. The CPU cannot touch a GPU's own
/// memory, and the kernel may refuse CMA and registration for what is pinned or managed.
pub fn is_guarded(address: usize, size: usize) -> Result<bool> {
    if size == 0 || !gpu::has_driver() || arena_offset(address, size).is_some() {
        return Ok(false);
    }
    let location =
        gpu::locate(address).map_err(|fault| error!(Other, "cannot tell where base, {address:#x}, is: {fault}"))?;
    Ok(!matches!(location, gpu::Location::Host))
}

/// Where `size` bytes at `address` are in this process's arena, if they lie within one allocation there.
pub(in crate::rma) fn arena_offset(address: usize, size: usize) -> Option<u64> {
    let (&start, &Registered { size: len, offset, .. }) = IN_ARENA.lock().range(..=address).next_back()?;
    (size <= len.checked_sub(address - start)?).then(|| offset + (address - start) as u64)
}

/// `MPI_Alloc_mem`
pub fn allocate(size: usize, info: &Info) -> Result<*mut u8> {
    let allocation = Allocation::any(size, alignment(info))?;
    let address = allocation.address;
    LENT.lock().insert(address, allocation);
    Ok(address as *mut u8)
}

/// `MPI_Free_mem`. Like `free`, it takes a null pointer.
pub fn free(base: *mut u8) -> Result {
    let allocation = LENT.lock().remove(&(base as usize));
    if allocation.is_none() && !base.is_null() {
        return Err(error!(Base, "base is {base:p}, which did not come from MPI_Alloc_mem or has been freed"));
    }
    // A child's exit handlers may get here, and the pages that would be given back are its parent's.
    std::mem::forget(allocation.filter(|it| snapshot::is_child() && matches!(it.backing, Backing::Shared { .. })));
    Ok(())
}
