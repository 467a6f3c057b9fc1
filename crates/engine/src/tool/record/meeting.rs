//! Finding out afterwards who waited for whom, with no word between the ranks while they run.
//!
//! A *meeting* is a message or a collective. Those with the same ranks, communicator and tag or kind form a *series*,
//! in which each rank counts by itself, so all give a meeting the same number. A rank notes when it arrives, and which
//! call waits for the end. That call was kept waiting until the last arrival before it returned.
//!
//! A long run has too many meetings, so they are sampled. Each has a *luck* between 0 and 1 that all ranks agree on. A
//! wait is kept if its length over the luck reaches a threshold, and an arrival if the gap since the rank's last one in
//! the series does. Whoever kept another waiting for a time has a gap that long, so both records of a delay survive
//! together: always if it reaches the threshold, and otherwise with a chance in proportion to it. Counting such a one
//! as the threshold gives sums without bias. See Duffield, Lund and Thorup, "Priority sampling", J. ACM 54(6), 2007.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::journal::{Arrival, Item, Journal, Wait};
use crate::object::{Space, Team};
use crate::transport::Peer;

/// The threshold, in nanoseconds, until a list is full.
pub const FIRST_THRESHOLD: u64 = 1000;

/// The most arrivals, and the most waits, that a whole job keeps.
pub const MOST_RECORDS: usize = 1 << 21;

/// Tags that differ by a multiple of this prime share a series, so that a tag for each step of a run takes no more memory.
const TAGS: i32 = 4093;

/// The hash of what the meetings of a series have in common.
#[derive(Clone, Copy)]
pub struct Series(u64);

/// Which of a series' two counts: a process may send to itself.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Side {
    Giving,
    Taking,
}

#[derive(Clone, Copy)]
pub struct Meeting {
    pub id: u64,
    luck: f64,
}

/// By series: the meetings so far, and the time of the last.
#[derive(Default)]
pub struct Counts(FxHashMap<(u64, Side), (u64, u64)>);

impl Series {
    /// `context` is the receiver's. When another communicator gets it, both sides just count on.
    fn of_messages(from: Peer, to: Peer, context: u32, tag: i32) -> Self {
        Self(FxBuildHasher.hash_one((from.0, to.0, context, tag % TAGS)))
    }

    pub fn to(team: &Team, dest: usize, tag: i32) -> Self {
        let route = team.route(Space::User, dest);
        Self::of_messages(Peer::me(), route.peer, route.context, tag)
    }

    pub fn from(team: &Team, source: usize, tag: i32) -> Self {
        Self::of_messages(team.remote_group().peer(source), Peer::me(), team.context(Space::User), tag)
    }

    /// The team is known by the context of its rank 0, and by a few members, since a context is used again.
    pub fn among(team: &Team, kind: impl Hash) -> Option<Self> {
        let members = [0, team.remote_size() / 2, team.remote_size() - 1].map(|rank| team.remote_group().peer(rank).0);
        let name = (team.route(Space::User, 0).context, team.size(), members, kind);
        (!team.is_inter()).then(|| Self(FxBuildHasher.hash_one(name)))
    }
}

impl Meeting {
    fn new(Series(series): Series, number: u64) -> Self {
        // Multiples of the golden ratio spread evenly, however few there are.
        let fraction = (number + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self { id: FxBuildHasher.hash_one((series, number)), luck: fraction as f64 / u64::MAX as f64 }
    }

    pub fn arrival(self, rank: u32, time: u64, gap: u64) -> Arrival {
        Arrival { meeting: self.id, time, priority: (gap as f64 / self.luck) as f32, rank }
    }

    pub fn wait(self, rank: u32, site: u32, start: u64, end: u64) -> Wait {
        Wait { meeting: self.id, start, end, luck: self.luck, site, rank }
    }
}

impl Counts {
    /// The next meeting of a series, and the time since the one before.
    pub fn take(&mut self, series: Series, side: Side, time: u64) -> (Meeting, u64) {
        let (count, last) = self.0.entry((series.0, side)).or_default();
        let taken = (Meeting::new(series, *count), time.saturating_sub(*last));
        (*count, *last) = (*count + 1, time);
        taken
    }

    /// Takes back the latest meeting, for a transfer that was cancelled.
    pub fn give_back(&mut self, series: Option<Series>, side: Side) {
        if let Some((count, _)) = series.and_then(|series| self.0.get_mut(&(series.0, side))) {
            *count = count.saturating_sub(1);
        }
    }

