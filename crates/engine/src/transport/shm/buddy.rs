//! Hands out offsets in an arena: a buddy allocator.
//!
//! A block of order `k` is `1 << k` bytes long and aligned to that. Rounding up wastes only address space, since
//! pages that nobody touches cost nothing. The range at offset 0 is never free, so no block spans two segments.

use std::collections::BTreeSet;

pub struct Buddy {
    /// The offsets of the free blocks, by order.
    free: Vec<BTreeSet<u64>>,
}

impl Buddy {
    /// Manages the offsets from `1 << first_order` up to `1 << last_order`.
    pub fn new(first_order: u32, last_order: u32) -> Self {
        Self {
            free: (0..last_order)
                .map(|order| (order >= first_order).then_some(1 << order).into_iter().collect())
                .collect(),
        }
    }

    /// Splits the smallest free block that is large enough.
    pub fn take(&mut self, order: u32) -> Option<u64> {
        let order = order as usize;
        let found = (order..self.free.len()).find(|&larger| !self.free[larger].is_empty())?;
        let offset = self.free[found].pop_first()?;
        for half in order..found {
            self.free[half].insert(offset + (1 << half));
        }
        Some(offset)
    }

    /// Frees a block, and returns the order of the free block that it merges into.
    pub fn give(&mut self, mut offset: u64, mut order: u32) -> u32 {
        while self.free[order as usize].remove(&(offset ^ 1 << order)) {
            offset &= !(1 << order);
            order += 1;
        }
        self.free[order as usize].insert(offset);
        order
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn blocks_never_overlap_and_all_merge_again(steps in prop::collection::vec((0..12u32, any::<usize>()), 0..300)) {
            let mut buddy = Buddy::new(4, 24);
            let mut held: Vec<(u64, u32)> = Vec::new();
            for (order, choice) in steps {
                if choice % 3 == 0 && !held.is_empty() {
                    let (offset, order) = held.swap_remove(choice % held.len());
                    buddy.give(offset, order);
                } else {
                    let offset = buddy.take(order).unwrap();
                    prop_assert!(offset >= 16 && offset.is_multiple_of(1 << order));
                    prop_assert!(held.iter().all(|&(at, size)| at + (1 << size) <= offset || offset + (1 << order) <= at));
                    held.push((offset, order));
                }
            }
            for (offset, order) in held {
                buddy.give(offset, order);
            }
            prop_assert_eq!(buddy.free, Buddy::new(4, 24).free);
        }
    }
}
