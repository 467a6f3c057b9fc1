//! The mappings of one arena in this process.
//!
//! An arena is mapped in segments of doubling size, each when it is first needed, and they stay. So an offset alone
//! says what to map, any number of blocks costs only a few mappings, and a peer that is only sent short messages costs
//! 64 KiB of address space.

use std::borrow::Borrow;
use std::fs::File;
use std::io;

use once_cell::sync::OnceCell;

use crate::sys::mapping::Mapping;

/// The first segment is the control block.
pub const FIRST_ORDER: u32 = 16;

/// The queues, the pool and the first few blocks lie below this offset. Segments there are mapped by way of the first,
/// which works also once descriptors have run out or the owner has ended.
pub const LOW_END: u64 = 1 << 24;

/// Arenas end at 64 TiB, half of a process's address space.
pub const LAST_ORDER: u32 = 46;

/// Segment 0 covers the offsets below `1 << FIRST_ORDER`; each later one is as long as all those before it.
#[derive(Default)]
pub struct Segments([OnceCell<Mapping>; (LAST_ORDER - FIRST_ORDER + 1) as usize]);

/// The segment that has `offset`.
#[inline]
pub fn index(offset: u64) -> usize {
    (u64::BITS - (offset >> FIRST_ORDER).leading_zeros()) as usize
}

#[inline]
fn start(offset: u64) -> u64 {
    if index(offset) == 0 { 0 } else { 1 << offset.ilog2() }
}

impl Segments {
    /// Where `offset` is in this process, if its segment is mapped.
    pub fn mapped(&self, offset: u64) -> Option<*mut u8> {
        Some(self.0[index(offset)].get()?.as_ptr().wrapping_add((offset - start(offset)) as usize))
    }

    /// Lets go of the arena's memory. What is mapped reads as zeros afterwards.
    pub fn blank(&self) {
        self.0.iter().filter_map(OnceCell::get).for_each(Mapping::blank);
    }

    /// The offset of `len` bytes at `address`, if they lie in a segment.
    pub fn offset_of(&self, address: usize, len: usize) -> Option<u64> {
        self.0.iter().zip(FIRST_ORDER - 1..).skip(1).find_map(|(segment, order)| {
            let distance = address.wrapping_sub(segment.get()?.as_ptr() as usize);
            (distance.checked_add(len)? <= 1 << order).then(|| (1 << order) + distance as u64)
        })
    }

    /// Where `offset` is in this process. `open` may be called if its segment has yet to be mapped.
    #[inline]
    pub fn address<F: Borrow<File>>(&self, offset: u64, open: impl FnOnce() -> io::Result<F>) -> io::Result<*mut u8> {
        let start = start(offset);
        let mapping = self.0[index(offset)].get_or_try_init(|| self.map(start, open))?;
        Ok(mapping.as_ptr().wrapping_add((offset - start) as usize))
    }

    #[cold]
    fn map<F: Borrow<File>>(&self, start: u64, open: impl FnOnce() -> io::Result<F>) -> io::Result<Mapping> {
        let len = start.max(1 << FIRST_ORDER) as usize;
        let first = self.0[0].get().filter(|_| start < LOW_END);
        let further = first.and_then(|first| first.further(start as usize, len).ok());
        further.map_or_else(|| Mapping::shared(open()?.borrow(), start, len), Ok)
    }
}
