//! Groups (MPI 4.1 §7.2.1): ordered sets of processes. A group never changes.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, OnceLock};

use super::session::Session;
use crate::base::handle::{Kind, Object, Ref, Table};
use crate::transport::Peer;
use crate::transport::hold::Hold;

/// A list of numbers that takes no memory if they are evenly spaced, as most lists of peers and contexts are.
#[derive(Clone, Debug)]
pub enum Series {
    /// `first + index * step`, wrapping, so that a step may be negative.
    Even { first: u32, step: u32 },
    /// Atomic only so that [`Series::blank`] can be filled in later.
    Listed(Arc<[AtomicU32]>),
}

impl Series {
    pub fn new(values: Vec<u32>) -> Self {
        let first = values.first().copied().unwrap_or(0);
        let even = Self::Even { first, step: values.get(1).map_or(0, |second| second.wrapping_sub(first)) };
        let is_even = values.iter().enumerate().all(|(index, &value)| even.get(index) == value);
        if is_even { even } else { Self::Listed(values.into_iter().map(AtomicU32::new).collect()) }
    }

    /// `len` times `value`, until [`Series::fill`] is called on it or on a clone.
    pub fn blank(len: usize, value: u32) -> Self {
        Self::Listed((0..len).map(|_| AtomicU32::new(value)).collect())
    }

    pub fn fill(&self, values: &[u32]) {
        let Self::Listed(places) = self else { unreachable!("only a blank series is filled") };
        places.iter().zip(values).for_each(|(place, &value)| place.store(value, Relaxed));
    }

    /// `value`, any number of times.
    pub fn all(value: u32) -> Self {
        Self::Even { first: value, step: 0 }
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> u32 {
        match self {
            Self::Even { first, step } => first.wrapping_add(step.wrapping_mul(index as u32)),
            Self::Listed(values) => values[index].load(Relaxed),
        }
    }
}

pub struct Group {
    size: usize,
    peers: Series,
    /// For listed peers: the ranks in the order of their peers, made when first needed.
    ranks: OnceLock<Box<[u32]>>,
    /// The session that the group descends from, unless it belongs to the world model.
    pub session: Option<Ref<Session>>,
    /// Whether it descends from the group of `MPI_COMM_WORLD`. A team's does so on all members or on none, so they
    /// can rely on what `MPI_Init` has found.
    pub is_of_world: bool,
    _hold: Hold,
}

impl Group {
    /// The group of `peers`, which are distinct, in that order. With none, it is `MPI_GROUP_EMPTY`.
    pub fn new(peers: impl IntoIterator<Item = Peer>) -> Ref<Self> {
        Self::in_session(None, peers)
    }

    /// Like [`Group::new`], for a group that descends from this one.
    pub fn derive(&self, peers: impl IntoIterator<Item = Peer>) -> Ref<Self> {
        self.derive_as(self.is_of_world, peers)
    }

    /// Like [`Group::derive`], for a team whose members may have their groups from different places.
    pub fn derive_as(&self, is_of_world: bool, peers: impl IntoIterator<Item = Peer>) -> Ref<Self> {
        Self::descended(self.session.clone(), is_of_world, peers)
    }

    pub fn in_session(session: Option<Ref<Session>>, peers: impl IntoIterator<Item = Peer>) -> Ref<Self> {
        Self::descended(session, false, peers)
    }

    fn descended(session: Option<Ref<Session>>, is_of_world: bool, peers: impl IntoIterator<Item = Peer>) -> Ref<Self> {
        let peers: Vec<u32> = peers.into_iter().map(|peer| peer.0).collect();
        if peers.is_empty() {
            return Self::empty().clone();
        }
        let _hold = Hold::new(peers.iter().copied().map(Peer));
        Ref::new(Self { session, is_of_world, _hold, ..Self::of(peers.len(), Series::new(peers)) })
    }

    /// The ranks of this process's job, of which there are `size`.
    pub fn job(size: usize) -> Ref<Self> {
        Ref::new(Self { is_of_world: true, ..Self::of(size, Series::Even { first: 0, step: 1 }) })
    }

    /// `MPI_GROUP_EMPTY`
    pub fn empty() -> &'static Ref<Self> {
        static EMPTY: LazyLock<Ref<Group>> = LazyLock::new(|| Ref::predefined(Group::of(0, Series::all(0))));
        &EMPTY
    }

    fn of(size: usize, peers: Series) -> Self {
        Self { size, peers, ranks: OnceLock::new(), session: None, is_of_world: false, _hold: Hold::default() }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The process with this rank, which is below the size.
    #[inline]
    pub fn peer(&self, rank: usize) -> Peer {
        debug_assert!(rank < self.size);
        Peer(self.peers.get(rank))
    }

    /// The members, by rank.
    pub fn peers(&self) -> impl ExactSizeIterator<Item = Peer> + Clone {
        (0..self.size).map(|rank| self.peer(rank))
    }

    /// The rank of `peer`, if it is a member. The cost grows with the logarithm of the size at most.
    pub fn rank_of(&self, peer: Peer) -> Option<usize> {
        let rank = match self.peers {
            Series::Even { first, step } => {
                (peer.0.wrapping_sub(first) as i32).checked_div(step as i32).unwrap_or(0) as u32
            }
            Series::Listed(_) => {
                let peer_of = |&rank: &u32| self.peer(rank as usize);
                let ranks = self.ranks.get_or_init(|| {
                    let mut ranks = Box::from_iter(0..self.size as u32);
                    ranks.sort_unstable_by_key(peer_of);
                    ranks
                });
                ranks[ranks.binary_search_by_key(&peer, peer_of).ok()?]
            }
        } as usize;
        (rank < self.size && self.peer(rank) == peer).then_some(rank)
    }

    /// This process's rank, if it is a member.
    pub fn rank(&self) -> Option<usize> {
        self.rank_of(Peer::me())
    }
}

impl Object for Group {
    const KIND: Kind = Kind::Group;

    fn table() -> &'static Table<Self> {
        static TABLE: Table<Group> = Table::new();
        &TABLE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_and_peers_are_inverse_in_every_representation() {
        for peers in [vec![], vec![5], vec![0, 1, 2], vec![3, 6, 9], vec![9, 7, 5], vec![4, 0, 8, 1]] {
            let group = Group::new(peers.iter().map(|&peer| Peer(peer)));
            assert!(group.peers().eq(peers.iter().map(|&peer| Peer(peer))));
            for peer in 0..15 {
                assert_eq!(group.rank_of(Peer(peer)), peers.iter().position(|&member| member == peer));
            }
        }
    }
}
