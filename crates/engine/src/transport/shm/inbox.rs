//! A queue with many writers and one reader: the way by which any process of the node can reach this one.
//!
//! A writer claims a position by compare-and-swap and then fills its slot. Packets are read in the order of claiming.
//! So a writer that dies in [`Inbox::push`] after its swap blocks the inbox for all. Its death ends the job anyway.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::slot::{Outbound, Slots};
use crate::sys::atomic::AtomicU64;
use crate::sys::cpu::Padded;
use crate::transport::packet::Packet;

#[derive(Default)]
#[repr(C)]
pub struct Positions {
    claimed: Padded<AtomicU64>,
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
    fn each_writers_packets_arrive_whole_and_in_order() {
        const PACKETS: i32 = 5_000;
        let inbox = Inbox { slots: Slots::new(zeroed(16)), positions: &zeroed(1)[0] };
        let mut next = [0; 3];
        for writer in 0..3 {
            thread::spawn(move || {
                for number in 0..PACKETS {
                    while inbox.push(writer.into(), numbered(writer, number)).is_none() {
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
