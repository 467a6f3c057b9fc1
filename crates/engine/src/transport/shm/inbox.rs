//! A queue with many writers and one reader: the way by which any process of the node can reach this one.
//!
//! A writer claims a position by compare-and-swap and then fills its slot. Packets are read in the order of claiming.
//! So a writer that dies in [`Inbox::push`] after its swap blocks the inbox for all. In a job that survives deaths the
//! writers use [`Inbox::push_alone`] instead, whose remains the owner can clear away.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::slot::{Outbound, Slots};
use crate::sys::atomic::{AtomicU64, spin_loop};
use crate::sys::cpu::Padded;
use crate::transport::packet::Packet;

/// How often a writer looks whether another has finished, before it gives up for now.
const SPINS: u32 = 100;

#[derive(Default)]
#[repr(C)]
pub struct Positions {
    claimed: Padded<AtomicU64>,
    /// The token of the one that is in [`Inbox::push_alone`], or zero.
    writer: Padded<AtomicU64>,
    consumed: Padded<AtomicU64>,
}

/// Either end of an inbox. Only its owner reads.
#[derive(Clone, Copy)]
pub struct Inbox {
    pub slots: Slots,
    pub positions: &'static Positions,
}

impl Inbox {
    pub fn has_room(&self) -> bool {
        self.positions.claimed.load(Relaxed) < self.consumed() + self.slots.capacity()
    }

    /// Publishes a packet if there is room, and returns how many have been claimed up to it.
    pub fn push(&self, sender: u64, packet: Outbound) -> Option<u64> {
        let claim = |claimed| (claimed < self.consumed() + self.slots.capacity()).then_some(claimed + 1);
        let position = self.positions.claimed.fetch_update(Relaxed, Relaxed, claim).ok()?;
        self.slots.at(position).sender.store(sender, Relaxed);
        // SAFETY: the swap gave this position to nobody else, and `claim` saw room for it.
        unsafe { self.slots.write(position, packet) };
        Some(position + 1)
    }

    /// Like [`Inbox::push`], for writers that take turns and sign with a `token`. It fails too while another has its turn.
    pub fn push_alone(&self, token: u64, sender: u64, packet: Outbound) -> Option<u64> {
        let Positions { claimed, writer, .. } = self.positions;
        // Acquire: pairs with the Release below, and with that in `evict`.
        let take_turn = || writer.load(Relaxed) == 0 && writer.compare_exchange(0, token, Acquire, Relaxed).is_ok();
        (0..SPINS)
            .inspect(|&spins| {
                if spins > 0 {
                    spin_loop()
                }
            })
            .find(|_| take_turn())?;
        let (position, has_room) = (claimed.load(Relaxed), self.has_room());
        if has_room {
            self.slots.at(position).sender.store(sender, Relaxed);
            // SAFETY: nobody else writes during this turn, and there is room.
            unsafe { self.slots.write(position, packet) };
            claimed.store(position + 1, Relaxed);
        }
        writer.store(0, Release);
        has_room.then_some(position + 1)
    }

    /// Ends the turn of a writer whose token `is_dead`. Its packet counts if it is whole. One thread at a time calls this.
    pub fn evict(&self, is_dead: impl FnOnce(u64) -> bool) {
        let Positions { claimed, writer, .. } = self.positions;
        let token = writer.load(Acquire);
        // It may have ended its turn before it died.
        if token != 0 && is_dead(token) && writer.load(Acquire) == token {
            let position = claimed.load(Relaxed);
            claimed.store(position + u64::from(self.slots.read(position).is_some()), Relaxed);
            writer.store(0, Release);
        }
    }

    #[inline(always)]
    pub fn consumed(&self) -> u64 {
        // Acquire: pairs with the Release in `consume`.
        self.positions.consumed.load(Acquire)
    }

    /// The oldest packet, and its sender's cookie.
    #[inline(always)]
    pub fn peek(&self) -> Option<(u64, Packet)> {
        let position = self.consumed();
        let packet = self.slots.read(position)?;
        Some((self.slots.at(position).sender.load(Relaxed), packet))
    }

    pub fn consume(&self) {
        self.positions.consumed.store(self.consumed() + 1, Release);
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;
    use crate::transport::shm::slot::testing::{assert_numbered, numbered, zeroed};

    #[test]
    fn a_writer_that_dies_in_its_turn_leaves_a_whole_packet_or_none() {
        const DEAD: u64 = 7;
        for (has_published, has_counted) in [(false, false), (true, false), (true, true)] {
            let inbox = Inbox { slots: Slots::new(zeroed(2)), positions: &zeroed(1)[0] };
            for lap in 0..5 {
                let position = inbox.positions.claimed.load(Relaxed);
                if has_published {
                    inbox.push_alone(DEAD, 0, numbered(0, lap)).unwrap();
                    assert_numbered(inbox.peek().unwrap().1, lap);
                    inbox.consume();
                }
                inbox.positions.claimed.store(position + u64::from(has_counted), Relaxed);
                inbox.positions.writer.store(DEAD, Relaxed);
                inbox.evict(|_| false);
                assert!(inbox.push_alone(1, 1, numbered(1, lap)).is_none() && inbox.peek().is_none());
                inbox.evict(|token| token == DEAD);
                inbox.push_alone(1, 1, numbered(1, lap)).unwrap();
                assert!(inbox.peek().is_some_and(|(sender, packet)| sender == 1 && packet.envelope.tag == lap));
                inbox.consume();
            }
        }
    }

    #[test]
    fn each_writers_packets_arrive_whole_and_in_order() {
        write_at_once(|inbox, writer, packet| inbox.push(writer, packet));
        write_at_once(|inbox, writer, packet| inbox.push_alone(writer + 1, writer, packet));
    }

    fn write_at_once(push: fn(&Inbox, u64, Outbound) -> Option<u64>) {
        const PACKETS: i32 = 5_000;
        let inbox = Inbox { slots: Slots::new(zeroed(16)), positions: &zeroed(1)[0] };
        let mut next = [0; 3];
        for writer in 0..3 {
            thread::spawn(move || {
                for number in 0..PACKETS {
                    while push(&inbox, writer.into(), numbered(writer, number)).is_none() {
                        thread::yield_now();
                    }
                }
            });
        }
        while next != [PACKETS; 3] {
            let Some((writer, packet)) = inbox.peek() else {
                thread::yield_now();
                continue;
            };
            assert_eq!(u64::from(packet.envelope.source), writer);
            assert_numbered(packet, next[writer as usize]);
            next[writer as usize] += 1;
            inbox.consume();
        }
        assert!(inbox.peek().is_none() && inbox.has_room());
    }
}
