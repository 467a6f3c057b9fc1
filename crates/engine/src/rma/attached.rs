//! The memory that is attached to a dynamic window (MPI 4.1 §12.2.4).
//!
//! Each member lists its regions in its arena, sorted by address, so a near origin checks a range without its help.
//! Regions may touch and overlap, as MPICH allows.

use std::ops::Range;
use std::slice;
use std::sync::atomic::Ordering::Relaxed;

use super::header::Listing;
use super::memory;
use crate::base::error::Result;
use crate::datatype::Buffer;
use crate::error;
use crate::transport::Neighbor;
use crate::transport::arena::{self, Block};

/// The regions that the first list has room for.
const FIRST_CAPACITY: usize = 16;

#[derive(Clone, Copy)]
#[repr(C)]
struct Region {
    start: usize,
    end: usize,
    /// Where `start` is in the arena, or zero.
    offset: u64,
}

/// This process's list.
#[derive(Default)]
pub struct Attached(Option<Block>);

/// What a dynamic window has at a target buffer.
#[derive(Debug, PartialEq, Eq)]
pub enum Found {
    /// The buffer lies in one region of the arena, with its lowest byte at this offset.
    InArena(u64),
    Private,
    /// Nothing is attached at this address.
    Gap(usize),
}

impl Attached {
    fn capacity(&self) -> usize {
        self.0.as_ref().map_or(0, |block| block.bytes() / size_of::<Region>())
    }

    /// Lets `change` see the first `len` entries.
    fn edit<R>(&mut self, listing: &Listing, len: usize, change: impl FnOnce(&mut [Region]) -> R) -> R {
        assert!(len <= self.capacity());
        let Some(block) = &self.0 else { return change(&mut []) };
        // SAFETY: the block has that many entries, any bits make one, and others read them only under the latch.
        listing.latch.with(|| change(unsafe { slice::from_raw_parts_mut(block.as_ptr().cast(), len) }))
    }

    pub fn attach(&mut self, listing: &Listing, start: usize, size: usize) -> Result {
        let too_long = || error!(Size, "size is {size}, which from base {start:#x} passes the end of memory");
        let end = start.checked_add(size).ok_or_else(too_long)?;
        crate::sys::valgrind::note_exposed(start, size);
        let region = Region { start, end, offset: memory::arena_offset(start, size).unwrap_or(0) };
        let len = listing.len.load(Relaxed);
        if len == self.capacity() {
            self.grow(listing)?;
        }
        self.edit(listing, len + 1, |regions| {
            let position = regions[..len].partition_point(|other| other.start <= start);
            regions.copy_within(position..len, position + 1);
            regions[position] = region;
            listing.len.store(len + 1, Relaxed);
        });
        Ok(())
    }

    fn grow(&mut self, listing: &Listing) -> Result {
        let larger = arena::allocate((2 * self.capacity()).max(FIRST_CAPACITY) * size_of::<Region>())
            .map_err(|why| error!(RmaAttach, "cannot list one more region: {}", why.message()))?;
        if let Some(old) = &self.0 {
            // SAFETY: the new block is longer, and only this process writes either.
            unsafe { larger.as_ptr().copy_from_nonoverlapping(old.as_ptr(), old.bytes()) };
        }
        listing.latch.with(|| listing.offset.store(larger.offset(), Relaxed));
        self.0 = Some(larger);
        Ok(())
    }

    pub fn detach(&mut self, listing: &Listing, start: usize) -> Result {
        let len = listing.len.load(Relaxed);
        self.edit(listing, len, |regions| {
            let after = regions.partition_point(|other| other.start <= start);
            if regions[..after].last().is_none_or(|region| region.start != start) {
                return Err(error!(Base, "base is {start:#x}, where no attached region begins"));
            }
            regions.copy_within(after.., after - 1);
            listing.len.store(len - 1, Relaxed);
            Ok(())
        })
    }
}

/// Looks up a buffer of `owner`, whose data lies within `span`.
pub fn find(owner: &Neighbor, listing: &Listing, buffer: Buffer, span: Range<usize>) -> Result<Found> {
    listing.latch.with(|| {
        let regions = match listing.len.load(Relaxed) {
            0 => &[],
            // SAFETY: the owner has that many regions there, and changes them only under the latch.
            len => unsafe { slice::from_raw_parts(owner.address(listing.offset.load(Relaxed))?.cast(), len) },
        };
        let runs = || buffer.runs(0, buffer.bytes()).map(|(start, len)| start as usize..start as usize + len);
        Ok(search(regions, span, runs))
    })
}

fn search<R: Iterator<Item = Range<usize>>>(regions: &[Region], span: Range<usize>, runs: impl Fn() -> R) -> Found {
    let holding = |address| {
        let candidates = &regions[..regions.partition_point(|region| region.start <= address)];
        candidates.iter().rfind(|region| address < region.end)
    };
    match holding(span.start).filter(|region| span.end <= region.end) {
        Some(Region { offset: 0, .. }) => return Found::Private,
        Some(region) => return Found::InArena(region.offset + (span.start - region.start) as u64),
        None => {}
    }
    for mut run in runs() {
        while !run.is_empty() {
            let Some(region) = holding(run.start) else { return Found::Gap(run.start) };
            run.start = region.end;
        }
    }
    Found::Private
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn a_gap_is_the_first_byte_that_no_region_holds(
            mut regions in prop::collection::vec((0..60usize, 0..20usize), 0..10),
            runs in prop::collection::vec((0..70usize, 1..8usize), 1..4),
        ) {
            regions.sort_by_key(|region| region.0);
            let regions: Vec<_> =
                regions.into_iter().map(|(start, len)| Region { start, end: start + len, offset: 0 }).collect();
            let runs = || runs.iter().map(|&(start, len)| start..start + len);
            let span = runs().flatten().min().unwrap()..runs().flatten().max().unwrap() + 1;
            let gap = runs().flatten().find(|byte| !regions.iter().any(|it| (it.start..it.end).contains(byte)));
            prop_assert_eq!(search(&regions, span, runs), gap.map_or(Found::Private, Found::Gap));
        }
    }
}
