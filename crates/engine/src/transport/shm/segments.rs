//! The mappings of one arena in this process.
//!
//! An arena is mapped in segments of doubling size, each when it is first needed, and they stay. So an offset alone
//! says what to map, and any number of blocks costs only a few mappings.

use std::borrow::Borrow;
use std::fs::File;
use std::io;

use memmap2::MmapRaw;
use once_cell::sync::OnceCell;

use crate::sys::memfd;

/// The first segment has room for the queues, the pool and the first few blocks.
pub const FIRST_ORDER: u32 = 24;

/// Arenas end at 64 TiB, half of a process's address space.
pub const LAST_ORDER: u32 = 46;

/// Segment 0 covers the offsets below `1 << FIRST_ORDER`; each later one is as long as all those before it.
#[derive(Default)]
pub struct Segments([OnceCell<MmapRaw>; (LAST_ORDER - FIRST_ORDER + 1) as usize]);

impl Segments {
    /// Where `offset` is in this process. `open` is called if its segment has yet to be mapped.
    #[inline]
    pub fn address<F: Borrow<File>>(&self, offset: u64, open: impl FnOnce() -> io::Result<F>) -> io::Result<*mut u8> {
        let index = u64::BITS - (offset >> FIRST_ORDER).leading_zeros();
        let start = if index == 0 { 0 } else { 1 << offset.ilog2() };
        let len = start.max(1 << FIRST_ORDER) as usize;
        let mapping = self.0[index as usize].get_or_try_init(|| memfd::map(open()?.borrow(), start, len))?;
        Ok(mapping.as_mut_ptr().wrapping_add((offset - start) as usize))
    }
}
