//! Collectives on teams that span nodes, in which only one rank of each node, its *leader*, uses the network.
//!
//! Each has phases within the nodes and one among the leaders, which are the flat algorithms on those ranks.

use super::layout::Layout;
use super::{Sizes, WINDOW, allgather, alltoall, bcast, gather};
use crate::coll::schedule::{Builder, Span};

/// A broadcast that is longer than this is cut into pieces among more than three leaders.
pub const UNCUT_BYTES: usize = 128 << 10;

/// One rank's view of the two levels.
pub struct Levels<'a> {
    pub layout: &'a Layout,
    /// By node.
    pub leaders: Vec<usize>,
    /// The caller's node and the root's.
    pub node: usize,
    pub root_node: usize,
    /// The ranks of the caller's node, and the index of its leader among them.
    pub members: Vec<usize>,
    pub head: usize,
    pub leads: bool,
}

impl<'a> Levels<'a> {
    pub fn new(layout: &'a Layout, rank: usize, root: usize) -> Self {
        let (leaders, node) = (layout.leaders(root), layout.node_of(rank));
        let members = layout.members(node);
        let head = members.binary_search(&leaders[node]).expect("a leader is on its node");
        Self { layout, leads: leaders[node] == rank, leaders, node, root_node: layout.node_of(root), members, head }
    }

    /// Hands the leader's `data` to the rest of its node.
    pub fn spread(&self, plan: &mut Builder, data: Span) {
        plan.among(&self.members, |plan| bcast::tree(plan, data, self.head));
    }

    /// `between` is the leaders' barrier.
    pub fn barrier(&self, plan: &mut Builder, between: impl FnOnce(&mut Builder)) {
        self.collect(plan, Span::EMPTY, Span::EMPTY);
        plan.among(&self.leaders, between);
        self.spread(plan, Span::EMPTY);
    }

    pub fn bcast(&self, plan: &mut Builder, data: Span) {
        let between = if data.len > UNCUT_BYTES { bcast::long } else { bcast::tree };
        plan.among(&self.leaders, |plan| between(plan, data, self.root_node));
        plan.await_receives();
        self.spread(plan, data);
    }

    /// Gathers the node's blocks into `ours`, which only the leader has.
    fn collect(&self, plan: &mut Builder, mine: Span, ours: Span) {
        let block = if self.leads { ours.len / self.members.len() } else { mine.len };
        plan.among(&self.members, |plan| gather::gather_tree(plan, mine, ours, self.head, |index| index * block));
        plan.await_receives();
    }

    /// The reverse of [`Levels::collect`].
    fn hand_out(&self, plan: &mut Builder, ours: Span, mine: Span) {
        let block = if self.leads { ours.len / self.members.len() } else { mine.len };
        plan.among(&self.members, |plan| gather::scatter_tree(plan, ours, mine, self.head, |index| index * block));
    }

    /// Room on the leader for `bytes` of each rank of its node.
    pub fn room(&self, plan: &mut Builder, bytes: usize) -> Span {
        if self.leads { plan.scratch(self.members.len() * bytes) } else { Span::EMPTY }
    }

    /// Where the blocks of `all` are kept in node order: there, if that is the order of the ranks.
    fn in_node_order(&self, plan: &mut Builder, all: Span) -> Span {
        if self.layout.stretches().len() == 1 { all } else { plan.scratch(all.len) }
    }

    /// Each stretch of blocks in `by_node`, with its place in `by_rank`.
    fn stretches(&self, by_node: Span, by_rank: Span, block: usize) -> impl Iterator<Item = (Span, Span)> {
        let mut end = 0;
        self.layout.stretches().into_iter().map(move |ranks| {
            end += ranks.len() * block;
            (by_node.part(end - ranks.len() * block..end), by_rank.part(ranks.start * block..ranks.end * block))
        })
    }

    /// Only the root has `all`.
    pub fn gather(&self, plan: &mut Builder, mine: Span, all: Option<Span>) {
        let ours = self.room(plan, all.map_or(mine.len, |all| all.len / plan.place.size));
        self.gather_through(plan, mine, ours, all);
    }

    /// The same, with the leader's room for the blocks of its node.
    pub fn gather_through(&self, plan: &mut Builder, mine: Span, ours: Span, all: Option<Span>) {
        let block = ours.len / self.members.len();
        self.collect(plan, mine, ours);
        let by_node = all.map_or(Span::EMPTY, |all| self.in_node_order(plan, all));
        let offset = |node| self.layout.ranks_before(node) * block;
        plan.among(&self.leaders, |plan| gather::gather_tree(plan, ours, by_node, self.root_node, offset));
        if let Some(all) = all {
            plan.await_receives();
            self.stretches(by_node, all, block).for_each(|(from, to)| plan.copy(from, to));
        }
    }

