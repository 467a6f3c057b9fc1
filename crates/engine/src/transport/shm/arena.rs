//! This process's shared memory: one memfd that grows, and the blocks carved from it.
//!
//! Queues, collective state and windows are all a process and an offset, so making one passes no descriptor, and
//! nothing ever has a name in `/dev/shm`. The arena has a lock of its own, so blocks may be dropped anywhere.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use once_cell::sync::OnceCell;

use super::buddy::Buddy;
use super::control::{self, Control, Identity, MOST_LANES, MOST_RINGS, MOST_SLOTS};
use super::segments::{self, FIRST_ORDER, LAST_ORDER, LOW_END, Segments};
use super::slot::Slot;
use crate::base::error::Result;
use crate::error;
use crate::sys::memfd::{self, Memfd};
use crate::sys::sync::Mutex;
use crate::sys::{mapping, memory, valgrind};

/// The control block takes the first segment.
const CONTROL_ORDER: u32 = FIRST_ORDER;
const _: () = assert!(size_of::<Control>() <= 1 << CONTROL_ORDER);

/// The smallest block is 128 bytes, so that no two share a pair of cache lines.
const LEAST_ORDER: u32 = 7;

/// Freed blocks keep their pages up to these limits, since the first touch of a page costs microseconds.
const WARM_BLOCKS: usize = 16;
const WARM_BYTES: usize = 4 << 20;

/// Free memory is looked up after this many bytes, as that takes several files.
const UNCHECKED_BYTES: usize = 8 << 20;

/// Under `ulimit -v`, each kind of block that all ranks of a node may map gets at most this part of the address space,
/// but no less than so many bytes.
const PARTS_OF_LIMIT: usize = 16;
const LEAST_ALLOWANCE: usize = 128 << 10;

static ARENA: OnceCell<Arena> = OnceCell::new();

pub struct Arena {
    memfd: Memfd,
    pub(super) segments: Arc<Segments>,
    allowance: usize,
    page_order: u32,
    space: Mutex<Space>,
}

struct Space {
    buddy: Buddy,
    file_len: u64,
    /// Freed but still backed, oldest first.
    warm: VecDeque<Extent>,
    unchecked_bytes: usize,
}

#[derive(Clone, Copy)]
struct Extent {
    offset: u64,
    len: usize,
}

/// Shared memory that this process owns. Others must be done with it before it is dropped.
pub struct Block {
    extent: Extent,
    address: *mut u8,
}

// SAFETY: a block only names memory; its users order their accesses to it.
unsafe impl Send for Block {}
// SAFETY: as for `Send`.
unsafe impl Sync for Block {}

/// `bytes` of zeroed shared memory, aligned to 128 bytes, and to a page if it is that long. It is backed at once.
pub fn allocate(bytes: usize) -> Result<Block> {
    own().allocate(bytes, true).map_err(|why| error!(NoMem, "cannot get {bytes} bytes of shared memory: {why}"))
}

/// Like [`allocate`], but pages are backed only when they are first touched.
pub fn reserve(bytes: usize) -> Option<Block> {
    own().allocate(bytes, false).ok()
}

/// Makes room for the inboxes of the lanes past the first, to which neighbors may write before this process uses them.
/// Says whether there is any. Lanes take address space, so a limit on that rules them out.
pub fn set_lanes_aside() -> bool {
    let block = (allowance() == usize::MAX).then(|| reserve((MOST_LANES - 1) * size_of::<Control>())).flatten();
    let offset = block.map(|block| std::mem::ManuallyDrop::new(block).offset());
    offset.inspect(|&offset| control::own().identity.lanes_offset.store(offset, Relaxed)).is_some()
}

/// The most bytes that this process should have for a purpose that makes all its neighbors map them.
pub fn allowance() -> usize {
    own().allowance
}

/// Whether two blocks are as far apart in every process as in the arena, with nothing but the arena between them.
pub fn are_mapped_together(one: u64, other: u64) -> bool {
    segments::index(one) == segments::index(other)
}

/// Where `len` bytes at `address` are in the arena, if they lie there. It is never zero.
pub fn offset_of(address: *const u8, len: usize) -> Option<u64> {
    own().segments.offset_of(address as usize, len)
}

/// The arena's file, for handing to a process that cannot open it by itself.
pub fn file() -> &'static File {
    own().memfd.file()
}

pub(in crate::transport) fn own() -> &'static Arena {
    ARENA.get().expect("the arena is made at start-up")
}

/// Makes the arena and its control block, for one of `ranks` on this host.
pub(in crate::transport) fn create(cookie: u64, ranks: usize) -> io::Result<&'static Arena> {
    ARENA.get_or_try_init(|| {
        let buddy = Buddy::new(CONTROL_ORDER, LAST_ORDER);
        let space = Space { buddy, file_len: 1 << CONTROL_ORDER, warm: VecDeque::new(), unchecked_bytes: 0 };
        let memfd = Memfd::create()?;
        memfd.grow(space.file_len)?;
        let share = |limit: usize| 1 << (limit / PARTS_OF_LIMIT / ranks).max(LEAST_ALLOWANCE).ilog2();
        let (allowance, page_order) = (mapping::limit().map_or(usize::MAX, share), mapping::page_size().ilog2());
        let arena = Arena { memfd, segments: Arc::default(), allowance, page_order, space: Mutex::new(space) };
        arena.write_identity(cookie)?;
        Ok(arena)
    })
}

fn order_of(bytes: usize) -> u32 {
    bytes.checked_next_power_of_two().map_or(u32::MAX, usize::ilog2).max(LEAST_ORDER)
}

impl Arena {
    pub(in crate::transport) fn descriptor(&self) -> i32 {
        self.memfd.descriptor()
    }

