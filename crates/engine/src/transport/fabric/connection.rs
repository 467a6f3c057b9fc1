//! The bookkeeping for one peer on another node: order, credit and parting. It touches no provider.
//!
//! Frames may pass each other on the way, and so may their completions, so each has a sequence number and an early one
//! is held back. A sender has a window of packets that the receiver has not consumed. That bounds what piles up at a
//! rank that computes, and it brings news of congestion back in time.
//!
//! Two processes count on each other from their first packet until each has had the other's last word. Another packet
//! begins that anew, since a process may initialise again.

use std::collections::VecDeque;
use std::mem::MaybeUninit;

use rustc_hash::FxHashMap;

use super::frame::{Bytes, DEADLOCK_CONTEXT, Frame, Header, Subject};
use crate::transport::packet::Envelope;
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

    /// Whether our last word was a `Close` or a `CloseAck`.
    said_last_word: bool,
    heard_last_word: bool,
    /// How many frames have followed our last word.
    afterthoughts: usize,
    has_talked: bool,
    /// The sequence number of our last packet, until the peer has confirmed it or wants no more.
    unconfirmed: Option<u32>,
    owes_confirmation: bool,
    /// How many ticks have passed with no frame in order from the peer.
    pub silence: u32,
    /// How many packets have been sent and received, but for those in [`DEADLOCK_CONTEXT`].
    packets: [u64; 2],
    is_buried: bool,
}

impl Connection {
    pub fn new(cookie: u64) -> Self {
        Self { cookie, said_last_word: true, heard_last_word: true, ..Self::default() }
    }

    pub fn has_credit(&self) -> bool {
        self.charged.wrapping_sub(self.repaid) < WINDOW
    }

    /// The header of the next frame, which must then be sent. It lacks the sender's cookie.
    pub fn stamp(&mut self, subject: Subject, (envelope, word): (Envelope, u64), len: usize, warns: bool) -> Header {
        let (sequence, is_packet) = (self.next_out, matches!(subject, Subject::Packet(_)));
        self.afterthoughts += 1;
        self.owes_confirmation &= is_packet;
        if is_packet {
            self.charged = self.charged.wrapping_add(OVERHEAD + len as u32);
            if envelope.context != DEADLOCK_CONTEXT {
                self.packets[0] += 1;
                self.unconfirmed = Some(sequence);
                self.resume();
            }
        } else if matches!(subject, Subject::Close | Subject::CloseAck) {
            (self.said_last_word, self.afterthoughts) = (true, 0);
        }
        (self.next_out, self.reported, self.is_warned) = (sequence.wrapping_add(1), self.consumed, warns);
        let (to, consumed, subject) = (self.cookie, self.consumed, subject.code());
        let word = if is_packet { word } else { self.next_in.into() };
        Header { to, from: 0, sequence, consumed, subject, is_congested: warns.into(), envelope, word }
    }

    /// Gives the frame back if it is the next in order. An early one is kept for [`Connection::take_held`].
    pub fn admit(&mut self, frame: Frame) -> Option<Frame> {
        let header = &frame.header;
        if header.sequence != self.next_in || self.is_buried {
            if precedes(self.next_in, header.sequence) && !self.is_buried {
                self.early.insert(header.sequence, frame);
            }
            return None;
        }
        (self.next_in, self.silence) = (self.next_in.wrapping_add(1), 0);
        (self.repaid, self.peer_is_congested) = (header.consumed, header.is_congested != 0);
        match Subject::of(header.subject) {
            Some(Subject::Packet(_)) if header.envelope.context == DEADLOCK_CONTEXT => {}
            Some(Subject::Packet(_)) => {
                self.packets[1] += 1;
                self.owes_confirmation = true;
                if self.heard_last_word {
                    self.resume();
                }
            }
            Some(Subject::Close) => {
                (self.heard_last_word, self.unconfirmed) = (true, None);
                // A parent may outlive any number of children.
                self.waiting.shrink_to_fit();
                self.early.shrink_to_fit();
            }
            subject => {
                self.unconfirmed.take_if(|&mut sequence| precedes(sequence, header.word as u32));
                // A packet that the `CloseAck` does not cover takes the `Close` back.
                if subject == Some(Subject::CloseAck) && self.unconfirmed.is_none() {
                    (self.said_last_word, self.heard_last_word) = (true, true);
                }
            }
        }
        Some(frame)
    }

