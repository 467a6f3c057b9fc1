//! Which ranks of a file aggregate: as many on each node as on any other, and evenly spaced within it.

/// The ranks of each node.
pub(super) struct Nodes(Vec<Vec<usize>>);

impl Nodes {
    /// `nodes` has each rank's node, numbered from 0 in order of appearance.
    pub fn new(nodes: &[u32]) -> Self {
        let mut ranks = vec![Vec::new(); nodes.iter().max().map_or(0, |&last| last as usize + 1)];
        nodes.iter().enumerate().for_each(|(rank, &node)| ranks[node as usize].push(rank));
        Self(ranks)
    }

    pub fn are_several(&self) -> bool {
        self.0.len() > 1
    }

    /// A local file system gains from every core. Nodes share one link to a remote one, whose servers suffer from
    /// many clients.
    pub fn default_aggregators(&self) -> usize {
        if self.are_several() { self.0.len() } else { self.0[0].len() }
    }

    /// So many of the ranks, in ascending order.
    pub fn aggregators(&self, count: usize) -> Vec<usize> {
        let mut shares = vec![0; self.0.len()];
        let turns = (0..count).flat_map(|turn| (0..self.0.len()).filter(move |&node| turn < self.0[node].len()));
        turns.take(count).for_each(|node| shares[node] += 1);
        let spaced = self.0.iter().zip(shares);
        let mut chosen: Vec<_> =
            spaced.flat_map(|(ranks, share)| (0..share).map(move |index| ranks[index * ranks.len() / share])).collect();
        chosen.sort_unstable();
        chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
