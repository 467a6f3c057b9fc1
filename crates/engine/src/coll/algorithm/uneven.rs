//! The `v` forms of gather, scatter and allgather in two levels.
//!
//! In the rooted two, a leader has no counts for its node, and a receiver's may be generous. So a first schedule,
//! [`lengths`], tells everybody on a block's way how long it really is, and the second goes by that. Short blocks
//! then cross the network in one *bundle* for each node, long ones go straight to their ranks, and empty ones stay home.

use super::two_level::Levels;
use super::{Side, Sizes, WINDOW, allgather, gather};
use crate::coll::schedule::{Builder, Region, Span};

/// Copying a longer block twice costs more than a message of its own.
pub const BUNDLED_BYTES: usize = 4 << 10;

const WORD: usize = size_of::<usize>();

/// Gathers the length of each block to the root, or scatters it from there. The receive buffer is a word for the
/// caller's own, and then the [table](super::layout::Layout::table_len) of the root or of a leader.
pub fn lengths(levels: &Levels, plan: &mut Builder, root: usize, gathers: bool) {
    let rank = plan.place.rank;
    let mine = Span::new(Region::Receive, WORD);
    let table = Span { offset: WORD, len: levels.layout.table_len(rank, root) * WORD, ..mine };
    let (ours, all) = if rank == root { (levels.room(plan, WORD), Some(table)) } else { (table, None) };
    if gathers { levels.gather_through(plan, mine, ours, all) } else { levels.scatter_through(plan, all, ours, mine) }
}

/// How the blocks of one node travel.
struct Parcel {
    /// The ranks whose blocks are messages of their own.
    apart: Vec<usize>,
    /// The others, with their places in the bundle.
    bundled: Vec<(usize, Span)>,
    bundle: Option<Span>,
}

/// One rank's part in a gather or scatter. `lengths` are by rank on the root, by member on a leader, and elsewhere only
/// the caller's.
pub struct Rooted<'a> {
    pub levels: &'a Levels<'a>,
    pub lengths: &'a Sizes,
    pub root: usize,
}

impl Rooted<'_> {
    fn is_apart(&self, node: usize, len: usize) -> bool {
        len > BUNDLED_BYTES || node == self.levels.root_node
    }

    fn parcel(&self, plan: &mut Builder, node: usize) -> Parcel {
        let mut parcel = Parcel { apart: Vec::new(), bundled: Vec::new(), bundle: None };
        for (index, rank) in self.levels.layout.members(node).into_iter().enumerate() {
            match self.lengths.of(if plan.place.rank == self.root { rank } else { index }) {
                len if len == 0 || rank == self.root => {}
                len if self.is_apart(node, len) => parcel.apart.push(rank),
                len => {
                    let place = plan.packed(len);
                    parcel.bundle.get_or_insert(Span { len: 0, ..place }).len += len;
                    parcel.bundled.push((rank, place));
                }
            }
        }
        parcel
    }

    /// The length of the block of a rank other than the root.
    fn own_length(&self) -> usize {
        self.lengths.of(if self.levels.leads { self.levels.head } else { 0 })
    }

    /// The rank that the block of such a rank goes to or comes from, which for a leader may be itself.
    fn next_on_the_way(&self) -> Option<usize> {
        let (node, len) = (self.levels.node, self.own_length());
        (len > 0).then(|| if self.is_apart(node, len) { self.root } else { self.levels.leaders[node] })
    }

    /// The root's part in a gather, but for its own block.
    pub fn collect(&self, plan: &mut Builder, all: Side) {
        let mut arriving = Vec::new();
        for (node, &leader) in self.levels.leaders.iter().enumerate() {
            let Parcel { apart, bundled, bundle } = self.parcel(plan, node);
            let apart = apart.into_iter().map(|rank| (rank, all.block(rank)));
            for (from, data) in apart.chain(bundle.map(|bundle| (leader, bundle))) {
                plan.await_all_but(0, WINDOW);
                plan.receive(from, data);
            }
            arriving.extend(bundled);
        }
        plan.await_receives();
        arriving.into_iter().for_each(|(rank, place)| plan.copy(place, all.block(rank)));
    }

    /// Any other rank's.
    pub fn contribute(&self, plan: &mut Builder) {
        let (me, mine) = (plan.place.rank, Span::new(Region::Send, self.own_length()));
        if let Some(to) = self.next_on_the_way().filter(|&to| to != me) {
            plan.send(to, mine);
        }
        if self.levels.leads {
            let Parcel { bundled, bundle, .. } = self.parcel(plan, self.levels.node);
            for (rank, place) in bundled {
                if rank == me { plan.copy(mine, place) } else { plan.receive(rank, place) }
            }
            plan.await_receives();
            bundle.into_iter().for_each(|bundle| plan.send(self.root, bundle));
        }
    }

    /// The root's part in a scatter, but for its own block.
    pub fn distribute(&self, plan: &mut Builder, all: Side) {
        let nodes = self.levels.leaders.len();
        // Its own node comes last, since the others' blocks have further to go.
        for node in (1..=nodes).map(|distance| (self.levels.root_node + distance) % nodes) {
            let Parcel { apart, bundled, bundle } = self.parcel(plan, node);
            bundled.into_iter().for_each(|(rank, place)| plan.copy(all.block(rank), place));
            let apart = apart.into_iter().map(|rank| (rank, all.block(rank)));
            for (to, data) in bundle.map(|bundle| (self.levels.leaders[node], bundle)).into_iter().chain(apart) {
                plan.await_all_but(WINDOW, 0);
                plan.send(to, data);
            }
        }
    }

    /// Any other rank's.
    pub fn take(&self, plan: &mut Builder, mine: Span) {
        let me = plan.place.rank;
        if self.levels.leads {
            let Parcel { bundled, bundle, .. } = self.parcel(plan, self.levels.node);
            bundle.into_iter().for_each(|bundle| plan.receive(self.root, bundle));
            plan.await_receives();
            for (rank, place) in bundled {
                if rank == me { plan.copy(place, mine) } else { plan.send(rank, place) }
            }
        }
        if let Some(from) = self.next_on_the_way().filter(|&from| from != me) {
            plan.receive(from, mine);
        }
    }
}

/// The blocks travel packed, in node order.
pub fn allgather(levels: &Levels, plan: &mut Builder, mine: Span, all: Side) {
    let layout = levels.layout;
    let in_order = || layout.runs(0..layout.nodes()).iter().cloned().flatten();
    let offsets = Sizes::Uneven(in_order().map(|rank| all.sizes.of(rank)).collect()).offsets(plan.place.size);
    let packed = plan.scratch(offsets[plan.place.size]);
    let offset = |node| offsets[layout.ranks_before(node)];
    let blocks = |nodes: std::ops::Range<usize>| packed.part(offset(nodes.start)..offset(nodes.end));

    // What is sent may be shorter than its block, which the others pass on whole.
    let own = all.block(plan.place.rank);
    plan.copy(mine, own);
    let (ours, first) = (blocks(levels.node..levels.node + 1), layout.ranks_before(levels.node));
    let member_offset = |index| offsets[first + index] - offsets[first];
    plan.among(&levels.members, |plan| gather::gather_tree(plan, own, ours, levels.head, member_offset));
    plan.await_all();
    plan.among(&levels.leaders, |plan| allgather::disseminate(plan, blocks, |_| 1));
    plan.await_receives();
    levels.spread(plan, packed);
    for (rank, ends) in in_order().zip(offsets.windows(2)) {
        plan.copy(packed.part(ends[0]..ends[1]), all.block(rank));
    }
}
