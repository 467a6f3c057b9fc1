//! Reductions of long vectors by recursive halving, in which no rank sends more than three times the vector.
//!
//! The ranks form *cubes*, one for each bit of their number, the largest first: 13 ranks are 8 + 4 + 1. These are the
//! complete blocks of the combining tree, whose value is `8 op (4 op 1)`. Each cube halves the vector until each of its
//! ranks holds the cube's value for one piece; the pieces then pass from the smallest cube to the largest.

use std::ops::Range;

use super::WINDOW;
use super::partials::Partials;
use super::reduce::join;
use super::tree::levels;
use crate::coll::schedule::{Builder, Span};

/// The ranks of the cube that holds `rank`.
fn cube_of(rank: usize, size: usize) -> Range<usize> {
    let len = 1 << (rank ^ size).ilog2();
    let start = rank & !(len - 1);
    start..start + len
}

/// The bytes that are in both ranges, if any are.
pub fn common(a: Range<usize>, b: Range<usize>) -> Option<Range<usize>> {
    Some(a.start.max(b.start)..a.end.min(b.end)).filter(|both| !both.is_empty())
}

/// Some `bytes` of the vector, in a span that holds those of `held`.
pub fn within(span: Span, held: &Range<usize>, bytes: Range<usize>) -> Span {
    span.part(bytes.start - held.start..bytes.end - held.start)
}

/// One rank's view of a vector that is being halved.
pub struct Halving {
    elements: usize,
    element_size: usize,
    cube: Range<usize>,
    /// The caller's index in its cube.
    index: usize,
    size: usize,
}

impl Halving {
    pub fn new(plan: &Builder, bytes: usize, element_size: usize) -> Self {
        let (rank, size) = plan.rank_and_size();
        let cube = cube_of(rank, size);
        Self {
            elements: bytes.checked_div(element_size).unwrap_or(0),
            element_size,
            index: rank - cube.start,
            cube,
            size,
        }
    }

    /// The bytes that fall to `index` in a cube of `len` ranks. Each bit of the index, lowest first, picks a half.
    pub fn piece(&self, index: usize, len: usize) -> Range<usize> {
        let mut piece = 0..self.elements;
        for bit in levels(len) {
            let middle = piece.start + piece.len() / 2;
            piece = if index & bit == 0 { piece.start..middle } else { middle..piece.end };
        }
        piece.start * self.element_size..piece.end * self.element_size
    }

    fn own_piece(&self) -> Range<usize> {
        self.piece(self.index, self.cube.len())
    }

    /// The rank of the next smaller cube whose piece contains the caller's.
    fn smaller_partner(&self) -> Option<usize> {
        let cube = (self.cube.end < self.size).then(|| cube_of(self.cube.end, self.size))?;
        Some(cube.start + self.index % cube.len())
    }

    /// The ranks of the next larger cube whose pieces make up the caller's.
    fn larger_partners(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let cube = self.cube.start.checked_sub(1).map_or(0..0, |last| cube_of(last, self.size));
        let indices = (self.index..cube.len()).step_by(self.cube.len());
        indices.map(move |index| (cube.start + index, self.piece(index, cube.len())))
    }

    /// Leaves each rank of the largest cube with its piece of the result, in its place in `work`, which may be `input`.
    pub fn reduce_pieces(&self, plan: &mut Builder, input: Span, work: Span) {
        let mut value = input;
        for width in levels(self.cube.len()) {
            let (keep, give) = (self.piece(self.index, 2 * width), self.piece(self.index ^ width, 2 * width));
            let partner = self.cube.start + (self.index ^ width);
            join(plan, partner, Some(value.part(give)), value.part(keep.clone()), work.part(keep));
            value = work;
        }
        if let Some(partner) = self.smaller_partner() {
            join(plan, partner, None, value.part(self.own_piece()), work.part(self.own_piece()));
        }
        for (partner, piece) in self.larger_partners() {
            plan.await_all_but(WINDOW, 0);
            plan.send(partner, value.part(piece));
        }
        if self.size == 1 {
            plan.copy(input, work);
        }
        plan.await_all();
    }

