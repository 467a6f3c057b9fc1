//! Long broadcasts and reductions on teams that span nodes.
//!
//! The vector is cut into a few *stripes*, and each node has a leader for each. The leaders of one stripe run a flat
//! algorithm for long data. So each byte enters a node once, or twice in an allreduce, in a number of messages that does
//! not grow with its ranks, and yet several cores and network cards share the work.
//!
//! Stripes are the pieces of [`Halving`], so who talks to whom does not depend on the length, but in a reduce-scatter.

use std::ops::Range;

use super::halving::{Halving, common, within};
use super::partials::Partials;
use super::two_level::Levels;
use super::{allgather, bcast};
use crate::coll::schedule::{Builder, Span};

/// One rank's view of a striped vector.
pub struct Stripes<'a> {
    levels: &'a Levels<'a>,
    vector: Halving,
    element_size: usize,
    count: usize,
    rank: usize,
    /// The stripe that the caller leads.
    own: Option<usize>,
}

impl<'a> Stripes<'a> {
    pub fn new(plan: &Builder, levels: &'a Levels, bytes: usize, element_size: usize) -> Self {
        let (vector, count) = (Halving::new(plan, bytes, element_size), levels.layout.stripes());
        let mut stripes = Self { levels, vector, element_size, count, rank: plan.place.rank, own: None };
        stripes.own = (0..count).find(|&stripe| stripes.local_leader(stripe) == stripes.rank);
        stripes
    }

    fn bytes(&self, stripe: usize) -> Range<usize> {
        self.vector.piece(stripe, self.count)
    }

    /// The members of `node` that a stripe is dealt to, its leader first. They lie as the stripe does in the vector,
    /// so the leaders are spread over the node's caches and network cards.
    fn group(&self, node: usize, stripe: usize) -> Range<usize> {
        let position = stripe.reverse_bits().unbounded_shr(usize::BITS - self.count.ilog2());
        let ranks = self.levels.layout.ranks_on(node);
        position * ranks / self.count..(position + 1) * ranks / self.count
    }

    fn leader(&self, node: usize, stripe: usize) -> usize {
        self.levels.layout.member(node, self.group(node, stripe).start)
    }

    fn local_leader(&self, stripe: usize) -> usize {
        self.levels.members[self.group(self.levels.node, stripe).start]
    }

    /// Adds a phase for the leaders of a stripe, in which they are known by their nodes.
    fn among_leaders(&self, plan: &mut Builder, stripe: usize, phase: impl FnOnce(&mut Builder)) {
        let leaders: Vec<_> = (0..self.levels.layout.nodes()).map(|node| self.leader(node, stripe)).collect();
        plan.among(&leaders, phase);
    }

    /// Gives all of `data` to every rank of the node, whose leaders have their stripes. `complete` is a rank that has
    /// it all already.
    fn spread(&self, plan: &mut Builder, data: Span, complete: Option<usize>) {
        let members = &self.levels.members;
        let (mut starts, mut held) = (vec![data.len; members.len() + 1], vec![1; members.len()]);
        let groups = || (0..self.count).map(|stripe| (self.group(self.levels.node, stripe), self.bytes(stripe)));
        for (group, bytes) in groups() {
            let elements = bytes.len().checked_div(self.element_size).unwrap_or(0);
            for index in 0..group.len() {
                starts[group.start + index] = bytes.start + elements * index / group.len() * self.element_size;
            }
            held[group.start] = group.len();
        }
        if let Some(index) = complete.and_then(|rank| members.binary_search(&rank).ok()) {
            held[index] = members.len();
        }
        let pieces = |members: Range<usize>| data.part(starts[members.start]..starts[members.end]);
        plan.await_all();
        plan.among(members, |plan| {
            let me = plan.place.rank;
            let (group, _) = groups().find(|(group, _)| group.contains(&me)).expect("the groups cover the node");
            for member in (group.start + 1..group.end).filter(|&member| held[member] == 1) {
                if me == group.start {
                    plan.send(member, pieces(member..member + 1));
                } else if me == member {
                    plan.receive(group.start, pieces(me..me + 1));
                }
            }
            allgather::disseminate(plan, pieces, |member| held[member]);
        });
    }

    /// The buffer must be contiguous.
    pub fn bcast(&self, plan: &mut Builder, data: Span, root: usize) {
        if self.rank == root {
            for stripe in (0..self.count).filter(|&stripe| Some(stripe) != self.own) {
                plan.send(self.local_leader(stripe), data.part(self.bytes(stripe)));
            }
        }
        if let Some(stripe) = self.own {
            let (data, root_node) = (data.part(self.bytes(stripe)), self.levels.root_node);
            if self.levels.node == root_node && self.rank != root {
                plan.receive(root, data);
                plan.await_receives();
            }
            self.among_leaders(plan, stripe, |plan| bcast::long(plan, data, root_node));
        }
        self.spread(plan, data, Some(root));
    }

