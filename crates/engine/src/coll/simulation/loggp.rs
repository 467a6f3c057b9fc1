//! Replays [`Traffic`] under LogGP, to say which algorithm wins on machines that we cannot run.
//!
//! Each rank has a clock. A message costs each of its ends an overhead and a copy, takes a latency, and queues for what
//! a node's ranks share: its memory, or its network card in each direction. A long one waits for its receive. There is
//! no congestion within the network, no noise, and no rank ever sleeps. All times are in nanoseconds.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::traffic::{Action, Message, Traffic};
use crate::coll::schedule::Counters;

/// The default of `SKEIN_EAGER_LIMIT`.
const EAGER_BYTES: usize = 64 << 10;

/// A schedule's step that copies or combines costs this much besides its bytes.
const STEP: f64 = 15.0;

/// The way between two ranks.
#[derive(Clone, Copy)]
pub struct Path {
    pub latency: f64,
    /// At each end, for a message and for each of its bytes. The network moves long messages without a copy.
    pub overhead: f64,
    pub copy: f64,
    /// In the node's queue, for a message and for each of its bytes.
    pub gap: f64,
    pub byte_gap: f64,
}

#[derive(Clone, Copy)]
pub struct Machine {
    pub node: Path,
    pub network: Path,
    /// For each byte within a rank.
    pub copy: f64,
    pub combine: f64,
}

impl Machine {
    /// Within a node, the times of `pingpong_8`, `stream_8` and `pingpong_256k` on CPUs far apart; within a rank, those
    /// of the floor of `stream_256k` and of `accumulate_64k`, doubled since long vectors leave the cache. The rest is
    /// assumed: memory that moves 100 GB/s of messages, and one card of 200 Gbit/s with a ping-pong of 2 µs.
    pub const CLUSTER: Self = Self {
        node: Path { latency: 157.0, overhead: 91.0, copy: 0.127, gap: 0.0, byte_gap: 0.01 },
        network: Path { latency: 1400.0, overhead: 300.0, copy: 0.1, gap: 20.0, byte_gap: 0.04 },
        copy: 0.057,
        combine: 0.045,
    };

    /// The machines that have one parameter halved or doubled.
    pub fn variants(self) -> impl Iterator<Item = Self> {
        let parameters: [fn(&mut Self) -> &mut f64; 11] = [
            |it| &mut it.node.latency,
            |it| &mut it.node.overhead,
            |it| &mut it.node.copy,
            |it| &mut it.node.byte_gap,
            |it| &mut it.network.latency,
            |it| &mut it.network.overhead,
            |it| &mut it.network.copy,
            |it| &mut it.network.gap,
            |it| &mut it.network.byte_gap,
            |it| &mut it.copy,
            |it| &mut it.combine,
        ];
        parameters.into_iter().flat_map(move |parameter| {
            [0.5, 2.0].map(|factor| {
                let mut variant = self;
                *parameter(&mut variant) *= factor;
                variant
            })
        })
    }

    /// When the last rank ends, if all start at 0. `nodes` has each rank's.
    pub fn replay(&self, traffic: &Traffic, nodes: &[u32]) -> f64 {
        let mut replay = Replay {
            machine: self,
            traffic,
            nodes,
            ranks: vec![Rank::default(); nodes.len()],
            queues: vec![Queues::default(); nodes.len()],
            ends: vec![Ends::default(); traffic.messages.len()],
            events: BinaryHeap::new(),
        };
        (0..nodes.len()).for_each(|rank| replay.advance(rank));
        while let Some(Reverse((time, event, message))) = replay.events.pop() {
            replay.handle(f64::from_bits(time), event, message);
        }
        assert!(replay.ranks.iter().zip(&traffic.actions).all(|(rank, actions)| rank.next == actions.len()));
        replay.ranks.iter().map(|rank| rank.clock).fold(0.0, f64::max)
    }
}

#[derive(Clone, Default)]
struct Rank {
    clock: f64,
    next: usize,
    completed: Counters,
}

/// When each of a node's queues is next free.
#[derive(Clone, Default)]
struct Queues {
    memory: f64,
    outward: f64,
    inward: f64,
}

/// When a message's receive was posted, and when that could first be matched: by all of a short one, or by an offer.
#[derive(Clone, Copy, Default)]
struct Ends {
    posted: Option<f64>,
    announced: Option<f64>,
}

/// What happens to a message.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Leaves,
    ReachesCard,
    Arrives,
}

