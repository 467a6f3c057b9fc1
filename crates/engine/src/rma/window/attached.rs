//! The memory that is attached to a dynamic window (MPI 4.1 §12.2.4).
//!
//! Each member lists its regions in a table in its arena, so an on-node origin checks a range without its help.
//! Regions may touch and overlap, as MPICH allows.

use std::ops::Range;
use std::slice;
use std::sync::atomic::Ordering::Relaxed;

use super::memory;
use super::regions::{self, Index, Region, WORDS_PER_NODE};
use crate::base::error::Result;
use crate::datatype::Footprint;
use crate::error;
use crate::rma::header::Listing;
use crate::transport::Neighbor;
use crate::transport::arena::{self, Block};

/// The length of the first table.
const FIRST_WORDS: usize = 16 * WORDS_PER_NODE;

/// Stands for the offset of a region that is guarded.
const GUARDED: u64 = u64::MAX;

/// This process's regions.
#[derive(Default)]
pub struct Attached {
    block: Option<Block>,
    index: Option<Box<Index>>,
}

/// What a dynamic window has at a target buffer.
#[derive(Debug, PartialEq, Eq)]
pub enum Found {
    /// The buffer lies in one region of the arena, with its lowest byte at this offset.
    InArena(u64),
    Private,
    /// Some of it is [guarded](memory::is_guarded).
    Guarded,
    /// Nothing is attached at this address.
    Gap(usize),
}

/// # Safety
/// The block is a table, which nobody else uses while the result is written to.
unsafe fn words<'a>(block: Option<&Block>) -> &'a mut [u64] {
    // SAFETY: the caller's promise.
    block.map_or(&mut [], |it| unsafe { slice::from_raw_parts_mut(it.as_ptr().cast(), it.bytes() / size_of::<u64>()) })
}

impl Attached {
    fn edit<R>(&mut self, listing: &Listing, change: impl FnOnce(&mut Index, &mut [u64]) -> R) -> R {
        let index = self.index.get_or_insert_default();
        listing.latch.with(|| {
            // SAFETY: others read the table only under the latch.
            let result = change(index, unsafe { words(self.block.as_ref()) });
            listing.classes.store(index.classes(), Relaxed);
            result
        })
    }

    pub fn attach(&mut self, listing: &Listing, start: usize, size: usize, is_guarded: bool) -> Result {
        let too_long = || error!(Size, "size is {size}, which from base {start:#x} passes the end of memory");
        let end = start.checked_add(size).ok_or_else(too_long)?;
        crate::sys::valgrind::note_exposed(start, size);
        let offset = if is_guarded { GUARDED } else { memory::arena_offset(start, size).unwrap_or(0) };
        let region = Region { start, end, offset };
        while self.edit(listing, |index, table| index.has_room(table).then(|| index.insert(table, region))).is_none() {
            self.grow(listing)?;
        }
        Ok(())
    }

    fn grow(&mut self, listing: &Listing) -> Result {
        let len = (2 * listing.len.load(Relaxed)).max(FIRST_WORDS);
        let refused = |why: &str| error!(RmaAttach, "cannot list one more region: {why}");
        u32::try_from(len).map_err(|_| refused("the window has too many"))?;
        let longer = arena::allocate(len * size_of::<u64>()).map_err(|why| refused(why.message()))?;
        self.edit(listing, |_, table| {
            // SAFETY: the block is new.
            regions::refile(table, unsafe { words(Some(&longer)) });
            listing.offset.store(longer.offset(), Relaxed);
            listing.len.store(len, Relaxed);
        });
        self.block = Some(longer);
        Ok(())
    }

    pub fn detach(&mut self, listing: &Listing, start: usize) -> Result {
        let was_attached = self.edit(listing, |index, table| index.remove(table, start));
        was_attached.then_some(()).ok_or_else(|| error!(Base, "base is {start:#x}, where no attached region begins"))
    }
}

/// Looks up a buffer of `owner`, whose data lies within `span`.
pub fn find(owner: &Neighbor, listing: &Listing, buffer: Footprint, span: Range<usize>) -> Result<Found> {
    listing.latch.with(|| {
        let table = match listing.len.load(Relaxed) {
            0 => &[],
            // SAFETY: the owner has that many words there, and changes them only under the latch.
            len => unsafe { slice::from_raw_parts(owner.address(listing.offset.load(Relaxed))?.cast(), len) },
        };
        let runs = || buffer.runs(0..buffer.bytes()).map(|(start, len)| start..start + len);
        Ok(search(|address| regions::holding(table, listing.classes.load(Relaxed), address), span, runs))
    })
}

fn search<R: Iterator<Item = Range<usize>>>(
    holding: impl Fn(usize) -> Option<Region>,
    span: Range<usize>,
    runs: impl Fn() -> R,
) -> Found {
    match holding(span.start).filter(|region| span.end <= region.end) {
        Some(Region { offset: 0, .. }) => return Found::Private,
        Some(Region { offset: GUARDED, .. }) => return Found::Guarded,
        Some(region) => return Found::InArena(region.offset + (span.start - region.start) as u64),
        None => {}
    }
    let mut is_guarded = false;
    for mut run in runs() {
        while !run.is_empty() {
            let Some(region) = holding(run.start) else { return Found::Gap(run.start) };
            (run.start, is_guarded) = (region.end, is_guarded || region.offset == GUARDED);
        }
    }
    if is_guarded { Found::Guarded } else { Found::Private }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn a_gap_is_the_first_byte_that_no_region_holds(
            regions in prop::collection::vec((0..60usize, 0..20usize), 0..10),
            runs in prop::collection::vec((0..70usize, 1..8usize), 1..4),
        ) {
            let regions: Vec<_> =
                regions.into_iter().map(|(start, len)| Region { start, end: start + len, offset: 0 }).collect();
            let runs = || runs.iter().map(|&(start, len)| start..start + len);
            let span = runs().flatten().min().unwrap()..runs().flatten().max().unwrap() + 1;
            let holding = |byte| regions.iter().copied().find(|it| (it.start..it.end).contains(&byte));
            let gap = runs().flatten().find(|&byte| holding(byte).is_none());
            prop_assert_eq!(search(holding, span, runs), gap.map_or(Found::Private, Found::Gap));
        }
    }
}
