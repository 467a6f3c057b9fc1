//! The bookkeeping for one peer on another node: order, credit and parting. It touches no provider.
//!
//! Frames may pass each other on the way, and so may their completions, so each has a sequence number and an early one
//! is held back. A sender has a window of packets that the receiver has not consumed. That bounds what piles up at a
//! rank that computes, and it brings news of congestion back in time.

use std::collections::VecDeque;
use std::mem::MaybeUninit;

use rustc_hash::FxHashMap;

use super::frame::{Bytes, Frame, Header, Subject};
use crate::transport::peer::Peer;

/// The charges that may be unconsumed. It covers the product of bandwidth and delay of 400 Gbit/s and 40 µs.
const WINDOW: u32 = 2 << 20;

/// What a packet is charged besides its data. rxm spends 16 KiB on any frame that finds no receive posted.
const OVERHEAD: u32 = 4 << 10;

#[derive(Default)]
pub struct Connection {
    /// The peer's cookie.
    pub cookie: u64,
    /// The peer, and the provider's number for it. An incoming connection lacks them until its first frame is here.
    pub known: Option<(Peer, u64)>,
    /// Frames that the provider has not taken yet.
    pub waiting: VecDeque<Bytes<MaybeUninit<u8>>>,

    next_out: u32,
    next_in: u32,
    early: FxHashMap<u32, Frame>,

    charged: u32,
    /// What the peer has consumed of that.
    repaid: u32,
    consumed: u32,
    /// What the peer has been told of that.
    reported: u32,
    pub peer_is_congested: bool,
    /// Whether the last frame told the peer that this process is congested.
    pub is_warned: bool,

    /// Whether our last word was a farewell or a dismissal.
    said_last_word: bool,
    heard_last_word: bool,
    /// How many checks have passed with no frame from the peer.
    pub silence: u32,
}

impl Connection {
    pub fn new(cookie: u64) -> Self {
        Self { cookie, ..Self::default() }
    }

    pub fn has_credit(&self) -> bool {
        self.charged.wrapping_sub(self.repaid) < WINDOW
    }

    /// The header of the next frame, which must then be sent.
    pub fn stamp(&mut self, subject: Subject, len: usize, from: u64, is_congested: bool) -> Header {
        match subject {
            Subject::Packet(_) => {
                self.charged = self.charged.wrapping_add(OVERHEAD + len as u32);
                self.resume();
            }
            Subject::Farewell | Subject::Dismissal => self.said_last_word = true,
            Subject::Hello | Subject::Notice | Subject::Ping => {}
        }
        let sequence = self.next_out;
        (self.next_out, self.reported, self.is_warned) = (sequence.wrapping_add(1), self.consumed, is_congested);
        let (to, consumed, subject) = (self.cookie, self.consumed, subject.code());
        Header { to, from, sequence, consumed, subject, is_congested: is_congested.into(), ..Header::default() }
    }

    /// Gives the frame back if it is the next in order, and otherwise keeps it for [`Connection::take_held`].
    pub fn admit(&mut self, frame: Frame) -> Option<Frame> {
        self.silence = 0;
        if frame.header.sequence != self.next_in {
            self.early.insert(frame.header.sequence, frame);
            return None;
        }
        self.next_in = self.next_in.wrapping_add(1);
        (self.repaid, self.peer_is_congested) = (frame.header.consumed, frame.header.is_congested != 0);
        match Subject::of(frame.header.subject) {
            Some(Subject::Packet(_)) => self.resume(),
            Some(Subject::Farewell | Subject::Dismissal) => self.heard_last_word = true,
            _ => {}
        }
        Some(frame)
    }

    /// The frame that came early and is now the next in order.
    pub fn take_held(&mut self) -> Option<Frame> {
        let frame = self.early.remove(&self.next_in)?;
        self.admit(frame)
    }