    pub fn peek(&self, series: Series, side: Side) -> Meeting {
        Meeting::new(series, self.0.get(&(series.0, side)).map_or(0, |entry| entry.0))
    }
}

pub trait Sampled: Item {
    fn reaches(&self, threshold: u64) -> bool;
}

impl Sampled for Arrival {
    fn reaches(&self, threshold: u64) -> bool {
        self.priority >= threshold as f32
    }
}

impl Sampled for Wait {
    fn reaches(&self, threshold: u64) -> bool {
        self.end.saturating_sub(self.start) as f64 >= self.luck * threshold as f64
    }
}

/// Keeps a record if it reaches the journal's threshold, which doubles whenever a list is full.
pub fn sample<T: Sampled>(journal: &mut Journal, record: T) {
    while record.reaches(journal.header().threshold) && journal.push(record).is_none() {
        let Some(threshold) = journal.header().threshold.checked_mul(2) else { return };
        journal.header_mut().threshold = threshold;
        journal.retain(|arrival: &Arrival| arrival.reaches(threshold));
        journal.retain(|wait: &Wait| wait.reaches(threshold));
    }
}

/// The time that one call spent waiting for a late rank, and for those that were left out in its stead.
pub struct Delay {
    pub site: u32,
    pub late_rank: u32,
    pub nanos: u64,
}

/// `threshold` is the highest of any rank, and all times are on one clock.
pub fn delays<'a>(arrivals: &'a mut [Arrival], waits: &'a [Wait], threshold: u64) -> impl Iterator<Item = Delay> {
    arrivals.sort_unstable_by_key(|arrival| (arrival.meeting, arrival.time));
    let arrivals = &*arrivals;
    let lateness = move |wait: &Wait| {
        let after = arrivals.partition_point(|arrival| (arrival.meeting, arrival.time) <= (wait.meeting, wait.end));
        let last = arrivals[..after].last().filter(|last| last.meeting == wait.meeting && last.rank != wait.rank)?;
        let nanos = last.time.checked_sub(wait.start)?;
        (nanos as f64 >= wait.luck * threshold as f64).then_some((nanos, last.rank))
    };
    waits.chunk_by(|wait, next| (wait.rank, wait.start) == (next.rank, next.start)).filter_map(move |call| {
        let (nanos, late_rank) = call.iter().filter_map(lateness).max()?;
        Some(Delay { site: call[0].site, late_rank, nanos: nanos.max(threshold) })
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::journal::Capacities;
    use super::*;

    /// Rank 1 is late by each of `lates` in turn, for a transfer of 700 ns. Gives the delay that is found.
    fn found(lates: &[u64], capacity: usize) -> u64 {
        let capacities = Capacities::default().with::<Arrival>(capacity).with::<Wait>(capacity);
        let mut ranks = [0, 1].map(|_| (Journal::new(&capacities).unwrap(), Counts::default()));
        ranks.iter_mut().for_each(|(journal, _)| journal.header_mut().threshold = FIRST_THRESHOLD);
        let mut now = 0;
        for &late in lates {
            let end = now + late + 700;
            for ((journal, counts), rank) in ranks.iter_mut().zip(0..) {
                let start = now + late * u64::from(rank);
                let (meeting, gap) = counts.take(Series(7), Side::Giving, start);
                sample(journal, meeting.arrival(rank, start, gap));
                sample(journal, meeting.wait(rank, rank, start, end));
            }
            now = end + 3000;
        }
        let [first, second] = ranks.each_ref().map(|(journal, _)| journal);
        let (mut arrivals, waits) = ([first.list(), second.list()].concat(), [first.list(), second.list()].concat());
        let delays =
            Vec::from_iter(delays(&mut arrivals, &waits, first.header().threshold.max(second.header().threshold)));
        assert!(delays.iter().all(|delay| (delay.site, delay.late_rank) == (0, 1)));
        delays.iter().map(|delay| delay.nanos).sum()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(8))]

        #[test]
        fn delays_are_exact_while_all_fit(lates in prop::collection::vec(FIRST_THRESHOLD..1 << 30, 0..200)) {
            prop_assert_eq!(found(&lates, 200), lates.iter().sum::<u64>());
        }

        #[test]
        fn a_sample_gives_the_sum_and_keeps_a_rare_long_delay(
            mut lates in prop::collection::vec(0..20_000_u64, 20_000),
            place in 0..20_000_usize,
        ) {
            let (sum, rare) = (lates.iter().sum::<u64>() as f64, 1 << 32);
            lates[place] += rare;
            prop_assert!((0.9..1.1).contains(&((found(&lates, 2000) - rare) as f64 / sum)));
        }
    }
}
