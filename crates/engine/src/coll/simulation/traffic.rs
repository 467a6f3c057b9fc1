//! The real schedules of one call on all ranks, with the data left out: who sends how much to whom, and in what order.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::coll::algorithm::layout::Layout;
use crate::coll::algorithm::{self, Root, Shape, Sizes};
use crate::coll::schedule::{Counters, Member, Place, Schedule, Step};
use crate::coll::select::Algorithm::{self, *};
use crate::coll::select::Collective::{self, *};
use crate::coll::select::Selection;

/// Reductions are of doubles.
const ELEMENT: usize = 8;

/// Ranks on nodes.
pub struct Job {
    pub name: String,
    /// By rank.
    pub nodes: Vec<u32>,
    pub layout: Arc<Layout>,
    selection: Selection,
}

impl Job {
    pub fn in_blocks(nodes: u32, ranks: u32) -> Self {
        Self::new(format!("{nodes} x {ranks}"), (0..nodes * ranks).map(|rank| rank / ranks).collect())
    }

    pub fn in_turn(nodes: u32, ranks: u32) -> Self {
        Self::new(format!("{nodes} x {ranks} in turn"), (0..nodes * ranks).map(|rank| rank % nodes).collect())
    }

    fn new(name: String, nodes: Vec<u32>) -> Self {
        Self { name, layout: Arc::new(Layout::new(&nodes)), nodes, selection: Selection::built_in() }
    }

    /// What the built-in rules give for a call by messages.
    pub fn choice(&self, collective: Collective, bytes: usize) -> Algorithm {
        let bytes = if matches!(collective, Gatherv | Scatterv | Alltoallv) { 0 } else { bytes };
        match self.layout.nodes() {
            1 => self.selection.by_messages(collective, self.nodes.len(), bytes),
            _ => match self.layout.choose(&self.selection, collective, bytes) {
                Triggered => TwoLevel,
                algorithm => algorithm,
            },
        }
    }
}

/// One call with its root, if any, on rank 0.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub collective: Collective,
    /// Of a block, or of the vector of a broadcast or reduction.
    pub bytes: usize,
    /// Whether an Alltoallv has blocks only for the 6 neighbors in a grid.
    pub is_halo: bool,
}

impl Call {
    pub fn new(collective: Collective, bytes: usize) -> Self {
        Self { collective, bytes, is_halo: false }
    }

    fn shape(self, job: &Job, rank: usize, algorithm: Algorithm) -> Shape {
        let (size, bytes) = (job.nodes.len(), self.bytes);
        let blocks = |count: usize| if count == 0 { Sizes::Even(bytes) } else { Sizes::Uneven(vec![bytes; count]) };
        let at_root = || blocks(if rank == 0 { size } else { 0 });
        let (send, receive) = match self.collective {
            Gatherv if algorithm == TwoLevel => (blocks(job.layout.table_len(rank, 0)), at_root()),
            Scatterv if algorithm == TwoLevel => (blocks(job.layout.table_len(rank, 0)), blocks(0)),
            Gatherv => (blocks(0), at_root()),
            Scatterv => (at_root(), blocks(0)),
            Allgatherv => (blocks(0), blocks(size)),
            Alltoallv => {
                let is_near =
                    |other: usize| [1, 3, 11].contains(&rank.abs_diff(other).min(size - rank.abs_diff(other)));
                let sizes =
                    Sizes::Uneven((0..size).map(|to| bytes * usize::from(!self.is_halo || is_near(to))).collect());
                (sizes.clone(), sizes)
            }
            ReduceScatter => {
                let before = |rank: usize| bytes / ELEMENT * rank / size * ELEMENT;
                (blocks(0), Sizes::Uneven((0..size).map(|rank| before(rank + 1) - before(rank)).collect()))
            }
            _ => (blocks(0), blocks(0)),
        };
        let layout = algorithm.has_levels().then(|| job.layout.clone());
        Shape { root: Root::Rank(0), element_size: ELEMENT, layout, ..Shape::new(self.collective, send, receive) }
    }

