//! Making groups from groups, and comparing them (MPI 4.1 §7.3). All of it is local, and linear in the sizes.

use std::mem;

use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::error;
use crate::object::Group;
use crate::transport::Peer;

/// How alike two groups or communicators are, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Identical,
    /// Different communicators whose groups are identical.
    Congruent,
    /// The same members in another order.
    Similar,
    Unequal,
}

/// `MPI_Group_compare`
pub fn compare(first: &Group, second: &Group) -> Likeness {
    if first.peers().eq(second.peers()) {
        Likeness::Identical
    } else if first.size() == second.size() && outsider(first, second).is_none() {
        Likeness::Similar
    } else {
        Likeness::Unequal
    }
}

/// The first rank of `part` whose process is not in `whole`.
pub(super) fn outsider(part: &Group, whole: &Group) -> Option<usize> {
    part.peers().position(|peer| whole.rank_of(peer).is_none())
}

fn only_in(first: &Group, second: &Group) -> impl Iterator<Item = Peer> {
    first.peers().filter(|&peer| second.rank_of(peer).is_none())
}

/// `MPI_Group_union`
pub fn union(first: &Group, second: &Group) -> Ref<Group> {
    (if first.size() == 0 { second } else { first }).derive(first.peers().chain(only_in(second, first)))
}

/// `MPI_Group_intersection`
pub fn intersection(first: &Group, second: &Group) -> Ref<Group> {
    first.derive(first.peers().filter(|&peer| second.rank_of(peer).is_some()))
}

/// `MPI_Group_difference`
pub fn difference(first: &Group, second: &Group) -> Ref<Group> {
    first.derive(only_in(first, second))
}

/// Checks one of the user's ranks. `name` says where it came from.
pub fn rank_in(group: &Group, name: impl std::fmt::Display, rank: i64) -> Result<usize> {
    match group.size() {
        size if (0..size as i64).contains(&rank) => Ok(rank as usize),
        0 => Err(error!(Rank, "{name} is {rank}, but the group is empty")),
        size => Err(error!(Rank, "{name} is {rank}, but the group has ranks 0 to {}", size - 1)),
    }
}

/// Distinct ranks of a group, in the user's order.
pub struct Selection<'a> {
    group: &'a Group,
    ranks: Vec<usize>,
    is_chosen: Vec<bool>,
}

impl<'a> Selection<'a> {
    fn new(group: &'a Group) -> Self {
        Self { group, ranks: Vec::new(), is_chosen: vec![false; group.size()] }
    }

    /// Adds a rank, and says whether it is new.
    fn choose(&mut self, rank: usize) -> bool {
        self.ranks.push(rank);
        !mem::replace(&mut self.is_chosen[rank], true)
    }

    pub fn of_ranks(group: &'a Group, ranks: &[i32]) -> Result<Self> {
        let mut selection = Self::new(group);
        for (index, &rank) in ranks.iter().enumerate() {
            if !selection.choose(rank_in(group, format_args!("ranks[{index}]"), rank.into())?) {
                return Err(error!(Rank, "ranks[{index}] is {rank}, which comes earlier in the list too"));
            }
        }
        Ok(selection)
    }

    /// A range is a first rank, a last one and a stride. The last need not exist if the stride passes over it.
    pub fn of_ranges(group: &'a Group, ranges: &[[i32; 3]]) -> Result<Self> {
        let mut selection = Self::new(group);
        for (index, range) in ranges.iter().enumerate() {
            let [first, last, stride] = range.map(i64::from);
            if stride == 0 || (last - first).signum() == -stride.signum() {
                return Err(error!(Arg, "ranges[{index}] is {range:?}, whose stride does not lead to its last rank"));
            }
            for rank in (0..=(last - first) / stride).map(|steps| first + steps * stride) {
                if !selection.choose(rank_in(group, format_args!("a rank of ranges[{index}]"), rank)?) {
                    return Err(error!(Rank, "ranges[{index}] is {range:?}, but an earlier range has rank {rank} too"));
                }
            }
        }
        Ok(selection)
    }

    /// `MPI_Group_incl` and `MPI_Group_range_incl`
    pub fn included(&self) -> Ref<Group> {
        self.group.derive(self.ranks.iter().map(|&rank| self.group.peer(rank)))
    }

    /// `MPI_Group_excl` and `MPI_Group_range_excl`
    pub fn excluded(&self) -> Ref<Group> {
        self.group.derive(self.group.peers().zip(&self.is_chosen).filter(|(_, chosen)| !**chosen).map(|(peer, _)| peer))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::subsequence;

    use super::*;
    use crate::base::error::Class;

    fn group(peers: &[u32]) -> Ref<Group> {
        Group::new(peers.iter().copied().map(Peer))
    }

    fn peers(group: &Group) -> Vec<u32> {
        group.peers().map(|peer| peer.0).collect()
    }

    fn members() -> impl Strategy<Value = Vec<u32>> {
        subsequence((0..6).collect::<Vec<_>>(), 0..=6).prop_shuffle()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn set_operations_follow_the_order_of_their_first_group(first in members(), second in members()) {
            let (both, only_first): (Vec<u32>, Vec<u32>) = first.iter().partition(|peer| second.contains(peer));
            let only_second: Vec<_> = second.iter().copied().filter(|peer| !first.contains(peer)).collect();
            let likeness = match (first == second, only_first.is_empty() && only_second.is_empty()) {
                (true, _) => Likeness::Identical,
                (_, true) => Likeness::Similar,
                _ => Likeness::Unequal,
            };
            let (left, right) = (group(&first), group(&second));
            prop_assert_eq!(compare(&left, &right), likeness);
            prop_assert_eq!(peers(&intersection(&left, &right)), both);
            prop_assert_eq!(peers(&difference(&left, &right)), only_first);
            prop_assert_eq!(peers(&union(&left, &right)), [first, only_second].concat());
        }
    }

    #[test]
    fn ranges_run_both_ways_and_may_overshoot() {
        let all = group(&[10, 11, 12, 13, 14, 15]);
        let selection = Selection::of_ranges(&all, &[[5, 0, -3], [0, 6, 4], [1, 1, -7]]).unwrap();
        assert_eq!(peers(&selection.included()), [15, 12, 10, 14, 11]);
        assert_eq!(peers(&selection.excluded()), [13]);
    }

    #[test]
    fn bad_ranges_are_refused() {
        let all = group(&[0, 1, 2]);
        let class = |ranges: &[[i32; 3]]| Selection::of_ranges(&all, ranges).err().map(|error| error.class());
        assert_eq!(class(&[[0, 2, 0]]), Some(Class::Arg));
        assert_eq!(class(&[[2, 0, 1]]), Some(Class::Arg));
        assert_eq!(class(&[[0, i32::MAX, 1]]), Some(Class::Rank));
        assert_eq!(class(&[[i32::MIN, i32::MAX, i32::MAX]]), Some(Class::Rank));
        assert_eq!(class(&[[0, 2, 2], [2, 1, -1]]), Some(Class::Rank));
    }
}
