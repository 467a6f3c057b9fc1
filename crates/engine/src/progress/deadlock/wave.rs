//! One rank's part in the waves that find a deadlock. This file only decides; it neither sends nor looks.
//!
//! Ranks form a binary tree. A question runs down it, and the sum of the answers runs up. A rank passes either on only
//! while it is dormant, so a wave simply stalls at a rank that works, and no link ever carries more than one question.
//!
//! Each rank answers whether it has *stirred* since its last answer. If none has, then all were dormant at once between
//! the two waves. Whatever lay in shared memory at that moment has been seen since, and what was in the network shows
//! in the counts. So no rank will ever stir again unless something outside MPI makes it.

use bytemuck::{Pod, Zeroable};

/// What some ranks answer together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Answer {
    /// How many have stirred since their last answers.
    pub stirred: u64,
    /// The packets that they have sent into the network less those that they have taken out, modulo 2^64.
    pub in_network: u64,
}

impl Answer {
    /// For the answer of the whole job.
    pub fn shows_deadlock(self) -> bool {
        self == Self::default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Signal {
    /// `rank_states` has each rank send its state up, ahead of its answer.
    Question {
        rank_states: bool,
    },
    Answer(Answer),
}

pub(super) struct Wave {
    rank: usize,
    size: usize,
    /// Present from the question to the answer.
    rank_states: Option<bool>,
    /// How many children have yet to answer. `None` before they are asked.
    missing: Option<usize>,
    sum: Answer,
}

impl Wave {
    pub fn new(rank: usize, size: usize) -> Self {
        Self { rank, size, rank_states: None, missing: None, sum: Answer::default() }
    }

    pub fn parent(&self) -> Option<usize> {
        self.rank.checked_sub(1).map(|rank| rank / 2)
    }

    pub fn children(&self) -> std::ops::Range<usize> {
        self.size.min(2 * self.rank + 1)..self.size.min(2 * self.rank + 3)
    }

    pub fn is_asked(&self) -> bool {
        self.rank_states.is_some()
    }

    pub fn wants_rank_states(&self) -> bool {
        self.rank_states == Some(true)
    }

    /// Rank 0 starts a wave by hearing a question.
    pub fn hear(&mut self, signal: Signal) {
        match signal {
            Signal::Question { rank_states } => self.rank_states = Some(rank_states),
            Signal::Answer(answer) => {
                self.missing = self.missing.map(|missing| missing - 1);
                self.add(answer);
            }
        }
    }

    /// The question to put to the children, once.
    pub fn take_question(&mut self) -> Option<Signal> {
        let rank_states = self.rank_states.filter(|_| self.missing.is_none())?;
        self.missing = Some(self.children().len());
        Some(Signal::Question { rank_states })
    }

    /// Whether only this rank's own answer is missing.
    pub fn is_due(&self) -> bool {
        self.missing == Some(0)
    }

    /// Ends this rank's part. Gives the answer of its subtree.
    pub fn conclude(&mut self, own: Answer) -> Answer {
        self.add(own);
        (self.rank_states, self.missing) = (None, None);
        std::mem::take(&mut self.sum)
    }

    fn add(&mut self, answer: Answer) {
        self.sum.stirred += answer.stirred;
        self.sum.in_network = self.sum.in_network.wrapping_add(answer.in_network);
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[derive(Default)]
    struct Rank {
        is_working: bool,
        has_stirred: bool,
        in_network: u64,
    }

    /// A job in which a packet sets its receiver to work, and packets and signals take any time.
    struct Model {
        ranks: Vec<(Rank, Wave)>,
        packets: Vec<usize>,
        signals: Vec<(usize, Signal)>,
        has_verdict: bool,
    }

    impl Model {
        fn is_dead(&self) -> bool {
            self.packets.is_empty() && self.ranks.iter().all(|(rank, _)| !rank.is_working)
        }

        fn step(&mut self, action: u8, first: usize, second: usize) {
            let (size, is_dead) = (self.ranks.len(), self.is_dead());
            let (rank, wave) = &mut self.ranks[first % size];
            match action {
                0 if rank.is_working && self.packets.len() < 2 => {
                    rank.in_network = rank.in_network.wrapping_add(1);
                    self.packets.push(second % size);
                }
                1 => rank.is_working = false,
                2 if !self.packets.is_empty() && second.is_multiple_of(4) => {
                    let (rank, _) = &mut self.ranks[self.packets.swap_remove(first % self.packets.len())];
                    *rank = Rank { is_working: true, has_stirred: true, in_network: rank.in_network.wrapping_sub(1) };
                }
                3..6 if !self.signals.is_empty() => {
                    let (to, signal) = self.signals.swap_remove(first % self.signals.len());
                    self.ranks[to].1.hear(signal);
                }
                6.. if !rank.is_working => {
                    if wave.parent().is_none() && !wave.is_asked() {
                        wave.hear(Signal::Question { rank_states: false });
                    }
                    if let Some(question) = wave.take_question() {
                        self.signals.extend(wave.children().map(|child| (child, question)));
                    }
                    if wave.is_due() {
                        let stirred = std::mem::take(&mut rank.has_stirred).into();
                        let answer = wave.conclude(Answer { stirred, in_network: rank.in_network });
                        self.signals.extend(wave.parent().map(|parent| (parent, Signal::Answer(answer))));
                        self.has_verdict |= wave.parent().is_none() && answer.shows_deadlock();
                    }
                }
                _ => {}
            }
            assert!(is_dead || !self.has_verdict, "a job that could go on was found dead");
            assert!(self.signals.len() < size, "a link carries two signals");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(300))]

        #[test]
        fn a_deadlock_is_found_exactly_when_there_is_one(
            size in 1..7usize,
            steps in vec((0..10u8, 0..420usize, 0..420usize), 0..600),
        ) {
            let working = |rank| (Rank { is_working: true, has_stirred: true, in_network: 0 }, Wave::new(rank, size));
            let ranks = (0..size).map(working).collect();
            let mut model = Model { ranks, packets: Vec::new(), signals: Vec::new(), has_verdict: false };
            steps.into_iter().for_each(|(action, first, second)| model.step(action, first, second));
            for turn in 0..40 * size {
                [2, 1, 3, 6].into_iter().for_each(|action| model.step(action, turn, 0));
            }
            prop_assert!(model.has_verdict);
        }
    }
}
