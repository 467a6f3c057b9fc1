//! The message that a member sends up or down in a round, as a stream of bytes of any length.
//!
//! A short one lies in the slot. A longer one goes through the writer's ring, in chunks that its readers take while it
//! writes the next, and the slot says where it starts. Positions in a ring only grow.

use std::sync::atomic::Ordering::Release;

use super::board::{Direction, IN_RING, LONGEST, Outcome, RING, Round, observe};
use super::seat::Link;
#[cfg(test)]
use super::tests::note_reads;
use crate::coll::shm::slot::{INLINE, Notice};
use crate::datatype::Buffer;
use crate::sys::copy::{self, LINE};

/// A writer tells how far it has come after so many bytes, and so does a reader.
const CHUNK: u64 = 8 << 10;

/// What the slot of a message in the ring holds.
#[derive(Clone, Copy)]
#[repr(C)]
struct Header {
    start: u64,
    end: u64,
    written: u64,
}

/// A member's side of what it writes in one direction.
pub struct Outlet {
    /// All readers are known to be done with this round.
    pub all_done: u64,
    /// Where the messages of the latest rounds start in the ring.
    starts: Box<[u64]>,
    /// Where the latest message in the ring ends, and how far it is written and has been announced.
    end: u64,
    position: u64,
    announced: u64,
    /// The ring is known to be free below this.
    limit: u64,
    /// For a message in the slot: how much is written, and its size.
    in_slot: Option<(usize, usize)>,
}

impl Outlet {
    pub fn new(slots: usize) -> Self {
        let starts = vec![0; slots].into();
        Self { all_done: 0, starts, end: 0, position: 0, announced: 0, limit: RING as u64, in_slot: None }
    }

    #[inline]
    pub fn begin_round(&mut self, number: u64) {
        self.position = self.end.next_multiple_of(LINE as u64);
        self.starts[number as usize & (self.starts.len() - 1)] = self.position;
    }

    #[inline]
    fn start(&self, number: u64) -> u64 {
        self.starts[number as usize & (self.starts.len() - 1)]
    }
}

/// A member's side of the message that it reads from one neighbor.
#[derive(Default)]
pub struct Inlet {
    /// The address of the slot's data or of the ring.
    base: usize,
    /// The round, if the message is in the ring.
    ring_round: u64,
    position: u64,
    end: u64,
    /// How far it is known to be written, and how far the writer has been told that it is read.
    written: u64,
    taken: u64,
}

impl Inlet {
    /// Whether it has had a message in the ring in this round.
    #[inline]
    pub fn is_in(&self, number: u64) -> bool {
        self.ring_round == number
    }

    #[inline]
    pub fn left(&self) -> usize {
        (self.end - self.position) as usize
    }
}

#[cfg(not(test))]
#[inline(always)]
fn note_reads(_: *const u8, _: usize) {}

/// How many of `most` bytes from `position` on come before the next multiple of [`CHUNK`], and so lie together.
#[inline]
fn within_chunk(position: u64, most: usize) -> usize {
    most.min((CHUNK - position % CHUNK) as usize)
}

/// # Safety
/// As for [`copy::bulk`], and the two do not overlap.
#[inline(always)]
pub unsafe fn copy_bytes(from: *const u8, into: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe { if len <= LINE { copy::small(from, into, len) } else { copy::bulk(from, into, len) } }
}

