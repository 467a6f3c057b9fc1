//! Which ranks of a team share a node.

use std::ops::Range;

use super::tree;
use crate::coll::select::{Algorithm, Collective, Selection};

/// So many cores can copy as fast as four network cards of 200 Gbit/s send.
const MOST_STRIPES: usize = 8;

/// With fewer ranks for each block of the combining tree, the model has no use for leaders once data is long.
const COMPACT_RANKS: usize = 8;

/// A leader of a Gatherv or Scatterv sends two messages, the lengths and the blocks, which saves little on fewer ranks.
const BUNDLED_RANKS: usize = 4;

/// Nodes are numbered by their lowest ranks. Its memory grows with the runs of consecutive ranks on one node, so with
/// the nodes where ranks are dealt in blocks.
#[derive(Debug, PartialEq, Eq)]
pub struct Layout {
    size: usize,
    /// By node, and then by rank. This is the *node order* of the ranks.
    runs: Vec<Range<usize>>,
    /// For each node and for the end: how many runs, and how many ranks, come before.
    starts: Vec<(usize, usize)>,
    fewest_ranks: usize,
    most_ranks: usize,
    most_blocks: usize,
}

impl Layout {
    /// `nodes` has each rank's node, numbered in order of appearance.
    pub fn new(nodes: &[u32]) -> Self {
        let mut by_node: Vec<Vec<Range<usize>>> = Vec::new();
        let mut rank = 0;
        for run in nodes.chunk_by(u32::eq) {
            by_node.resize(by_node.len().max(run[0] as usize + 1), Vec::new());
            by_node[run[0] as usize].push(rank..rank + run.len());
            rank += run.len();
        }
        Self::of_runs(nodes.len(), by_node.into_iter())
    }

    fn of_runs(size: usize, by_node: impl Iterator<Item = Vec<Range<usize>>>) -> Self {
        let (runs, starts) = (Vec::new(), vec![(0, 0)]);
        let mut layout = Self { size, runs, starts, fewest_ranks: size, most_ranks: 0, most_blocks: 0 };
        for (node, runs) in by_node.enumerate() {
            let ranks = runs.iter().map(Range::len).sum();
            layout.runs.extend(runs);
            layout.starts.push((layout.runs.len(), layout.ranks_before(node) + ranks));
            layout.fewest_ranks = layout.fewest_ranks.min(ranks);
            layout.most_ranks = layout.most_ranks.max(ranks);
            layout.most_blocks = layout.most_blocks.max(layout.blocks(node..node + 1).len());
        }
        layout
    }

    /// The same nodes with only their leaders, for a barrier whose other ranks meet without messages.
    pub fn of_leaders(&self) -> Self {
        Self::of_runs(self.size, self.leaders(0).into_iter().map(|rank| std::iter::once(rank..rank + 1).collect()))
    }

    pub fn nodes(&self) -> usize {
        self.starts.len() - 1
    }

    /// Whether some node has more than one rank.
    pub fn has_company(&self) -> bool {
        self.most_ranks > 1
    }

    pub fn runs(&self, nodes: Range<usize>) -> &[Range<usize>] {
        &self.runs[self.starts[nodes.start].0..self.starts[nodes.end].0]
    }

    /// How many ranks the lower nodes have.
    pub fn ranks_before(&self, node: usize) -> usize {
        self.starts[node].1
    }

    pub fn ranks_on(&self, node: usize) -> usize {
        self.ranks_before(node + 1) - self.ranks_before(node)
    }

    /// One of [`Layout::members`].
    pub fn member(&self, node: usize, index: usize) -> usize {
        self.runs(node..node + 1).iter().cloned().flatten().nth(index).expect("the node has so many ranks")
    }

    /// How many stripes a long vector has: a power of two, and no more than any node has ranks.
    pub fn stripes(&self) -> usize {
        1 << self.fewest_ranks.min(MOST_STRIPES).ilog2()
    }

    /// How many blocks' lengths a rank must know in a gather or scatter with counts: the root all, and a leader those
    /// of its node.
    pub fn table_len(&self, rank: usize, root: usize) -> usize {
        match self.node_of(rank) {
            _ if rank == root => self.size,
            node if rank == self.member(node, 0) && node != self.node_of(root) => self.ranks_on(node),
            _ => 0,
        }
    }

    pub fn node_of(&self, rank: usize) -> usize {
        let run = self.runs.iter().position(|run| run.contains(&rank)).expect("every rank has a node");
        self.starts.partition_point(|&(runs, _)| runs <= run) - 1
    }

    pub fn members(&self, node: usize) -> Vec<usize> {
        self.runs(node..node + 1).iter().cloned().flatten().collect()
    }

    /// The rank that acts for each node: `root` for its own, and the lowest for any other.
    pub fn leaders(&self, root: usize) -> Vec<usize> {
        let mut leaders: Vec<_> = (0..self.nodes()).map(|node| self.runs[self.starts[node].0].start).collect();
        leaders[self.node_of(root)] = root;
        leaders
    }

    /// The longest runs that are consecutive in node order too, in that order.
    pub fn stretches(&self) -> Vec<Range<usize>> {
        coalesce(self.runs.clone())
    }

    /// The largest blocks of the combining tree that lie wholly on these nodes, by rank.
    pub fn blocks(&self, nodes: Range<usize>) -> Vec<Range<usize>> {
        let mut runs = self.runs(nodes).to_vec();
        runs.sort_by_key(|run| run.start);
        coalesce(runs).into_iter().flat_map(|run| tree::blocks_within(run, self.size)).collect()
    }

    /// The one of [`Layout::blocks`] of its node that has `rank`.
    pub fn block_of(&self, rank: usize) -> Range<usize> {
        let node = self.node_of(rank);
        self.blocks(node..node + 1).into_iter().find(|block| block.contains(&rank)).expect("they cover the node")
    }

    /// The algorithm for a call of `bytes`.
    pub fn choose(&self, selection: &Selection, collective: Collective, bytes: usize) -> Algorithm {
        selection.across_nodes(
            collective,
            (self.size, self.is_compact()),
            (bytes, self.leader_bytes(collective, bytes)),
        )
    }

    /// Whether the nodes have many ranks in few blocks, as when they are dealt in order. A leader of a stripe holds it
    /// for each block, which must not come to many vectors.
    fn is_compact(&self) -> bool {
        self.most_ranks >= COMPACT_RANKS * self.most_blocks && self.most_blocks <= 2 * self.stripes()
    }

    /// The most that one leader has for another in a two-level call of `bytes`, or `usize::MAX` if leaders would save
    /// too few messages.
    pub fn leader_bytes(&self, collective: Collective, bytes: usize) -> usize {
        use Collective::*;
        match collective {
            Barrier | Bcast => bytes,
            Reduce | Allreduce | ReduceScatter | Scan | Exscan => bytes.saturating_mul(self.most_blocks),
            _ if !self.has_company() => usize::MAX,
            Gatherv | Scatterv if self.most_ranks < BUNDLED_RANKS => usize::MAX,
            Alltoall => bytes.saturating_mul(self.most_ranks.pow(2)),
            _ => bytes.saturating_mul(self.most_ranks),
        }
    }
}

fn coalesce(mut runs: Vec<Range<usize>>) -> Vec<Range<usize>> {
    runs.dedup_by(|next, run| {
        let touches = run.end == next.start;
        if touches {
            run.end = next.end;
        }
        touches
    });
    runs
}