    /// A rank's survey, if the algorithm has one, and then its schedule.
    fn schedules(self, job: &Job, rank: usize, algorithm: Algorithm) -> impl Iterator<Item = Schedule> {
        let survey = match (self.collective, algorithm) {
            (Alltoallv, Checked) => Some((Call::new(Allreduce, ELEMENT), job.choice(Allreduce, ELEMENT))),
            (Gatherv | Scatterv, TwoLevel) => Some((self, Lengths)),
            _ => None,
        };
        let place = Place { rank, size: job.nodes.len(), remote_size: None };
        let stages = survey.into_iter().chain([(self, algorithm)]);
        stages.map(move |(call, algorithm)| algorithm::plan(place, &call.shape(job, rank, algorithm), algorithm))
    }
}

#[derive(Clone, Copy, Default)]
pub struct Message {
    pub from: usize,
    pub to: usize,
    pub len: usize,
}

/// A [`Step`] without its spans. Transfers name their [`Message`].
#[derive(Clone, Copy)]
pub enum Action {
    Send(usize),
    Receive(usize),
    Await(Counters),
    Copy { times: usize, len: usize },
    Combine(usize),
}

#[derive(Default)]
pub struct Traffic {
    /// By rank.
    pub actions: Vec<Vec<Action>>,
    pub messages: Vec<Message>,
    /// By sender and receiver: the messages of which only one end has been seen.
    unmatched: FxHashMap<(usize, usize), VecDeque<usize>>,
}

impl Traffic {
    pub fn of(job: &Job, call: Call, algorithm: Algorithm) -> Self {
        Self::of_schedules((0..job.nodes.len()).map(|rank| call.schedules(job, rank, algorithm)))
    }

    /// Each rank runs its schedules one after another.
    pub fn of_schedules(ranks: impl IntoIterator<Item = impl IntoIterator<Item = Schedule>>) -> Self {
        let mut traffic = Self::default();
        for (rank, schedules) in ranks.into_iter().enumerate() {
            let (mut actions, mut started) = (Vec::new(), Counters::default());
            for schedule in schedules {
                let before = started;
                for step in schedule.steps {
                    actions.push(match step {
                        Step::Send { to: Member::Local(to), data } => {
                            started.sent += 1;
                            Action::Send(traffic.message(rank, Message { from: rank, to, len: data.len }))
                        }
                        Step::Receive { from: Member::Local(from), data } => {
                            started.received += 1;
                            Action::Receive(traffic.message(rank, Message { from, to: rank, len: data.len }))
                        }
                        Step::Await(Counters { sent, received }) => {
                            Action::Await(Counters { sent: before.sent + sent, received: before.received + received })
                        }
                        Step::Copy { from, times, .. } => Action::Copy { times, len: from.len },
                        Step::Combine { out, .. } => Action::Combine(out.len),
                        _ => unreachable!("{step:?} is not for one group's messages"),
                    });
                }
                actions.push(Action::Await(started));
            }
            traffic.actions.push(actions);
        }
        assert!(traffic.unmatched.is_empty(), "a transfer has no partner");
        traffic
    }

    /// The index of a message of `rank`'s. The lower of its two ranks comes first, and makes it.
    fn message(&mut self, rank: usize, message: Message) -> usize {
        let pair = (message.from, message.to);
        let waiting = self.unmatched.entry(pair).or_default();
        if rank == message.from.min(message.to) {
            waiting.push_back(self.messages.len());
            self.messages.push(message);
            return self.messages.len() - 1;
        }
        let index = waiting.pop_front().expect("a transfer has a partner");
        if waiting.is_empty() {
            self.unmatched.remove(&pair);
        }
        assert_eq!(self.messages[index].len, message.len, "from {} to {}", message.from, message.to);
        index
    }

    pub fn between_nodes(&self, job: &Job) -> impl Iterator<Item = &Message> {
        self.messages.iter().filter(|message| job.nodes[message.from] != job.nodes[message.to])
    }
}
