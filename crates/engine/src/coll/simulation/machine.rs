//! Runs the schedules of all ranks in one process.
//!
//! It is as hostile as a transport may be: no message is buffered, matched messages complete in a seeded random order,
//! and a step that touches the data of an unfinished transfer is an error.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::coll::schedule::{Counters, Member, Region, Schedule, Span, Step};

/// The size of the elements that [`operate`] combines.
pub const ELEMENT: usize = 2;

/// An operation that is neither commutative nor associative, so that only the right tree gives the right result.
pub fn operate(left: &[u8], right: &[u8]) -> Vec<u8> {
    let word = |bytes: &[u8]| u32::from(u16::from_le_bytes([bytes[0], bytes[1]]));
    let mix =
        |left, right| ((((word(left) << 16 | word(right)) + 1).wrapping_mul(0x9e37_79b1) >> 13) as u16).to_le_bytes();
    left.chunks_exact(ELEMENT).zip(right.chunks_exact(ELEMENT)).flat_map(|(left, right)| mix(left, right)).collect()
}

/// A seeded source of numbers (SplitMix64).
pub struct Random(pub u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.next() as usize % limit
    }

    pub fn bytes(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len.next_multiple_of(8)];
        bytes.chunks_exact_mut(8).for_each(|word| word.copy_from_slice(&self.next().to_le_bytes()));
        bytes.truncate(len);
        bytes
    }
}

/// One simulated rank.
#[derive(Default)]
pub struct Process {
    pub schedule: Schedule,
    /// One block for a buffer without displacements.
    pub send: Vec<Vec<u8>>,
    pub receive: Vec<Vec<u8>>,
    /// The indices of rank 0 of its own group and of the other.
    pub groups: (usize, usize),
    /// The longest chain of messages that led to this rank.
    pub rounds: usize,
    pub bytes_sent: usize,
    pub node: u32,
    /// Like `rounds`, counting only messages between nodes.
    pub off_node_rounds: usize,
    pub uses_network: bool,
    /// Whether it has written its receive buffer.
    pub has_written: bool,
    /// Whether a chain of messages has come from the last process to start.
    pub heard_from_last: bool,
    scratch: Vec<Vec<u8>>,
    packed: Vec<u8>,
    next: usize,
    completed: Counters,
    being_sent: Vec<Span>,
    being_received: Vec<Span>,
}

fn overlap(a: Span, b: Span) -> bool {
    a.region == b.region && a.offset.max(b.offset) < (a.offset + a.len).min(b.offset + b.len)
}

impl Process {
    fn bytes(&mut self, span: Span) -> &mut [u8] {
        if span.len == 0 {
            return &mut [];
        }
        let region = match span.region {
            Region::Send => &mut self.send[0],
            Region::Receive => &mut self.receive[0],
            Region::SendBlock(block) => &mut self.send[block],
            Region::ReceiveBlock(block) => &mut self.receive[block],
            Region::Scratch(index) => &mut self.scratch[index],
            Region::Packed => &mut self.packed,
        };
        &mut region[span.offset..span.offset + span.len]
    }

    fn check_readable(&self, span: Span) {
        assert!(!self.being_received.iter().any(|&other| overlap(span, other)), "{span:?} is being received");
    }

    fn check_writable(&mut self, span: Span) {
        self.check_readable(span);
        assert!(!self.being_sent.iter().any(|&other| overlap(span, other)), "{span:?} is being sent");
        assert!(span.len == 0 || !matches!(span.region, Region::Send | Region::SendBlock(_)), "{span:?} is input");
        self.has_written |= span.len > 0 && !matches!(span.region, Region::Scratch(_) | Region::Packed);
    }

    fn compute(&mut self, step: Step, staged: &mut Vec<u8>) {
        match step {
            Step::Copy { mut from, mut to, times, strides } => {
                for _ in 0..times {
                    self.check_readable(from);
                    self.check_writable(to);
                    assert!(!overlap(from, to), "{from:?} overlaps {to:?}");
                    self.bytes(from).clone_into(staged);
                    self.bytes(to).copy_from_slice(staged);
                    (from, to) = (from.shifted(strides.0), to.shifted(strides.1));
                }
            }
            Step::Combine { left, right, out } => {
                assert!([left, right].iter().all(|&span| span.len == out.len && (span == out || !overlap(span, out))));
                assert!([left, right, out].iter().all(|span| (span.offset | span.len) % ELEMENT == 0));
                self.check_readable(left);
                self.check_readable(right);
                self.check_writable(out);
                self.bytes(left).clone_into(staged);
                let result = operate(staged, self.bytes(right));
                self.bytes(out).copy_from_slice(&result);
            }
            _ => unreachable!("{step:?} is not local"),
        }
    }

