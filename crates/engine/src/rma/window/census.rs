//! What the members of a window tell each other while they make it, without a record of each in every rank.
//!
//! A member says a few words. All of them matter on its node, but only the first few anywhere else, and most are the
//! same on all members. So a large team finds out which words differ, and gathers those one at a time.

use std::sync::Arc;

use crate::base::error::Result;
use crate::coll::plain;
use crate::object::Team;
use crate::op::Builtin;

/// One word of each member.
pub enum Column {
    /// The first rank of each stretch that has the same, and that word.
    Runs(Box<[(usize, u64)]>),
    Listed(Vec<u64>),
}

pub struct Census<const WORDS: usize> {
    /// The words of this node's members, in the order of their ranks.
    pub near: Vec<[u64; WORDS]>,
    /// The first few words of all members, unless all are near.
    columns: Vec<Column>,
}

impl Column {
    fn new(words: Vec<u64>) -> Self {
        let starts = (0..words.len()).filter(|&rank| rank == 0 || words[rank] != words[rank - 1]);
        if starts.clone().count() > words.len() / 8 {
            return Self::Listed(words);
        }
        Self::Runs(starts.map(|rank| (rank, words[rank])).collect())
    }

    pub fn get(&self, rank: usize) -> u64 {
        match self {
            Self::Runs(runs) => runs[runs.partition_point(|&(start, _)| start <= rank) - 1].1,
            Self::Listed(words) => words[rank],
        }
    }
}

impl<const WORDS: usize> Census<WORDS> {
    /// Collective. `near` are the ranks on this node, and the first `common` words are wanted of the others too.
    pub fn take(team: &Arc<Team>, near: &[usize], mine: [u64; WORDS], common: usize) -> Result<Self> {
        if near.len() == team.size() {
            return Ok(Self { near: plain::allgather(team, mine)?, columns: Vec::new() });
        }
        if team.size() <= skein_settings::get().rma.rma_whole_records {
            let all = plain::allgather(team, mine)?;
            return Self::sift(near, mine, common, |index| Ok(Some(all.iter().map(|words| words[index]).collect())));
        }
        // A word differs if some member has a bit of it set that another has clear.
        let mut bits = [mine, mine.map(|word| !word)];
        plain::allreduce(team, bits.as_flattened_mut(), Builtin::Bor)?;
        let differs = |index: usize| bits[0][index] & bits[1][index] != 0;
        Self::sift(near, mine, common, |index| differs(index).then(|| plain::allgather(team, mine[index])).transpose())
    }

    /// `gather` gives all members' word at an index, or nothing if that is the same as in `mine`.
    pub(super) fn sift(
        near: &[usize],
        mine: [u64; WORDS],
        common: usize,
        mut gather: impl FnMut(usize) -> Result<Option<Vec<u64>>>,
    ) -> Result<Self> {
        let mut census = Self { near: vec![mine; near.len()], columns: Vec::new() };
        // What is kept comes last, so that it is not there while the rest passes through.
        for index in (0..WORDS).rev() {
            let words = gather(index)?;
            if let Some(words) = &words {
                census.near.iter_mut().zip(near).for_each(|(record, &rank)| record[index] = words[rank]);
            }
            if index < common {
                census.columns.push(words.map_or_else(|| Column::Runs([(0, mine[index])].into()), Column::new));
            }
        }
        census.columns.reverse();
        Ok(census)
    }

    /// One of the common words of any member.
    pub fn word(&self, rank: usize, index: usize) -> u64 {
        self.columns.get(index).map_or_else(|| self.near[rank][index], |column| column.get(rank))
    }

    /// Takes out the last of the common words, unless all members are near.
    pub fn pop_column(&mut self) -> Option<Column> {
        self.columns.pop()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn a_column_gives_back_its_words(runs in prop::collection::vec((0..3u64, 1..20usize), 1..10)) {
            let words = Vec::from_iter(runs.into_iter().flat_map(|(word, len)| vec![word; len]));
            let column = Column::new(words.clone());
            prop_assert!((0..words.len()).map(|rank| column.get(rank)).eq(words));
        }
    }
}
