//! A set of ranges of addresses, in a flat array that another process can search.
//!
//! It is a hash table with chains. A region of up to `1 << class` bytes is filed under its class and the *cell* of that
//! size in which it starts. So the region that holds an address is filed under the address's cell or the one before, in
//! one of the few classes in use, and a cell has at most two regions unless they overlap, which the standard forbids.
//! Nothing costs more as the set grows.

use std::iter;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

/// Node 0 holds no region, so its index ends a chain.
const NONE: u32 = 0;

/// A table is this many words for each of its nodes, and begins as zeros. First come two heads of chains for each
/// node, which are small so that they stay in the cache, and then the nodes.
pub const WORDS_PER_NODE: usize = 1 + size_of::<Node>() / size_of::<u64>();

/// So many cells in a row have their heads in a row, as programs mostly go through their memory in order.
const NEIGHBORING_CELLS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Region {
    pub start: usize,
    pub end: usize,
    /// Where `start` is in the arena. Zero and the highest value say that it lies elsewhere.
    pub offset: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Node {
    region: Region,
    /// In its chain, which has the latest first, or among the vacant nodes.
    next: u32,
    /// How many regions had been inserted before, wrapping.
    serial: u32,
}

/// What only the table's owner needs.
pub struct Index {
    first_vacant: u32,
    /// No later node has ever held a region.
    last_used: u32,
    insertions: u32,
    class_sizes: [u32; u64::BITS as usize],
    classes: u64,
}

impl Region {
    /// The last class also takes the longer regions, as its two cells cover all addresses.
    fn class(self) -> u32 {
        (usize::BITS - (self.end - self.start).saturating_sub(1).leading_zeros()).min(usize::BITS - 1)
    }
}

fn parts(table: &[u64]) -> (&[u32], &[Node]) {
    let (heads, nodes) = table.split_at(table.len() / WORDS_PER_NODE);
    (cast_slice(heads), cast_slice(nodes))
}

fn parts_mut(table: &mut [u64]) -> (&mut [u32], &mut [Node]) {
    let (heads, nodes) = table.split_at_mut(table.len() / WORDS_PER_NODE);
    (cast_slice_mut(heads), cast_slice_mut(nodes))
}

/// Which of the heads, a power of two of them, a cell has.
fn bucket(heads: &[u32], class: u32, cell: usize) -> usize {
    /// 2^64 divided by the golden ratio, which spreads evenly spaced keys evenly.
    const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;
    let key = (cell / NEIGHBORING_CELLS) as u64 ^ u64::from(class).reverse_bits();
    let row = (key.wrapping_mul(SPREAD) >> (u64::BITS - heads.len().ilog2())) as usize;
    (row + cell % NEIGHBORING_CELLS) & (heads.len() - 1)
}

fn chain(nodes: &[Node], head: u32) -> impl Iterator<Item = u32> {
    let link = |index: u32| Some(index).filter(|&index| index != NONE);
    iter::successors(link(head), move |&index| link(nodes[index as usize].next))
}

fn each_class(classes: u64) -> impl Iterator<Item = u32> {
    iter::successors(classes.checked_ilog2(), move |class| (classes % (1 << class)).checked_ilog2())
}

fn link(table: &mut [u64], index: u32, node: Node) {
    let ((heads, nodes), class) = (parts_mut(table), node.region.class());
    let next = std::mem::replace(&mut heads[bucket(heads, class, node.region.start >> class)], index);
    nodes[index as usize] = Node { next, ..node };
}

/// A region that holds `address`. `classes` is [`Index::classes`].
pub fn holding(table: &[u64], classes: u64, address: usize) -> Option<Region> {
    let (heads, nodes) = parts(table);
    each_class(classes).find_map(|class| {
        [address >> class, (address >> class).wrapping_sub(1)].into_iter().find_map(|cell| {
            let mut filed = chain(nodes, heads[bucket(heads, class, cell)]).map(|index| nodes[index as usize].region);
            filed.find(|region| (region.start..region.end).contains(&address))
        })
    })
}

/// Fills a new, longer table with the regions of a full one. They keep their nodes, and their order within a cell.
pub fn refile(old: &[u64], new: &mut [u64]) {
    let ((heads, nodes), mut stack) = (parts(old), Vec::new());
    for &head in heads {
        stack.extend(chain(nodes, head));
        while let Some(index) = stack.pop() {
            link(new, index, nodes[index as usize]);
        }
    }
}

impl Default for Index {
    fn default() -> Self {
        Self { first_vacant: NONE, last_used: NONE, insertions: 0, class_sizes: [0; _], classes: 0 }
    }
}

impl Index {
    /// A bit for each class that has regions.
    pub fn classes(&self) -> u64 {
        self.classes
    }

    pub fn has_room(&self, table: &[u64]) -> bool {
        self.first_vacant != NONE || self.last_used as usize + 1 < table.len() / WORDS_PER_NODE
    }

    /// The table must have room.
    pub fn insert(&mut self, table: &mut [u64], region: Region) {
        let index = if self.first_vacant == NONE { self.last_used + 1 } else { self.first_vacant };
        (self.first_vacant, self.last_used) = (parts(table).1[index as usize].next, self.last_used.max(index));
        link(table, index, Node { region, next: NONE, serial: self.insertions });
        self.insertions = self.insertions.wrapping_add(1);
        self.class_sizes[region.class() as usize] += 1;
        self.classes |= 1 << region.class();
    }

    /// Removes the latest region that begins at `start`, and says whether there was one.
    pub fn remove(&mut self, table: &mut [u64], start: usize) -> bool {
        let (heads, nodes) = parts_mut(table);
        let latest_of = |class| {
            let bucket = bucket(heads, class, start >> class);
            let previous = iter::once(NONE).chain(chain(nodes, heads[bucket]));
            let is_it = |region: Region| region.start == start && region.class() == class;
            let found = chain(nodes, heads[bucket]).zip(previous).find(|it| is_it(nodes[it.0 as usize].region));
            found.map(|(index, previous)| (index, previous, bucket))
        };
        let age = |index: u32| self.insertions.wrapping_sub(nodes[index as usize].serial);
        let Some((index, previous, bucket)) = each_class(self.classes).filter_map(latest_of).min_by_key(|it| age(it.0))
        else {
            return false;
        };
        let Node { region, next, .. } = nodes[index as usize];
        *(if previous == NONE { &mut heads[bucket] } else { &mut nodes[previous as usize].next }) = next;
        nodes[index as usize].next = std::mem::replace(&mut self.first_vacant, index);
        let size = &mut self.class_sizes[region.class() as usize];
        *size -= 1;
        self.classes ^= u64::from(*size == 0) << region.class();
        true
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[derive(Default)]
    struct Set {
        index: Index,
        table: Vec<u64>,
    }

    impl Set {
        fn insert(&mut self, region: Region) {
            if !self.index.has_room(&self.table) {
                let mut longer = vec![0; (2 * self.table.len()).max(2 * WORDS_PER_NODE)];
                refile(&self.table, &mut longer);
                self.table = longer;
            }
            self.index.insert(&mut self.table, region);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(128))]

        #[test]
        fn behaves_as_a_list(steps in prop::collection::vec((0..40usize, prop::option::of(0..20usize)), 0..120)) {
            let (mut set, mut list) = (Set::default(), Vec::<Region>::new());
            for (offset, (start, len)) in (0..).zip(steps) {
                if let Some(len) = len {
                    list.push(Region { start, end: start + len, offset });
                    set.insert(list[list.len() - 1]);
                } else {
                    let removed = list.iter().rposition(|region| region.start == start).map(|at| list.remove(at));
                    prop_assert_eq!(set.index.remove(&mut set.table, start), removed.is_some());
                }
                for address in 0..60 {
                    let mut holders = list.iter().filter(|region| (region.start..region.end).contains(&address));
                    match holding(&set.table, set.index.classes(), address) {
                        Some(found) => prop_assert!(holders.any(|region| *region == found)),
                        None => prop_assert_eq!(holders.next(), None),
                    }
                }
            }
        }
    }

    #[test]
    fn chains_stay_short_among_many_regions() {
        for (len, stride) in [(1, 1), (8, 8), (40, 48), (100, 4096), (4096, 1 << 20)] {
            let mut set = Set::default();
            for start in (0x7f00_0000_0000..).step_by(stride).take(30_000) {
                set.insert(Region { start, end: start + len, offset: 0 });
            }
            let (heads, nodes) = parts(&set.table);
            let longest = heads.iter().map(|&head| chain(nodes, head).count()).max();
            assert!(longest < Some(16), "{longest:?} regions of {len} bytes, {stride} apart, share a chain");
        }
    }
}