    /// The same among leaders, who start with the partials of their nodes.
    pub fn reduce_partials(&self, plan: &mut Builder, mut partials: Partials) {
        let nodes = |index: usize, width: usize| {
            let start = self.cube.start + (index & !(width - 1));
            start..start + width
        };
        for width in levels(self.cube.len()) {
            let (held, other) = (self.piece(self.index, width), self.index ^ width);
            let given = partials.part(&held, self.piece(other, 2 * width));
            partials = partials.part(&held, self.piece(self.index, 2 * width));
            given.send(plan, self.cube.start + other);
            partials.receive(plan, self.cube.start + other, nodes(other, width), false);
            partials.combine(plan, nodes(self.index, 2 * width));
        }
        if let Some(partner) = self.smaller_partner() {
            partials.receive(plan, partner, self.cube.end..self.size, false);
            partials.combine(plan, self.cube.start..self.size);
        }
        for (partner, piece) in self.larger_partners() {
            plan.await_all_but(WINDOW, 0);
            partials.part(&self.own_piece(), piece).send(plan, partner);
        }
        if self.cube.start == 0 {
            partials.finish(plan);
        }
        plan.await_all();
    }

    pub fn allreduce(&self, plan: &mut Builder, input: Span, output: Span) {
        self.reduce_pieces(plan, input, output);
        self.spread_pieces(plan, output);
    }

    /// Retraces the halving so far that `target`, a rank of the largest cube, gets every piece.
    pub fn gather_pieces(&self, plan: &mut Builder, work: Span, target: usize) {
        for width in levels(self.cube.len()).rev().filter(|_| self.cube.start == 0) {
            let partner = self.index ^ width;
            if (self.index ^ target) & width != 0 {
                plan.await_receives();
                return plan.send(partner, work.part(self.piece(self.index, 2 * width)));
            }
            plan.receive(partner, work.part(self.piece(partner, 2 * width)));
        }
    }

    /// Retraces the halving, so that every rank gets every piece.
    pub fn spread_pieces(&self, plan: &mut Builder, output: Span) {
        for (partner, piece) in self.larger_partners() {
            plan.await_all_but(0, WINDOW);
            plan.receive(partner, output.part(piece));
        }
        plan.await_receives();
        if let Some(partner) = self.smaller_partner() {
            plan.send(partner, output.part(self.own_piece()));
        }
        for width in levels(self.cube.len()).rev() {
            let partner = self.cube.start + (self.index ^ width);
            plan.await_receives();
            plan.receive(partner, output.part(self.piece(self.index ^ width, 2 * width)));
            plan.send(partner, output.part(self.piece(self.index, 2 * width)));
        }
    }

    /// Reduces, and hands each rank the bytes `share(rank)` of the result. `work` may be `input`. `output` is either
    /// the caller's share of `work` or lies outside it.
    pub fn reduce_scatter(
        &self,
        plan: &mut Builder,
        (input, work, output): (Span, Span, Span),
        share: impl Fn(usize) -> Range<usize>,
    ) {
        self.reduce_pieces(plan, input, work);
        let rank = plan.place.rank;
        let (holders, mine) = (cube_of(0, self.size), share(rank));
        for holder in holders.clone() {
            let Some(bytes) = common(self.piece(holder, holders.len()), mine.clone()) else { continue };
            let place = within(output, &mine, bytes.clone());
            if holder == rank { plan.copy(work.part(bytes), place) } else { plan.receive(holder, place) }
        }
        if holders.contains(&rank) {
            let held = self.own_piece();
            for owner in (0..self.size).filter(|&owner| owner != rank) {
                if let Some(bytes) = common(held.clone(), share(owner)) {
                    plan.send(owner, work.part(bytes));
                }
            }
        }
    }
}
