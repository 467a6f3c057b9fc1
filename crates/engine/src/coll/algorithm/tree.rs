//! The one tree that every rooted algorithm walks and every reduction combines by.
//!
//! At each level, block 2i of ranks joins block 2i+1, and a block without a sibling moves up unchanged. The root acts
//! for the blocks that contain it, and the lowest rank for any other. The blocks do not depend on the root, so neither
//! do the bits of a reduction, and a subtree is always a range of consecutive ranks.

use std::ops::Range;

/// The sizes of the blocks that join at each level of the tree over `size` ranks: 1, 2, 4 and so on.
pub fn levels(size: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..size.next_power_of_two().trailing_zeros()).map(|level| 1 << level)
}

/// The two blocks that form `ranks`, which is itself a block of two or more ranks.
pub fn halves(ranks: Range<usize>) -> (Range<usize>, Range<usize>) {
    let middle = ranks.start + ranks.len().next_power_of_two() / 2;
    (ranks.start..middle, middle..ranks.end)
}

/// A rank and the block that it acts for.
pub struct Branch {
    pub rank: usize,
    pub block: Range<usize>,
}

/// One rank's place in the tree.
pub struct Node {
    pub parent: Option<usize>,
    /// From the lowest level up.
    pub children: Vec<Branch>,
    /// The rank itself and all below it.
    pub block: Range<usize>,
}

impl Node {
    pub fn new((rank, size): (usize, usize), root: usize) -> Self {
        let leader = |block: &Range<usize>| if block.contains(&root) { root } else { block.start };
        let mut node = Node { parent: None, children: Vec::new(), block: rank..rank + 1 };
        for width in levels(size) {
            let start = (rank ^ width) & !(width - 1);
            let sibling = start..size.min(start + width);
            if sibling.is_empty() {
                continue;
            }
            let joined = node.block.start.min(sibling.start)..node.block.end.max(sibling.end);
            if leader(&joined) != rank {
                node.parent = Some(leader(&joined));
                break;
            }
            node.children.push(Branch { rank: leader(&sibling), block: sibling });
            node.block = joined;
        }
        node
    }
}

/// The largest blocks of the tree over `size` ranks that make up `ranks`, in order.
pub fn blocks_within(ranks: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let from = move |start: usize| {
        let widths = levels(2 * size).rev().filter(|&width| start.is_multiple_of(width));
        widths.map(|width| start..size.min(start + width)).find(|block| !block.is_empty() && block.end <= ranks.end)
    };
    std::iter::successors(from(ranks.start), move |block| from(block.end))
}