    fn index_of(&self, member: Member) -> usize {
        match member {
            Member::Local(rank) => self.groups.0 + rank,
            Member::Remote(rank) => self.groups.1 + rank,
        }
    }
}

/// One end of a message, and what its rank knew when it started it.
#[derive(Clone, Copy)]
struct End {
    process: usize,
    is_send: bool,
    data: Span,
    rounds: usize,
    off_node_rounds: usize,
    heard_from_last: bool,
}

#[derive(Default)]
struct Network {
    /// By sender and receiver. A queue holds only sends or only receives.
    unmatched: FxHashMap<(usize, usize), VecDeque<End>>,
    matched: Vec<(End, End)>,
    staged: Vec<u8>,
}

impl Network {
    fn post(&mut self, pair: (usize, usize), end: End) {
        let queue = self.unmatched.entry(pair).or_default();
        match queue.pop_front_if(|other| other.is_send != end.is_send) {
            Some(other) => self.matched.push(if end.is_send { (end, other) } else { (other, end) }),
            None => queue.push_back(end),
        }
    }

    fn advance(&mut self, index: usize, process: &mut Process) {
        while let Some(&step) = process.schedule.steps.get(process.next) {
            let Process { rounds, off_node_rounds, heard_from_last, .. } = *process;
            let end = |is_send, data| End { process: index, is_send, data, rounds, off_node_rounds, heard_from_last };
            match step {
                Step::Await(thresholds) if !process.completed.reach(thresholds) => return,
                Step::Await(_) => {}
                Step::Send { to, data } => {
                    process.check_readable(data);
                    process.being_sent.push(data);
                    process.bytes_sent += data.len;
                    self.post((index, process.index_of(to)), end(true, data));
                }
                Step::Receive { from, data } => {
                    process.check_writable(data);
                    process.being_received.push(data);
                    self.post((process.index_of(from), index), end(false, data));
                }
                _ => process.compute(step, &mut self.staged),
            }
            process.next += 1;
        }
    }

    fn deliver(&mut self, (send, receive): (End, End), processes: &mut [Process]) {
        let forget = |spans: &mut Vec<Span>, span| spans.swap_remove(spans.iter().position(|&s| s == span).unwrap());
        assert_eq!(send.data.len, receive.data.len, "from {} to {}", send.process, receive.process);
        let is_off_node = processes[send.process].node != processes[receive.process].node;
        let sender = &mut processes[send.process];
        sender.uses_network |= is_off_node;
        sender.bytes(send.data).clone_into(&mut self.staged);
        forget(&mut sender.being_sent, send.data);
        sender.completed.sent += 1;

        let receiver = &mut processes[receive.process];
        receiver.bytes(receive.data).copy_from_slice(&self.staged);
        forget(&mut receiver.being_received, receive.data);
        receiver.completed.received += 1;
        receiver.rounds = receiver.rounds.max(send.rounds + 1);
        receiver.off_node_rounds = receiver.off_node_rounds.max(send.off_node_rounds + usize::from(is_off_node));
        receiver.uses_network |= is_off_node;
        receiver.heard_from_last |= send.heard_from_last;
        for index in [send.process, receive.process] {
            self.advance(index, &mut processes[index]);
        }
    }
}

/// Runs every schedule to its end, or panics.
pub fn run(processes: &mut [Process], random: &mut Random) {
    let mut network = Network::default();
    processes[random.below(processes.len())].heard_from_last = true;
    for (index, process) in processes.iter_mut().enumerate() {
        process.scratch = process.schedule.scratch.iter().map(|&len| vec![0xa5; len]).collect();
        process.packed = vec![0xa5; process.schedule.packed];
        network.advance(index, process);
    }
    while !network.matched.is_empty() {
        let message = network.matched.swap_remove(random.below(network.matched.len()));
        network.deliver(message, processes);
    }
    assert!(network.unmatched.values().all(VecDeque::is_empty), "a transfer has no partner");
    assert!(processes.iter().all(|process| process.next == process.schedule.steps.len()), "a schedule is stuck");
}