/// Writing. Nothing is written in a direction that has no readers.
impl Round<'_> {
    /// Begins a message. All its `size` bytes must be written.
    #[inline]
    pub fn start(&mut self, direction: Direction, size: usize) {
        if self.readers(direction).is_empty() {
            return;
        }
        let outlet = &mut self.ledger.outlets[direction as usize];
        outlet.in_slot = (size <= INLINE).then_some((0, size));
        if size > INLINE {
            (outlet.end, outlet.announced) = (outlet.position + size as u64, outlet.position);
        } else if size == 0 {
            self.post(direction, 0);
        }
    }

    /// Writes the next `len` bytes. `fill` is given where some go, how many came before them, and their number.
    #[inline]
    fn write_with(&mut self, direction: Direction, len: usize, fill: impl Fn(*mut u8, usize, usize)) -> Outcome {
        if len == 0 || self.readers(direction).is_empty() {
            return Ok(());
        }
        let Some((written, size)) = self.ledger.outlets[direction as usize].in_slot else {
            return self.write_to_ring(direction, len, &fill);
        };
        assert!(written + len <= size);
        fill(self.own_slot(direction).data.get().cast::<u8>().wrapping_add(written), 0, len);
        self.ledger.outlets[direction as usize].in_slot = Some((written + len, size));
        if written + len == size {
            self.post(direction, size);
        }
        Ok(())
    }

    fn write_to_ring(&mut self, direction: Direction, len: usize, fill: &dyn Fn(*mut u8, usize, usize)) -> Outcome {
        let (ring, mut offset) = (self.own().rings[direction as usize].get().cast::<u8>(), 0);
        while offset < len {
            let Outlet { position, end, limit, .. } = self.ledger.outlets[direction as usize];
            let piece = within_chunk(position, len - offset);
            let reached = position + piece as u64;
            assert!(reached <= end);
            if reached > limit {
                self.await_room(direction, reached)?;
            }
            fill(ring.wrapping_add(position as usize % RING), offset, piece);
            offset += piece;
            self.ledger.outlets[direction as usize].position = reached;
            if reached == end || reached.is_multiple_of(CHUNK) {
                self.announce(direction);
            }
        }
        Ok(())
    }

    /// Waits until the ring is free below `wanted`.
    fn await_room(&mut self, direction: Direction, wanted: u64) -> Outcome {
        let (outlet, mut limit) = (&self.ledger.outlets[direction as usize], u64::MAX);
        for link in self.readers(direction) {
            let lower = if direction == Direction::Up { self.own() } else { self.part(link) };
            let free_below = || {
                let needed = match observe(&self.part(link).done[direction as usize]) {
                    done if done >= self.number => outlet.end,
                    done => outlet.start(done + 1).max(observe(&lower.taken[direction as usize])),
                };
                needed + RING as u64
            };
            self.wait(link, || free_below() >= wanted)?;
            limit = limit.min(free_below());
        }
        self.ledger.outlets[direction as usize].limit = limit;
        Ok(())
    }

    fn announce(&mut self, direction: Direction) {
        let outlet = &mut self.ledger.outlets[direction as usize];
        let header = Header { start: outlet.start(self.number), end: outlet.end, written: outlet.position };
        if std::mem::replace(&mut outlet.announced, header.written) == header.start {
            // SAFETY: the slot is aligned and has room, and nobody reads it before it is posted.
            unsafe { self.own_slot(direction).data.get().cast::<Header>().write(header) };
            self.post(direction, IN_RING);
        } else {
            // Release: pairs with `observe` in `await_data`.
            self.own().written[direction as usize].store(header.written, Release);
            self.wake_readers(direction);
        }
    }

    /// # Safety
    /// `from` has `len` bytes.
    #[inline]
    pub unsafe fn write(&mut self, direction: Direction, from: *const u8, len: usize) -> Outcome {
        // SAFETY: the caller's promise, and the stream has room for what it asks for.
        self.write_with(direction, len, |into, offset, len| unsafe { copy_bytes(from.add(offset), into, len) })
    }

    /// Writes `len` of a buffer's packed bytes, from `start` on.
    #[inline]
    pub fn write_part(&mut self, direction: Direction, buffer: Buffer, start: usize, len: usize) -> Outcome {
        assert!(start + len <= buffer.bytes());
        // SAFETY: the piece is within the buffer, and the stream has room for what it asks for.
        self.write_with(direction, len, |into, offset, len| unsafe { buffer.pack(start + offset, into, len) })
    }

    #[inline]
    pub fn write_buffer(&mut self, direction: Direction, buffer: Buffer) -> Outcome {
        self.write_part(direction, buffer, 0, buffer.bytes())
    }

    /// Sends a whole message.
    ///
    /// # Safety
    /// As for [`Round::write`].
    #[inline]
    pub unsafe fn send(&mut self, direction: Direction, from: *const u8, len: usize) -> Outcome {
        self.start(direction, len);
        // SAFETY: the caller's promise.
        unsafe { self.write(direction, from, len) }
    }
}