    /// Only the root has `all`. `mine` may be its own block of that.
    pub fn scatter(&self, plan: &mut Builder, all: Option<Span>, mine: Span) {
        let ours = self.room(plan, all.map_or(mine.len, |all| all.len / plan.place.size));
        self.scatter_through(plan, all, ours, mine);
    }

    /// The same, with the leader's room for the blocks of its node.
    pub fn scatter_through(&self, plan: &mut Builder, all: Option<Span>, ours: Span, mine: Span) {
        let block = ours.len / self.members.len();
        let by_node = all.map_or(Span::EMPTY, |all| self.in_node_order(plan, all));
        if let Some(all) = all {
            self.stretches(by_node, all, block).for_each(|(to, from)| plan.copy(from, to));
        }
        let offset = |node| self.layout.ranks_before(node) * block;
        plan.among(&self.leaders, |plan| gather::scatter_tree(plan, by_node, ours, self.root_node, offset));
        let is_in_place = all.is_some_and(|all| all.region == mine.region);
        let mine = if is_in_place { ours.part(self.head * block..(self.head + 1) * block) } else { mine };
        self.hand_out(plan, ours, mine);
    }

    /// Hands each rank of the node its share of `whole`, which the leader has. `offsets` has the bytes before each share.
    pub fn share_out(&self, plan: &mut Builder, whole: Span, mine: Span, offsets: &[usize]) {
        let shares = Sizes::Uneven(self.members.iter().map(|&rank| offsets[rank + 1] - offsets[rank]).collect());
        let starts = shares.offsets(self.members.len());
        let of_run = |ranks: &std::ops::Range<usize>| whole.part(offsets[ranks.start]..offsets[ranks.end]);
        let ours = match self.layout.runs(self.node..self.node + 1) {
            _ if !self.leads => Span::EMPTY,
            [only] => of_run(only),
            runs => {
                let (ours, mut end) = (plan.scratch(starts[self.members.len()]), 0);
                for run in runs.iter().map(of_run) {
                    end += run.len;
                    plan.copy(run, ours.part(end - run.len..end));
                }
                ours
            }
        };
        plan.among(&self.members, |plan| gather::scatter_tree(plan, ours, mine, self.head, |index| starts[index]));
    }

    pub fn allgather(&self, plan: &mut Builder, mine: Span, all: Span) {
        let block = all.len / plan.place.size;
        if self.leads {
            let by_node = self.in_node_order(plan, all);
            let offset = |node| self.layout.ranks_before(node) * block;
            let blocks = |nodes: std::ops::Range<usize>| by_node.part(offset(nodes.start)..offset(nodes.end));
            self.collect(plan, mine, blocks(self.node..self.node + 1));
            plan.among(&self.leaders, |plan| allgather::disseminate(plan, blocks, |_| 1));
            plan.await_receives();
            self.stretches(by_node, all, block).for_each(|(from, to)| plan.copy(from, to));
        } else {
            self.collect(plan, mine, Span::EMPTY);
            plan.await_all();
        }
        self.spread(plan, all);
    }

    /// Each pair of leaders swaps one message. `send` may be `receive`.
    pub fn alltoall(&self, plan: &mut Builder, send: Span, receive: Span) {
        // This has a row for each rank of the node, with a block for each rank of the team.
        let rows = self.room(plan, receive.len);
        self.collect(plan, send, rows);
        plan.await_all();
        if self.leads {
            self.swap_rows(plan, rows, receive.len / plan.place.size);
        }
        self.hand_out(plan, rows, receive);
    }

    /// Replaces what the node's ranks send by what they receive.
    fn swap_rows(&self, plan: &mut Builder, rows: Span, block: usize) {
        let (row, members) = (plan.place.size * block, self.members.len());
        // A message has the blocks by sender, and then by receiver.
        let (outgoing, incoming) = (plan.scratch(rows.len), plan.scratch(rows.len));
        let offset = |node| self.layout.ranks_before(node) * members * block;
        let message = |all: Span, node| all.part(offset(node)..offset(node + 1));
        for node in 0..self.layout.nodes() {
            let mut to = message(outgoing, node);
            let strides = (row as isize, (to.len / members) as isize);
            for ranks in self.layout.runs(node..node + 1) {
                let from = rows.part(ranks.start * block..ranks.end * block);
                plan.copy_each(from, Span { len: from.len, ..to }, members, strides);
                to = to.shifted(from.len as isize);
            }
        }
        plan.among(&self.leaders, |plan| {
            alltoall::exchange(plan, WINDOW, |to| Some(message(outgoing, to)), |from| Some(message(incoming, from)));
        });
        plan.await_receives();
        let mut from = incoming.part(0..block);
        for senders in self.layout.stretches() {
            for member in 0..members {
                let to = rows.part(0..block).shifted((member * row + senders.start * block) as isize);
                let strides = ((members * block) as isize, block as isize);
                plan.copy_each(from.shifted((member * block) as isize), to, senders.len(), strides);
            }
            from = from.shifted((senders.len() * members * block) as isize);
        }
    }
}