    /// Counts a packet of `len` bytes as consumed, and says whether the peer should be told now.
    pub fn consume(&mut self, len: usize) -> bool {
        self.consumed = self.consumed.wrapping_add(OVERHEAD + len as u32);
        self.consumed.wrapping_sub(self.reported) >= WINDOW / 4
    }

    /// Whether the peer still reads notices and pings. A socket that closes with unread data may lose what it sent.
    pub fn is_listening(&self) -> bool {
        self.known.is_some() && !self.said_last_word && !self.heard_last_word
    }

    pub fn owes_last_word(&self) -> bool {
        self.known.is_some() && !self.said_last_word
    }

    /// Whether each side has had the other's last word.
    pub fn has_parted(&self) -> bool {
        self.said_last_word && self.heard_last_word
    }

    /// The connection broke after one side's last word, so nothing more is to be said.
    pub fn give_up(&mut self) {
        (self.said_last_word, self.heard_last_word) = (true, true);
    }

    /// A process may initialise again after it has parted.
    fn resume(&mut self) {
        if self.has_parted() {
            (self.said_last_word, self.heard_last_word) = (false, false);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::transport::packet::Kind;

    const PACKET: Subject = Subject::Packet(Kind::Small);

    fn frame(sender: &mut Connection, subject: Subject, word: u64, len: usize) -> Frame {
        Frame { header: Header { word, ..sender.stamp(subject, len, 0, false) }, data: Bytes::new() }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn shuffled_frames_come_out_in_order(
            order in Just(Vec::from_iter(0..200)).prop_shuffle(),
            first in prop_oneof![Just(0), u32::MAX - 200..],
        ) {
            let mut sender = Connection { next_out: first, ..Connection::default() };
            let mut receiver = Connection { next_in: first, ..Connection::default() };
            let mut frames = Vec::from_iter((0..200).map(|word| Some(frame(&mut sender, PACKET, word, 0))));
            let mut words = Vec::new();
            for index in order {
                let index: usize = index;
                let next = receiver.admit(frames[index].take().unwrap());
                words.extend(std::iter::successors(next, |_| receiver.take_held()).map(|frame| frame.header.word));
            }
            prop_assert_eq!(words, Vec::from_iter(0..200));
        }

        #[test]
        fn credit_bounds_what_waits_and_always_comes_back(steps in prop::collection::vec(prop::option::weighted(0.7, 0..65_536usize), 0..1000)) {
            let near_the_end = u32::MAX - WINDOW;
            let mut sender = Connection { charged: near_the_end, repaid: near_the_end, ..Connection::default() };
            let mut receiver = Connection { consumed: near_the_end, reported: near_the_end, ..Connection::default() };
            let mut unconsumed = VecDeque::new();
            for step in steps {
                if let Some(len) = step.filter(|_| sender.has_credit()) {
                    receiver.admit(frame(&mut sender, PACKET, 0, len));
                    unconsumed.push_back(len);
                } else if unconsumed.pop_front().is_some_and(|len| receiver.consume(len)) {
                    sender.admit(frame(&mut receiver, Subject::Notice, 0, 0));
                }
                let bytes: usize = unconsumed.iter().sum();
                prop_assert!(bytes < WINDOW as usize + 65_536);
                prop_assert!(sender.has_credit() || bytes + unconsumed.len() * OVERHEAD as usize > WINDOW as usize / 2);
            }
        }
    }

    #[test]
    fn processes_can_part_twice() {
        let mut ends = [(); 2].map(|()| Connection { known: Some(Default::default()), ..Connection::default() });
        let [leaver, stayer] = &mut ends;
        for _ in 0..2 {
            stayer.admit(frame(leaver, PACKET, 0, 8));
            assert!(leaver.is_listening() && stayer.is_listening());
            stayer.admit(frame(leaver, Subject::Farewell, 0, 0));
            assert!(stayer.owes_last_word() && !leaver.has_parted());
            leaver.admit(frame(stayer, Subject::Dismissal, 0, 0));
            assert!(leaver.has_parted() && stayer.has_parted());
        }
    }
}