    /// The number of the frame for which later ones are held.
    pub fn missing(&self) -> Option<u32> {
        (!self.early.is_empty()).then_some(self.next_in)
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

    /// Whether a packet has come since the last frame that confirmed any.
    pub fn owes_confirmation(&self) -> bool {
        self.owes_confirmation && self.is_listening()
    }

    /// Whether it would be a fault if the peer never answered again. A rank of our job must part from us, or it would
    /// miss us in turn. Another job's process may end in any way once it has all that was sent to it.
    pub fn is_needed(&self, job_size: usize) -> bool {
        let is_of_our_job = self.known.is_some_and(|(peer, _)| peer.index() < job_size);
        self.unconfirmed.is_some() || is_of_our_job && !self.heard_last_word
    }

    /// Whether each side has had the other's last word, as far as this one can see to it.
    pub fn has_parted(&self) -> bool {
        self.said_last_word && self.heard_last_word && self.waiting.len() <= self.afterthoughts
    }

    /// Whether the peer was there, and wants nothing more.
    pub fn has_ended(&self) -> bool {
        self.has_talked && self.heard_last_word
    }

    /// The peer is out of reach and is not needed, so nothing more is to be said.
    pub fn give_up(&mut self) {
        (self.said_last_word, self.heard_last_word, self.waiting) = (true, true, VecDeque::new());
        self.unconfirmed = None;
    }

    /// The peer is dead, so nothing more is heard either. Gives the counts of packets.
    pub fn bury(&mut self) -> [u64; 2] {
        self.give_up();
        (self.is_buried, self.early) = (true, FxHashMap::default());
        std::mem::take(&mut self.packets)
    }

    fn resume(&mut self) {
        (self.said_last_word, self.heard_last_word, self.has_talked) = (false, false, true);
    }
}

/// Sequence numbers go round, but those in use lie close together.
fn precedes(sequence: u32, other: u32) -> bool {
    (other.wrapping_sub(sequence) as i32) > 0
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::frame::Data;
    use super::*;
    use crate::transport::packet::Kind;

    const PACKET: Subject = Subject::Packet(Kind::Small);

    fn frame(sender: &mut Connection, subject: Subject, word: u64, len: usize) -> Frame {
        Frame {
            header: sender.stamp(subject, (Envelope::default(), word), len, false),
            data: Data::Copied(Bytes::new()),
        }
    }

    /// Both ends of a connection whose sequence numbers start at `first`.
    fn ends(first: u32) -> [Connection; 2] {
        let known = Some(Default::default());
        [(); 2].map(|()| Connection { known, next_out: first, next_in: first, ..Connection::new(0) })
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
        fn both_ends_agree_whether_they_have_parted(
            steps in prop::collection::vec((0..2usize, 0..6u8), 0..40),
            first in u32::MAX - 20..,
        ) {
            let (mut ends, mut on_the_way) = (ends(first), [VecDeque::new(), VecDeque::new()]);
            let deliveries = (0..400).map(|step| (step % 2, u8::MAX));
            for (side, step) in steps.into_iter().chain(deliveries) {
                let end = &mut ends[side];
                let subject = match step {
                    0 => Some(PACKET),
                    1 => Some(Subject::Notice),
                    2 => end.owes_last_word().then_some(Subject::Close),
                    _ => {
                        let heard = on_the_way[side].pop_front().and_then(|frame| end.admit(frame));
                        let is_close = heard.is_some_and(|it| it.header.subject == Subject::Close.code());
                        (is_close && end.owes_last_word()).then_some(Subject::CloseAck)
                    }
                };
                on_the_way[1 - side].extend(subject.map(|subject| frame(end, subject, 0, 0)));
            }
            prop_assert_eq!(ends[0].has_parted(), ends[1].has_parted());
            prop_assert!(ends.iter().all(|end| end.is_needed(1) == end.is_listening()));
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
    fn only_a_frame_in_order_breaks_the_silence() {
        let [sender, receiver] = &mut ends(u32::MAX);
        let [first, second] = [(); 2].map(|()| frame(sender, PACKET, 0, 0));
        let repeated = Frame { header: first.header, data: Data::Copied(Bytes::new()) };
        receiver.silence = 1;
        assert!(receiver.admit(second).is_none());
        assert_eq!((receiver.silence, receiver.missing()), (1, Some(u32::MAX)));
        assert!(receiver.admit(first).is_some() && receiver.take_held().is_some());
        assert!(receiver.admit(repeated).is_none());
        assert_eq!((receiver.silence, receiver.missing()), (0, None));
    }

    #[test]
    fn another_job_is_needed_until_it_has_confirmed_the_last_packet() {
        let [sender, receiver] = &mut ends(u32::MAX);
        let [first, second] = [(); 2].map(|()| frame(sender, PACKET, 0, 0));
        for packet in [first, second] {
            assert!(sender.is_needed(0));
            receiver.admit(packet);
            sender.admit(frame(receiver, Subject::Notice, 0, 0));
        }
        assert!(!sender.is_needed(0));
    }

    #[test]
    fn processes_can_part_twice() {
        let [leaver, stayer] = &mut ends(0);
        for _ in 0..2 {
            stayer.admit(frame(leaver, PACKET, 0, 8));
            assert!(leaver.is_listening() && stayer.is_listening());
            stayer.admit(frame(leaver, Subject::Close, 0, 0));
            assert!(stayer.owes_last_word() && !leaver.has_parted());
            leaver.admit(frame(stayer, Subject::CloseAck, 0, 0));
            assert!(leaver.has_parted() && stayer.has_parted());
        }
    }
}
