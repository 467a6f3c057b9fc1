//! Which ranks of a file aggregate: as many on each node as on any other, and evenly spaced within it.

use std::ops::Range;

/// The ranks of each node, as runs of consecutive ones.
pub(super) struct Nodes {
    /// By node, and then by rank.
    runs: Vec<Range<u32>>,
    /// For each node: its runs, and how many ranks those have.
    nodes: Vec<(Range<usize>, usize)>,
}

impl Nodes {
    /// `nodes` has each rank's node, numbered from 0 in order of appearance.
    pub fn new(nodes: &[u32]) -> Self {
        let mut end = 0;
        let mut runs = Vec::from_iter(nodes.chunk_by(u32::eq).map(|run| {
            end += run.len() as u32;
            end - run.len() as u32..end
        }));
        let node = |run: &Range<u32>| nodes[run.start as usize];
        runs.sort_unstable_by_key(|run| (node(run), run.start));
        let mut end = 0;
        let nodes = runs.chunk_by(|one, other| node(one) == node(other)).map(|runs| {
            end += runs.len();
            (end - runs.len()..end, runs.iter().map(Range::len).sum())
        });
        Self { nodes: nodes.collect(), runs }
    }

    pub fn are_several(&self) -> bool {
        self.nodes.len() > 1
    }

    /// A local file system gains from every core. Nodes share one link to a remote one, whose servers suffer from
    /// many clients.
    pub fn default_aggregators(&self) -> usize {
        if self.are_several() { self.nodes.len() } else { self.nodes[0].1 }
    }

    /// So many of the ranks, in ascending order.
    pub fn aggregators(&self, count: usize) -> Vec<usize> {
        let mut shares = vec![0; self.nodes.len()];
        let turns = (0..count).flat_map(|turn| (0..self.nodes.len()).filter(move |&node| turn < self.nodes[node].1));
        turns.take(count).for_each(|node| shares[node] += 1);
        let spaced = self.nodes.iter().zip(shares).flat_map(|((runs, ranks), share)| {
            let members = self.runs[runs.clone()].iter().cloned().flatten();
            (0..share).filter_map(move |index| members.clone().nth(index * ranks / share))
        });
        let mut chosen = Vec::from_iter(spaced.map(|rank| rank as usize));
        chosen.sort_unstable();
        chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::memory::{SIZES, Step, heap_cost};

    #[test]
    fn ranks_in_blocks_cost_by_their_nodes() {
        for size in SIZES {
            let nodes = Vec::from_iter((0..size as u32).map(|rank| rank / 128));
            let (nodes, cost) = heap_cost(|| Nodes::new(&nodes));
            assert!(nodes.default_aggregators() == size / 128 && cost.peak <= Step::FileNodes.budget(size), "{cost:?}");
        }
    }

    #[test]
    fn nodes_take_turns_while_they_have_ranks() {
        assert_eq!(Nodes::new(&[0; 6]).aggregators(3), [0, 2, 4]);
        let uneven = Nodes::new(&[0, 0, 0, 0, 1, 2, 2]);
        assert_eq!(uneven.aggregators(uneven.default_aggregators()), [0, 4, 5]);
        assert_eq!(uneven.aggregators(5), [0, 2, 4, 5, 6]);
        assert_eq!(uneven.aggregators(7), [0, 1, 2, 3, 4, 5, 6]);
        assert_eq!(Nodes::new(&[0, 1, 0, 1]).aggregators(2), [0, 1]);
    }
}
