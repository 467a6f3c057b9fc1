//! The tree over a node's members: first those that share an L3 cache, then a NUMA node, then a socket.
//!
//! Members are numbered in the order of their ranks. The lowest of each group is its head, so member 0 is the *top*.

use std::ops::Range;

use crate::runtime::Locality;

pub struct Tree {
    /// By member, and the nearest first.
    pub children: Vec<Vec<usize>>,
    /// Each member, followed by the subtrees of its children. This is the *tree order*.
    pub order: Vec<usize>,
    /// By member: where its subtree is in that order.
    pub spans: Vec<Range<usize>>,
}

/// What the members of a group have in common, from the top down.
#[derive(Clone, Copy)]
enum Level {
    Node,
    Socket,
    Numa,
    Cache,
}

struct Builder<'a> {
    places: &'a [Locality],
    fan_in: usize,
    children: Vec<Vec<usize>>,
}

impl Builder<'_> {
    /// The most heads that form one group. A few more than the fan-in cost less than another level would.
    fn widest(&self) -> usize {
        self.fan_in + self.fan_in / 2
    }

    /// The groups of `members` with equal keys, by their lowest members.
    fn divide<K: Ord>(&self, members: &[usize], key: impl Fn(Locality) -> K) -> Vec<Vec<usize>> {
        let key = |&member: &usize| key(self.places[member]);
        let mut members = members.to_vec();
        members.sort_by_key(key);
        let mut groups = Vec::from_iter(members.chunk_by(|a, b| key(a) == key(b)).map(<[_]>::to_vec));
        groups.sort();
        groups
    }

    /// Makes a subtree of `members`, whose head is the first of them.
    fn join(&mut self, members: &[usize], level: Level) {
        let caches = || self.divide(members, |place| (place.numa, place.l3));
        let (groups, below) = match level {
            Level::Node => (self.divide(members, |place| place.package), Level::Socket),
            Level::Socket if caches().len() > self.widest() => (self.divide(members, |place| place.numa), Level::Numa),
            Level::Socket | Level::Numa => (caches(), Level::Cache),
            // The top has every operand to read if caches have scattered ranks, so a deputy packs those of its own.
            // They still take no more hand-overs than those of any other cache.
            Level::Cache if members[0] == 0 && members.len() > 2 && members[members.len() - 1] >= members.len() => {
                self.link(members[1..].to_vec());
                return self.children[0].push(members[1]);
            }
            Level::Cache => return self.link(members.to_vec()),
        };
        groups.iter().for_each(|group| self.join(group, below));
        self.link(groups.iter().map(|group| group[0]).collect());
    }

    /// Joins subtrees that are equally near each other, in as many levels as the fan-in demands.
    fn link(&mut self, mut heads: Vec<usize>) {
        while heads.len() > 1 {
            let groups = heads.chunks(if heads.len() <= self.widest() { heads.len() } else { self.fan_in });
            groups.clone().for_each(|group| self.children[group[0]].extend(&group[1..]));
            heads = groups.map(|group| group[0]).collect();
        }
    }
}

impl Tree {
    /// `places` has each member's locality, and `fan_in` is at least 2.
    pub fn new(places: &[Locality], fan_in: usize) -> Self {
        let mut builder = Builder { places, fan_in, children: vec![Vec::new(); places.len()] };
        builder.join(&Vec::from_iter(0..places.len()), Level::Node);
        let mut tree = Self { children: builder.children, order: Vec::new(), spans: vec![0..0; places.len()] };
        tree.visit(0);
        tree
    }

    fn visit(&mut self, member: usize) {
        let start = self.order.len();
        self.order.push(member);
        for child in self.children[member].clone() {
            self.visit(child);
        }
        self.spans[member] = start..self.order.len();
    }

    pub fn parent(&self, member: usize) -> Option<usize> {
        self.children.iter().position(|children| children.contains(&member))
    }

    /// A member and all below it, in tree order.
    pub fn subtree(&self, member: usize) -> &[usize] {
        &self.order[self.spans[member].clone()]
    }
}