struct Replay<'a> {
    machine: &'a Machine,
    traffic: &'a Traffic,
    nodes: &'a [u32],
    ranks: Vec<Rank>,
    queues: Vec<Queues>,
    ends: Vec<Ends>,
    /// The bits of times that are not negative have the order of the times.
    events: BinaryHeap<Reverse<(u64, Event, usize)>>,
}

impl Replay<'_> {
    /// A message, its path, and the time that each end takes to copy it.
    fn look_up(&self, index: usize) -> (Message, Path, f64) {
        let message = self.traffic.messages[index];
        let is_local = self.nodes[message.from] == self.nodes[message.to];
        let path = if is_local { self.machine.node } else { self.machine.network };
        (message, path, if is_local || message.len <= EAGER_BYTES { message.len as f64 * path.copy } else { 0.0 })
    }

    fn expect(&mut self, time: f64, event: Event, message: usize) {
        self.events.push(Reverse((time.to_bits(), event, message)));
    }

    fn advance(&mut self, rank: usize) {
        while let Some(&action) = self.traffic.actions[rank].get(self.ranks[rank].next) {
            let Rank { clock, completed, .. } = &mut self.ranks[rank];
            match action {
                Action::Await(thresholds) if !completed.reach(thresholds) => return,
                Action::Await(_) => {}
                Action::Copy { times, len } => *clock += times as f64 * (STEP + len as f64 * self.machine.copy),
                Action::Combine(len) => *clock += STEP + len as f64 * self.machine.combine,
                Action::Send(index) => self.send(index),
                Action::Receive(index) => {
                    self.ends[index].posted = Some(*clock);
                    self.try_to_match(index);
                }
            }
            self.ranks[rank].next += 1;
        }
    }

    fn send(&mut self, index: usize) {
        let (message, path, copy) = self.look_up(index);
        let sender = &mut self.ranks[message.from];
        sender.clock += path.overhead;
        let start = sender.clock;
        if message.len <= EAGER_BYTES {
            sender.clock += copy;
            sender.completed.sent += 1;
            self.expect(start, Event::Leaves, index);
        } else {
            self.ends[index].announced = Some(start + path.latency);
            self.try_to_match(index);
        }
    }

    fn try_to_match(&mut self, index: usize) {
        let Ends { posted: Some(posted), announced: Some(announced) } = self.ends[index] else { return };
        match self.look_up(index) {
            (Message { len: ..=EAGER_BYTES, .. }, ..) => self.receive(index, announced),
            (_, path, _) => self.expect(posted.max(announced) + path.latency, Event::Leaves, index),
        }
    }

    /// The receiver's copy overlaps with the sender's, if it has nothing else to do.
    fn receive(&mut self, index: usize, arrival: f64) {
        let (message, path, copy) = self.look_up(index);
        let receiver = &mut self.ranks[message.to];
        receiver.clock = arrival.max(receiver.clock + copy) + path.overhead;
        receiver.completed.received += 1;
    }

    fn handle(&mut self, now: f64, event: Event, index: usize) {
        let (Message { from, to, len }, path, copy) = self.look_up(index);
        let (source, target) = (self.nodes[from] as usize, self.nodes[to] as usize);
        // Gives the time at which the message has passed.
        let pass = |queue: &mut f64| {
            *queue = queue.max(now) + path.gap + len as f64 * path.byte_gap;
            *queue
        };
        match event {
            Event::Leaves if source == target => {
                let mut copied = now + copy;
                if len > EAGER_BYTES {
                    copied = self.ranks[from].clock.max(now) + copy;
                    self.ranks[from].clock = copied;
                }
                let passed = pass(&mut self.queues[source].memory);
                self.expect(passed.max(copied) + path.latency, Event::Arrives, index);
            }
            Event::Leaves => {
                let start = self.queues[source].outward.max(now);
                pass(&mut self.queues[source].outward);
                self.expect(start + path.latency, Event::ReachesCard, index);
            }
            Event::ReachesCard => {
                let passed = pass(&mut self.queues[target].inward);
                self.expect(passed.max(now + copy), Event::Arrives, index);
            }
            Event::Arrives if len <= EAGER_BYTES => {
                self.ends[index].announced = Some(now);
                self.try_to_match(index);
                self.advance(to);
            }
            Event::Arrives => {
                let sender = &mut self.ranks[from];
                (sender.clock, sender.completed.sent) = (sender.clock.max(now), sender.completed.sent + 1);
                self.receive(index, now);
                self.advance(from);
                self.advance(to);
            }
        }
    }
}