    /// Reduces each block of the combining tree that lies on the node, in `work`, and gives a leader the values of
    /// its stripe.
    fn reduce_node(&self, plan: &mut Builder, input: Span, work: Span) -> Vec<(Range<usize>, Span)> {
        let node = self.levels.node;
        let blocks = self.levels.layout.blocks(node..node + 1);
        let own = blocks.iter().find(|block| block.contains(&self.rank)).expect("the blocks cover the node");
        let value = if own.len() == 1 { input } else { work };
        plan.among(&Vec::from_iter(own.clone()), |plan| {
            Halving::new(plan, input.len, self.element_size).reduce_pieces(plan, input, value);
        });
        let mut held = Vec::new();
        for block in blocks {
            let holders = 1 << block.len().ilog2();
            let parts = self.count.max(holders);
            let partial = self.own.map(|stripe| {
                let has_it = parts == self.count && block.start + stripe % holders == self.rank;
                if has_it { value.part(self.bytes(stripe)) } else { plan.scratch(self.bytes(stripe).len()) }
            });
            for part in 0..parts {
                let (holder, stripe) = (block.start + part % holders, part % self.count);
                let bytes = || self.vector.piece(part, parts);
                match partial.filter(|_| self.own == Some(stripe)) {
                    Some(partial) => match within(partial, &self.bytes(stripe), bytes()) {
                        place if holder == self.rank => plan.copy(value.part(bytes()), place),
                        place => plan.receive(holder, place),
                    },
                    None if holder == self.rank => plan.send(self.local_leader(stripe), value.part(bytes())),
                    None => {}
                }
            }
            held.extend(partial.map(|partial| (block, partial)));
        }
        plan.await_all();
        held
    }

    /// Leaves a leader with its piece of the result in `work`, as [`Halving::reduce_pieces`] does. `then` goes on among
    /// the leaders of a stripe, with that part of `work`, which is also returned.
    fn reduce_stripes(
        &self,
        plan: &mut Builder,
        (input, work): (Span, Span),
        then: impl FnOnce(&mut Builder, &Halving, Span),
    ) -> Option<Span> {
        let held = self.reduce_node(plan, input, work);
        let stripe = self.own?;
        let result = work.part(self.bytes(stripe));
        let partials = Partials::of_long(self.levels, held, result, plan.place.size);
        self.among_leaders(plan, stripe, |plan| {
            let halving = Halving::new(plan, result.len, self.element_size);
            halving.reduce_partials(plan, partials);
            then(plan, &halving, result);
        });
        plan.await_all();
        Some(result)
    }

    pub fn allreduce(&self, plan: &mut Builder, input: Span, output: Span) {
        let retrace = |plan: &mut Builder, halving: &Halving, result| halving.spread_pieces(plan, result);
        self.reduce_stripes(plan, (input, output), retrace);
        self.spread(plan, output, None);
    }

    /// Only the root has `output`.
    pub fn reduce(&self, plan: &mut Builder, input: Span, output: Option<Span>, root: usize) {
        let work = output.unwrap_or_else(|| plan.scratch(input.len));
        let target = Some(self.levels.root_node).filter(|node| self.holders().contains(node)).unwrap_or(0);
        let gather = |plan: &mut Builder, halving: &Halving, result| halving.gather_pieces(plan, result, target);
        let led = self.reduce_stripes(plan, (input, work), gather);
        if let Some(result) = led.filter(|_| self.levels.node == target && self.rank != root) {
            plan.send(root, result);
        }
        if let Some(output) = output {
            for stripe in (0..self.count).filter(|&stripe| self.leader(target, stripe) != root) {
                plan.receive(self.leader(target, stripe), output.part(self.bytes(stripe)));
            }
        }
    }

    /// The nodes whose leaders are left with pieces of the result.
    fn holders(&self) -> Range<usize> {
        0..1 << self.levels.layout.nodes().ilog2()
    }

    /// `offsets` has the bytes before each rank's share. `output` must not overlap `input`.
    pub fn reduce_scatter(&self, plan: &mut Builder, input: Span, output: Span, offsets: &[usize]) {
        let (work, share) = (plan.scratch(input.len), |ranks: &Range<usize>| offsets[ranks.start]..offsets[ranks.end]);
        let (layout, node) = (self.levels.layout, self.levels.node);
        // Each run of the node's ranks, and what the caller's stripe has of their shares: which bytes, and where.
        let mut arrived = Vec::new();
        let deal = |plan: &mut Builder, halving: &Halving, _| {
            let stripe = self.bytes(self.own.expect("only a leader gets here"));
            let piece = |holder| {
                let Range { start, end } = halving.piece(holder, self.holders().len());
                stripe.start + start..stripe.start + end
            };
            for run in layout.runs(node..node + 1) {
                let Some(wanted) = common(share(run), stripe.clone()) else { continue };
                let room = plan.scratch(wanted.len());
                for holder in self.holders() {
                    let Some(bytes) = common(piece(holder), wanted.clone()) else { continue };
                    let place = within(room, &wanted, bytes.clone());
                    if holder == node { plan.copy(work.part(bytes), place) } else { plan.receive(holder, place) }
                }
                arrived.push((run.clone(), wanted, room));
            }
            if self.holders().contains(&node) {
                let held = piece(node);
                for owner in (0..layout.nodes()).filter(|&owner| owner != node) {
                    for bytes in layout.runs(owner..owner + 1).iter().filter_map(|run| common(share(run), held.clone()))
                    {
                        plan.send(owner, work.part(bytes));
                    }
                }
            }
        };
        self.reduce_stripes(plan, (input, work), deal);

        let mine = share(&(self.rank..self.rank + 1));
        for stripe in (0..self.count).filter(|&stripe| Some(stripe) != self.own) {
            if let Some(bytes) = common(self.bytes(stripe), mine.clone()) {
                plan.receive(self.local_leader(stripe), within(output, &mine, bytes));
            }
        }
        for (run, wanted, room) in arrived {
            for owner in run {
                let Some(bytes) = common(share(&(owner..owner + 1)), wanted.clone()) else { continue };
                let data = within(room, &wanted, bytes.clone());
                if owner == self.rank { plan.copy(data, within(output, &mine, bytes)) } else { plan.send(owner, data) }
            }
        }
    }
}
