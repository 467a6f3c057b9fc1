//! Tables with an entry for each rank of a large job, of which a process uses few.
//!
//! A lookup is that of a plain slice, as the hot paths need. But a long table lies in address space of its own, so only
//! the pages that have been written take memory.

use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};

use bytemuck::Zeroable;

use super::mapping::Mapping;

/// A table of up to so many bytes lies on the heap.
const LONGEST_ON_HEAP: usize = 16 << 10;

/// A slice whose entries begin as zeros.
pub struct Sparse<T> {
    entries: NonNull<[T]>,
    /// Without one, the entries are a block of the heap.
    mapping: Option<Box<Mapping>>,
}

// SAFETY: it owns its entries, as a `Box<[T]>` does.
unsafe impl<T: Send> Send for Sparse<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Sync> Sync for Sparse<T> {}

impl<T> Default for Sparse<T> {
    fn default() -> Self {
        Self::EMPTY
    }
}

impl<T> Sparse<T> {
    pub const EMPTY: Self = Self { entries: NonNull::slice_from_raw_parts(NonNull::dangling(), 0), mapping: None };

    fn in_mapping(mapping: Box<Mapping>, len: usize) -> Self {
        let start = NonNull::new(mapping.as_ptr().cast()).expect("nothing is mapped at zero");
        Self { entries: NonNull::slice_from_raw_parts(start, len), mapping: Some(mapping) }
    }

    /// Frees the memory, without dropping what it holds.
    fn release(&mut self) {
        let entries = std::mem::replace(&mut self.entries, NonNull::slice_from_raw_parts(NonNull::dangling(), 0));
        if self.mapping.take().is_none() {
            // SAFETY: it came from such a box, or is empty.
            drop(unsafe { Box::from_raw(entries.as_ptr() as *mut [MaybeUninit<T>]) });
        }
    }
}

impl<T: Zeroable> Sparse<T> {
    pub fn zeroed(len: usize) -> Self {
        let bytes = len * size_of::<T>();
        match (bytes > LONGEST_ON_HEAP).then(|| Mapping::sparse(bytes)) {
            Some(Ok(mapping)) => Self::in_mapping(Box::new(mapping), len),
            _ => Self { entries: Box::leak(bytemuck::zeroed_slice_box(len)).into(), mapping: None },
        }
    }

    /// The entry at `index`, for which the table grows if it must.
    #[inline]
    pub fn entry(&mut self, index: usize) -> &mut T {
        if self.len() <= index {
            self.grow((index + 1).next_power_of_two());
        }
        &mut self[index]
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, len: usize) {
        // A copy would write every page.
        let grown = match self.mapping.take_if(|mapping| mapping.grow(len * size_of::<T>())) {
            Some(mapping) => Self::in_mapping(mapping, len),
            None => {
                let mut grown = Self::zeroed(len);
                // SAFETY: the entries move to a longer table, in place of zeros, and their old memory is only freed.
                unsafe { grown.as_mut_ptr().copy_from_nonoverlapping(self.as_ptr(), self.len()) };
                self.release();
                grown
            }
        };
        std::mem::forget(std::mem::replace(self, grown));
    }
}

impl<T> Deref for Sparse<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the table owns them, and zeros are valid.
        unsafe { self.entries.as_ref() }
    }
}

impl<T> DerefMut for Sparse<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`.
        unsafe { self.entries.as_mut() }
    }
}

impl<T> Drop for Sparse<T> {
    fn drop(&mut self) {
        // SAFETY: the table owns them, and they are not used again.
        unsafe { ptr::drop_in_place(self.entries.as_ptr()) };
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::rc::Rc;

    use proptest::prelude::*;

    use super::*;
    use crate::sys::mapping;
    use crate::testing::memory::backed_bytes;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn behaves_as_a_map_and_drops_each_entry_once(indices in prop::collection::vec((0..1usize << 17, 0..17), 0..40)) {
            let (mut table, mut model, token) = (Sparse::default(), BTreeMap::new(), Rc::new(()));
            for (value, index) in indices.into_iter().map(|(index, shift)| index >> shift).enumerate() {
                let old: Option<Box<(usize, Rc<()>)>> = Option::replace(table.entry(index), Box::new((value, token.clone())));
                prop_assert_eq!(old.map(|old| old.0), model.insert(index, value));
            }
            let found = table.iter().enumerate().filter_map(|(index, entry)| Some((index, entry.as_ref()?.0)));
            prop_assert!(found.eq(model));
            drop(table);
            prop_assert_eq!(Rc::strong_count(&token), 1);
        }
    }

    #[test]
    fn only_written_pages_take_memory() {
        let mut table = Sparse::<u64>::default();
        (1..=4).for_each(|step| *table.entry(step << 18) = 1);
        assert_eq!(table.iter().step_by(512).sum::<u64>(), 4);
        assert_eq!(backed_bytes(&table), 4 * mapping::page_size());
    }
}