    pub(super) fn address(&self, offset: u64) -> io::Result<*mut u8> {
        self.segments.address(offset, || Ok(self.memfd.file()))
    }

    fn write_identity(&self, cookie: u64) -> io::Result<()> {
        let settings = &skein_settings::get().transport;
        let slots = settings.queue_slots.next_power_of_two().min(MOST_SLOTS);
        // SAFETY: the file starts with room for a `Control`, for which zeros are valid.
        let identity = unsafe { &(*self.address(0)?.cast::<Control>()).identity };
        identity.cookie.store(cookie, Relaxed);
        identity.slots.store(slots as u32, Relaxed);
        self.add_rings(identity, settings.rings);
        Ok(())
    }

    /// Gives a lane up to so many rings.
    pub(super) fn add_rings(&self, identity: &Identity, most: usize) {
        let slots = identity.slots.load(Relaxed) as usize;
        let rings = most.min(MOST_RINGS).min(self.allowance / (slots * size_of::<Slot>()));
        // Under a low file size limit there are no rings, and everything goes through the inbox.
        if let Ok(block) = self.allocate(rings * slots * size_of::<Slot>(), false) {
            identity.ring_offset.store(block.offset(), Relaxed);
            // Release: pairs with the Acquire in `Control::claim_ring`.
            identity.rings.store(rings as u32, Release);
            std::mem::forget(block);
        }
    }

    fn allocate(&self, len: usize, backed: bool) -> io::Result<Block> {
        let mut space = self.space.lock();
        let order = order_of(len);
        let warm = space.warm.iter().rposition(|extent| extent.len == len).and_then(|index| space.warm.remove(index));
        let extent = match warm {
            Some(extent) => extent,
            None => {
                let extent = Extent { offset: space.buddy.take(order).ok_or(io::ErrorKind::OutOfMemory)?, len };
                self.prepare(&mut space, extent, backed).inspect_err(|_| self.release(&mut space, extent))?;
                extent
            }
        };
        let address = self.address(extent.offset)?;
        if warm.is_some() || order < self.page_order {
            // SAFETY: the block is mapped, and nobody else has it yet.
            unsafe { address.write_bytes(0, len) };
        }
        Ok(Block { extent, address })
    }

    fn prepare(&self, space: &mut Space, Extent { offset, len }: Extent, backed: bool) -> io::Result<()> {
        if backed {
            space.unchecked_bytes += len;
            if space.unchecked_bytes > UNCHECKED_BYTES {
                space.unchecked_bytes = 0;
                let available = memory::available();
                if (len + UNCHECKED_BYTES) as u64 > available {
                    return Err(io::Error::new(io::ErrorKind::OutOfMemory, format!("only {available} are left")));
                }
            }
        }
        let end = (offset + len as u64).next_multiple_of(1 << self.page_order);
        if end > space.file_len {
            space.file_len = self.grow(end)?;
        }
        let address = self.address(offset)?;
        // SAFETY: the block is mapped there, and nobody has it yet.
        if backed { unsafe { self.memfd.commit(offset, len as u64, address) } } else { Ok(()) }
    }

    /// Makes the file at least `end` bytes long, and gives its length.
    ///
    /// valgrind's search for leaks takes a signal for each mapped word past the end of a file, so there the file covers
    /// whole segments. It always covers the low ones, for the sake of a neighbor under valgrind. Covering the rest would let
    /// `mlockall` back up to twice the memory.
    fn grow(&self, end: u64) -> io::Result<u64> {
        let ample = if valgrind::is_running() { end.next_power_of_two() } else { end }.max(LOW_END);
        let to = |len| self.memfd.grow(len).map(|()| len);
        to(ample).or_else(|_| to(end))
    }

    fn free(&self, extent: Extent) {
        let mut space = self.space.lock();
        if extent.len > WARM_BYTES {
            return self.release(&mut space, extent);
        }
        space.warm.push_back(extent);
        while space.warm.len() > WARM_BLOCKS || space.warm.iter().map(|warm| warm.len).sum::<usize>() > WARM_BYTES {
            let oldest = space.warm.pop_front().expect("the list is over a limit");
            self.release(&mut space, oldest);
        }
    }

    /// Keeps the invariant that every wholly free page is a hole.
    fn release(&self, space: &mut Space, Extent { offset, len }: Extent) {
        let order = order_of(len);
        if space.buddy.give(offset, order) >= self.page_order {
            let hole = 1 << order.max(self.page_order);
            self.discard(Extent { offset: offset & !(hole - 1), len: hole as usize });
        }
    }

    fn discard(&self, Extent { offset, len }: Extent) {
        // Nothing has been backed in a segment that was never mapped.
        let Some(address) = self.segments.mapped(offset) else { return };
        // SAFETY: a block lies within one segment, and its owner is done with it.
        unsafe {
            memfd::forget_pages(address, len);
            self.memfd.discard(offset, len as u64, address);
        }
    }
}

impl Block {
    /// Where the block is in the arena. With it another process finds the block: see [`Neighbor::address`].
    ///
    /// [`Neighbor::address`]: super::neighbor::Neighbor::address
    #[inline]
    pub fn offset(&self) -> u64 {
        self.extent.offset
    }

    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.address
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.extent.len
    }

    /// Gives the block's memory back until it is next touched. It reads as zeros afterwards.
    pub(super) fn discard(&self) {
        own().discard(self.extent);
    }

    /// The same for the pages that lie wholly in it, whatever its length.
    pub fn discard_whole_pages(&self) {
        let Extent { offset, len } = self.extent;
        // A block of a page or more starts on one.
        let len = len >> own().page_order << own().page_order;
        if len > 0 {
            own().discard(Extent { offset, len });
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        own().free(self.extent);
    }
}
