//! A queue with one writer and one reader, for a pair of processes that talk often.
//!
//! Each end keeps its position to itself. The reader publishes its own every quarter lap, and the writer looks at it
//! only when the ring seems full, so in the usual case the slot is the only line that moves between the cores.

use std::sync::atomic::Ordering::{Acquire, Release};

use super::slot::{Outbound, Slots};
use crate::sys::atomic::AtomicU64;
use crate::sys::cpu;
use crate::transport::packet::Packet;

/// How many slots ahead of its position the reader prefetches.
const READ_AHEAD: u64 = 6;

/// The shared part of a ring.
#[derive(Clone, Copy)]
pub struct Ring {
    pub slots: Slots,
    /// How many packets the reader is known to be done with.
    pub consumed: &'static AtomicU64,
}

pub struct Writer {
    ring: Ring,
    written: u64,
    /// The position at which the ring seems full.
    limit: u64,
}

impl Writer {
    /// # Safety
    /// The ring is unused, and gets no other writer.
    pub unsafe fn new(ring: Ring) -> Self {
        Self { ring, written: 0, limit: ring.slots.capacity() }
    }

    #[inline(always)]
    pub fn has_room(&mut self) -> bool {
        if self.written == self.limit {
            cpu::cold_path();
            self.limit = self.consumed() + self.ring.slots.capacity();
        }
        self.written != self.limit
    }

    /// Publishes a packet, unless the reader is a whole lap behind.
    #[inline(always)]
    pub fn push(&mut self, packet: Outbound) -> bool {
        if !self.has_room() {
            return false;
        }
        // SAFETY: there is room, and no other writer.
        unsafe { self.ring.slots.write(self.written, packet) };
        self.written += 1;
        true
    }

    pub fn written(&self) -> u64 {
        self.written
    }

    #[inline]
    pub fn consumed(&self) -> u64 {
        // Acquire: pairs with the Release in `Reader::consume`.
        self.ring.consumed.load(Acquire)
    }
}

pub struct Reader {
    ring: Ring,
    position: u64,
    /// The low bits of the position, which are zero at every quarter lap.
    quarter_mask: u64,
}

impl Reader {
    pub fn new(ring: Ring) -> Self {
        Self { ring, position: 0, quarter_mask: ring.slots.capacity().div_ceil(4) - 1 }
    }

    #[inline(always)]
    pub fn peek(&self) -> Option<Packet> {
        self.ring.slots.read(self.position)
    }

    /// How many packets have been consumed.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Makes the ring as new, once its writer has left.
    pub fn clear(self) {
        self.ring.slots.clear();
        self.ring.consumed.store(0, Release);
    }

    /// Passes the packet that `peek` gave, and says whether the writer was told. It always is if `urgent`.
    #[inline(always)]
    pub fn consume(&mut self, urgent: bool) -> bool {
        self.position += 1;
        // If the writer is well ahead, this hides a transfer. If not, the line is still here from the last lap.
        cpu::prefetch(std::ptr::from_ref(self.ring.slots.at(self.position + READ_AHEAD)).cast());
        let tell = urgent || self.position & self.quarter_mask == 0;
        if tell {
            self.ring.consumed.store(self.position, Release);
        }
        tell
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use proptest::prelude::*;

    use super::*;
    use crate::transport::shm::slot::testing::{assert_numbered, numbered, zeroed};

    fn ends(slots: usize) -> (Writer, Reader) {
        let ring = Ring { slots: Slots::new(zeroed(slots)), consumed: &zeroed(1)[0] };
        // SAFETY: the ring is new.
        (unsafe { Writer::new(ring) }, Reader::new(ring))
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn behaves_as_a_bounded_queue(shift in 0..5, pushes in prop::collection::vec(any::<bool>(), 0..2000)) {
            let capacity = 1 << shift;
            let (mut writer, mut reader) = ends(capacity as usize);
            let (mut written, mut read) = (0, 0);
            for push in pushes {
                if !push {
                    prop_assert_eq!(reader.peek().is_some(), read < written);
                    if let Some(packet) = reader.peek() {
                        assert_numbered(packet, read);
                        reader.consume(false);
                        read += 1;
                    }
                } else if writer.push(numbered(0, written)) {
                    written += 1;
                    prop_assert!(written - read <= capacity);
                } else {
                    prop_assert!(written - read > capacity * 3 / 4);
                }
            }
        }
    }

    #[test]
    fn packets_cross_between_threads_whole_and_in_order() {
        const PACKETS: i32 = 50_000;
        let (mut writer, mut reader) = ends(64);
        let writing = thread::spawn(move || {
            for number in 0..PACKETS {
                while !writer.push(numbered(0, number)) {
                    thread::yield_now();
                }
            }
        });
        for number in 0..PACKETS {
            while reader.peek().is_none() {
                thread::yield_now();
            }
            assert_numbered(reader.peek().unwrap(), number);
            reader.consume(false);
        }
        writing.join().unwrap();
    }
}