/// Reading.
impl Round<'_> {
    #[inline]
    fn open_any(&mut self, link: Link) -> Outcome<(Notice, usize)> {
        let (notice, content, slot) = self.await_post(link)?;
        let ring = self.part(link).rings[self.direction_of(link) as usize].get();
        let (base, ring_round, Header { start, end, written }) = if content == IN_RING {
            // SAFETY: that is what the slot holds until this member is done with the round.
            (ring.expose_provenance(), self.number, unsafe { slot.data.get().cast::<Header>().read() })
        } else {
            (slot.data.get().expose_provenance(), 0, Header { start: 0, end: content as u64, written: content as u64 })
        };
        self.ledger.inlets[link] = Inlet { base, ring_round, position: start, end, written, taken: start };
        Ok((notice, (end - start) as usize))
    }

    /// Waits for the message of a neighbor whose collective and length must be this member's, and gives its size.
    #[inline]
    pub fn open(&mut self, link: Link) -> Outcome<usize> {
        let (theirs, size) = self.open_any(link)?;
        if theirs == self.notice { Ok(size) } else { Err(self.discord(link, theirs)) }
    }

    /// Like [`Round::open`], for a message that must have `size` bytes.
    #[inline]
    pub fn open_exactly(&mut self, link: Link, size: usize) -> Outcome {
        if self.open(link)? == size { Ok(()) } else { Err(self.discord(link, self.notice)) }
    }

    /// Like [`Round::open`], but this member takes on the neighbor's length.
    #[inline]
    pub fn follow(&mut self, link: Link) -> Outcome<usize> {
        let (theirs, size) = self.open_any(link)?;
        if theirs.collective() != self.notice.collective() {
            return Err(self.discord(link, theirs));
        }
        self.notice = theirs;
        Ok(size)
    }

    /// Sets the length that this member's posts tell.
    pub fn adopt(&mut self, length: usize) {
        self.notice = Notice::new(self.notice.collective(), length.min(LONGEST));
    }

    /// Opens the message of each child, whose size must be what `size` says for its link.
    #[inline]
    pub fn open_children(&mut self, size: impl Fn(Link) -> usize) -> Outcome {
        self.readers(Direction::Down).try_for_each(|link| self.open_exactly(link, size(link)))?;
        self.note_arrival_of_readers(Direction::Down);
        Ok(())
    }

    /// Reads the next `len` bytes. `take` is given where some are, how many came before them, and their number.
    #[inline]
    pub fn read_with(
        &mut self,
        link: Link,
        len: usize,
        mut take: impl FnMut(&mut Self, *const u8, usize, usize) -> Outcome,
    ) -> Outcome {
        assert!(len <= self.ledger.inlets[link].left());
        let mut offset = 0;
        while offset < len {
            let inlet = &self.ledger.inlets[link];
            if inlet.position >= inlet.written || inlet.position - inlet.taken >= CHUNK {
                self.await_data(link)?;
            }
            let inlet = &mut self.ledger.inlets[link];
            // A chunk is announced whole.
            let piece = within_chunk(inlet.position, len - offset);
            let from = std::ptr::with_exposed_provenance(inlet.base + inlet.position as usize % RING);
            inlet.position += piece as u64;
            note_reads(from, piece);
            take(self, from, offset, piece)?;
            offset += piece;
        }
        Ok(())
    }

    /// Gives back the room of what has been read, if that is a chunk, and waits until the next byte is written.
    fn await_data(&mut self, link: Link) -> Outcome {
        let direction = self.direction_of(link);
        let Inlet { position, mut written, taken, .. } = self.ledger.inlets[link];
        if position - taken >= CHUNK {
            let lower = if direction == Direction::Up { self.part(link) } else { self.own() };
            // Release: pairs with `observe` in `await_room`.
            lower.taken[direction as usize].store(position, Release);
            self.ledger.inlets[link].taken = position;
            self.wake(link);
        }
        if position >= written {
            let counter = &self.part(link).written[direction as usize];
            self.wait(link, || {
                written = observe(counter);
                written > position
            })?;
            self.ledger.inlets[link].written = written;
        }
        Ok(())
    }

    /// # Safety
    /// `into` has room for `len` bytes.
    #[inline]
    pub unsafe fn read(&mut self, link: Link, into: *mut u8, len: usize) -> Outcome {
        self.read_with(link, len, |_, from, offset, len| {
            // SAFETY: the caller's promise, and the stream has what it gives.
            unsafe { copy_bytes(from, into.add(offset), len) };
            Ok(())
        })
    }

    /// Passes on the next `len` bytes, and then shows them to `keep`, which is called like the `take` of
    /// [`Round::read_with`].
    #[inline]
    pub fn relay(
        &mut self,
        link: Link,
        directions: &[Direction],
        len: usize,
        mut keep: impl FnMut(*const u8, usize, usize),
    ) -> Outcome {
        self.read_with(link, len, |round, from, offset, len| {
            // SAFETY: the stream has what it gives.
            directions.iter().try_for_each(|&direction| unsafe { round.write(direction, from, len) })?;
            keep(from, offset, len);
            Ok(())
        })
    }

    pub fn skip(&mut self, link: Link, len: usize) {
        assert!(len <= self.ledger.inlets[link].left());
        self.ledger.inlets[link].position += len as u64;
    }
}
