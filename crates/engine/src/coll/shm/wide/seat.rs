//! What one member knows of its place in the tree.

use std::ops::Range;

use super::recipe::{Ranked, Recipe, Scans};

/// A member's parent or child, by its index among [`Seat::neighbors`].
pub type Link = usize;

pub struct Child {
    /// Where its subtree is in tree order.
    pub span: Range<usize>,
    /// How many values it sends up in a reduction.
    pub partials: usize,
}

/// Where some rank is, seen from a member.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Here,
    Below(Link),
    /// Not in the member's subtree, and perhaps not on its node.
    Elsewhere,
}

pub struct Seat {
    pub member: usize,
    /// The size of the team.
    pub size: usize,
    /// Each member's rank in the team.
    pub ranks: Box<[usize]>,
    /// The members in tree order, and each member's index in that.
    pub order: Box<[usize]>,
    spots: Box<[usize]>,
    /// Where this member's subtree is in that order, and its parent's.
    pub span: Range<usize>,
    pub parent_span: Range<usize>,
    /// The members that are its children, and then the one that is its parent.
    pub neighbors: Box<[usize]>,
    pub children: Box<[Child]>,
    pub reduction: Recipe,
    /// Takes its place where the order does not matter: each child then sends up one value.
    pub pool: Recipe,
    /// Present if each node has consecutive ranks.
    pub scans: Option<Scans>,
    /// The most operands that any member has in a reduction.
    pub most_operands: usize,
    /// The most that any member has for each of its children and itself. It is 1 if all subtrees are blocks.
    pub dispersion: usize,
}

impl Seat {
    /// `lower` is as for [`Ranked::scans`], if each node has consecutive ranks.
    pub fn new(ranked: &Ranked, member: usize, lower: Option<Vec<Range<usize>>>) -> Self {
        let Ranked { tree, ranks, size } = *ranked;
        let (parent, children) = (tree.parent(member), &tree.children[member]);
        let child = |&child: &usize| Child { span: tree.spans[child].clone(), partials: ranked.partials(child).len() };
        let heads = tree.children.iter().enumerate().filter(|(_, children)| !children.is_empty());
        let loads = Vec::from_iter(heads.map(|(head, children)| (ranked.operands(head).len(), children.len() + 1)));
        Self {
            member,
            size,
            ranks: ranks.into(),
            order: tree.order[..].into(),
            spots: tree.spans.iter().map(|span| span.start).collect(),
            span: tree.spans[member].clone(),
            parent_span: parent.map_or(0..0, |parent| tree.spans[parent].clone()),
            neighbors: children.iter().copied().chain(parent).collect(),
            children: children.iter().map(child).collect(),
            reduction: ranked.reduction(member),
            pool: Recipe::pool(children.len() + 1),
            scans: lower.map(|lower| ranked.scans(member, lower)),
            most_operands: loads.iter().map(|&(operands, _)| operands).max().unwrap_or(1),
            dispersion: loads.iter().map(|&(operands, sources)| operands.div_ceil(sources)).max().unwrap_or(1),
        }
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.ranks[self.member]
    }

    /// Only the top has none.
    #[inline]
    pub fn parent(&self) -> Option<Link> {
        (self.member != 0).then_some(self.children.len())
    }

    pub fn way_to(&self, rank: usize) -> Way {
        match self.ranks.binary_search(&rank).map(|member| self.spots[member]) {
            Ok(spot) if spot == self.span.start => Way::Here,
            Ok(spot) if self.span.contains(&spot) => {
                Way::Below(self.children.partition_point(|child| child.span.end <= spot))
            }
            _ => Way::Elsewhere,
        }
    }
}
