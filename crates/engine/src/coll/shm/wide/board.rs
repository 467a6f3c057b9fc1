//! The memory of a wide board, and the rounds in which its members post to their parents and children.
//!
//! A call is one *round*, numbered alike on all members. In every round each member posts one message up and one down,
//! whatever its call, even if only to say that it has nothing. What it posts up never waits for what comes down. So
//! members whose calls differ meet a [`Discord`] and never wait for each other.
//!
//! Each word has one writer. A member may be as many rounds ahead of a neighbor as it has slots, and as many bytes as
//! its ring holds: that is all the buffering there is.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::seat::{Link, Seat};
use super::stream::{Inlet, Outlet};
#[cfg(test)]
use super::tests::{note_read, wait_for};
use crate::base::error::{Error, Result};
use crate::coll::shm::slot::{self, INCONSISTENT, Notice, STAMP_SHIFT, Slot};
use crate::error;
use crate::progress::Awaited;
#[cfg(not(test))]
use crate::progress::wait_for;
use crate::sys::cpu::{self, Padded};
use crate::sys::sync::Mutex;
use crate::transport::Doorbell;

/// The most slots that a member has for each direction.
pub const MOST_SLOTS: usize = 256;

/// The bytes of a member's ring for each direction.
pub const RING: usize = 128 << 10;

/// A member that has run out of slots is woken only this often, so that it finds several.
const WAKE_EVERY: u64 = 8;

/// Working memory beyond this is given back after the call.
const KEPT_SCRATCH: usize = 256 << 10;

/// The upper bits of a notice's length say what the slot holds: so many bytes, [`IN_RING`] or [`DISCORD`].
const CONTENT_SHIFT: u32 = 42;
const CONTENT_MASK: u64 = 63;
pub const IN_RING: usize = 62;
const DISCORD: usize = 63;

/// The longest length that a notice tells apart.
pub const LONGEST: usize = (1 << CONTENT_SHIFT) - 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Up,
    Down,
}

/// One member's memory. The arrays are by [`Direction`].
#[repr(C)]
pub struct Part {
    /// The member reads no more of the posts that came in this direction, up to this round.
    pub done: [Padded<AtomicU64>; 2],
    /// How far the member has written its ring.
    pub written: [Padded<AtomicU64>; 2],
    /// How far the parent has read the member's ring, and how far the member has read its parent's.
    pub taken: [Padded<AtomicU64>; 2],
    /// The member for which it waited last.
    awaited: Padded<AtomicUsize>,
    slots: [[Slot; MOST_SLOTS]; 2],
    pub rings: [UnsafeCell<[u8; RING]>; 2],
}

/// The way to a member.
#[derive(Clone, Copy)]
pub struct Port {
    pub part: *const Part,
    pub doorbell: &'static Doorbell,
}

// SAFETY: it only names shared memory, whose users order their accesses.
unsafe impl Send for Port {}
// SAFETY: as for `Send`.
unsafe impl Sync for Port {}

/// What a rank says of its call.
#[derive(Clone, Copy)]
#[repr(C)]
struct Side(Notice, usize);

/// Two ranks whose calls differ. If they say the same, the first had nothing for a member that needed something.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Discord([Side; 2]);

/// Why a member cannot go on with a round.
pub enum Fault {
    Discord(Discord),
    /// The others are only told that it has failed.
    Own(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Own(error)
    }
}

pub type Outcome<T = ()> = std::result::Result<T, Fault>;

/// A member's working memory.
#[derive(Default)]
pub struct Scratch {
    bytes: Vec<u8>,
    pub bounds: Vec<usize>,
}

impl Scratch {
    /// Room for `len` bytes. What it held stays, but may move.
    #[inline]
    pub fn room(&mut self, len: usize) -> *mut u8 {
        if self.bytes.len() < len {
            self.bytes.resize(len, 0);
        }
        self.bytes.as_mut_ptr()
    }
}

/// What a member remembers from round to round.
pub struct Ledger {
    number: u64,
    /// By direction.
    pub outlets: [Outlet; 2],
    /// By link.
    pub inlets: Box<[Inlet]>,
}

/// One member's view of the board.
pub struct WideBoard {
    pub seat: Seat,
    /// The team's, by which a long wait is explained.
    context: u32,
    /// By link, and then the member's own.
    ports: Box<[Port]>,
    /// One less than the number of slots in use.
    mask: u64,
    state: Mutex<(Ledger, Scratch)>,
}

impl WideBoard {
    /// `slots` is a power of two that all members agree on.
    ///
    /// # Safety
    /// Each port has a zeroed [`Part`] that outlives the board: those of the seat's neighbors, and then its own.
    pub unsafe fn new(seat: Seat, ports: Box<[Port]>, slots: usize, context: u32) -> Self {
        assert!(slots.is_power_of_two() && slots <= MOST_SLOTS && ports.len() == seat.neighbors.len() + 1);
        let inlets = seat.neighbors.iter().map(|_| Inlet::default()).collect();
        let ledger = Ledger { number: 0, outlets: [Outlet::new(slots), Outlet::new(slots)], inlets };
        Self { seat, context, ports, mask: slots as u64 - 1, state: Mutex::new((ledger, Scratch::default())) }
    }

    /// Runs a round of a call whose collective has this [code](slot::code), and whose data has `length` bytes.
    #[inline]
    pub fn round<T>(
        &self,
        (code, length): (usize, usize),
        body: impl FnOnce(&mut Round, &mut Scratch) -> Outcome<T>,
    ) -> Result<T> {
        let (ledger, scratch) = &mut *self.state.lock();
        ledger.number += 1;
        let (number, notice) = (ledger.number, Notice::new(code, length.min(LONGEST)));
        let mut round = Round {
            seat: &self.seat,
            board: self,
            ledger,
            number,
            notice,
            unposted: [false; 2],
            may_hold_up_child: true,
        };
        round.begin()?;
        let outcome = body(&mut round, scratch);
        round.end(outcome.as_ref().err());
        if scratch.bytes.len() > KEPT_SCRATCH {
            scratch.bytes = Vec::new();
        }
        outcome.map_err(|fault| round.explain(fault))
    }
}

/// One member's part in one round.
pub struct Round<'a> {
    pub seat: &'a Seat,
    board: &'a WideBoard,
    pub ledger: &'a mut Ledger,
    pub number: u64,
    pub notice: Notice,
    /// By direction.
    unposted: [bool; 2],
    /// Whether a child may be waiting for room, with a message that this member has neither opened nor turned down.
    may_hold_up_child: bool,
}

#[cfg(not(test))]
#[inline(always)]
fn note_read(_: *const u8) {}

/// Reads a word that another member writes.
#[inline(always)]
pub fn observe(word: &AtomicU64) -> u64 {
    note_read(word.as_ptr().cast());
    // Acquire: pairs with the Release of the word's one writer.
    word.load(Acquire)
}

impl<'a> Round<'a> {
    #[inline]
    pub fn part(&self, link: Link) -> &'a Part {
        // SAFETY: the promise made to `WideBoard::new`. A part has only atomics and cells.
        unsafe { &*self.board.ports[link].part }
    }

    #[inline]
    pub fn own(&self) -> &'a Part {
        self.part(self.seat.neighbors.len())
    }

    /// The links that read what this member posts in a direction.
    #[inline]
    pub fn readers(&self, direction: Direction) -> std::ops::Range<Link> {
        match direction {
            Direction::Up => self.seat.children.len()..self.seat.neighbors.len(),
            Direction::Down => 0..self.seat.children.len(),
        }
    }

    /// The direction in which a link's posts come to this member.
    #[inline]
    pub fn direction_of(&self, link: Link) -> Direction {
        if link < self.seat.children.len() { Direction::Up } else { Direction::Down }
    }

    #[inline]
    fn slot(&self, part: &'a Part, direction: Direction, number: u64) -> &'a Slot {
        &part.slots[direction as usize][slot::index(number, self.board.mask)]
    }

    /// The slot that this member is about to post.
    #[inline]
    pub fn own_slot(&self, direction: Direction) -> &'a Slot {
        self.slot(self.own(), direction, self.number)
    }

    /// Makes progress until a neighbor has made `done` true.
    #[inline]
    pub fn wait(&self, link: Link, mut done: impl FnMut() -> bool) -> Result {
        if done() { Ok(()) } else { self.wait_long(link, &mut done) }
    }

    #[inline(never)]
    fn wait_long(&self, link: Link, done: &mut dyn FnMut() -> bool) -> Result {
        let member = self.seat.neighbors[link];
        // Arming the doorbell publishes this.
        self.own().awaited.store(member, Relaxed);
        wait_for(|| Awaited::Collective { context: self.board.context, member: Some(member) }, done)
    }

    /// Wakes a neighbor if it sleeps in a wait for this member.
    #[inline]
    pub fn wake(&self, link: Link) {
        self.board.ports[link].doorbell.ring_if(|| self.part(link).awaited.load(Relaxed) == self.seat.member);
    }

    #[inline]
    pub fn wake_readers(&self, direction: Direction) {
        self.readers(direction).for_each(|link| self.wake(link));
    }

    /// Waits until this round's slots are free.
    #[inline]
    fn begin(&mut self) -> Result {
        let needed = self.number.saturating_sub(self.board.mask + 1);
        for direction in [Direction::Up, Direction::Down] {
            if self.readers(direction).is_empty() {
                continue;
            }
            if self.ledger.outlets[direction as usize].all_done < needed {
                let mut slowest = u64::MAX;
                for link in self.readers(direction) {
                    let done = &self.part(link).done[direction as usize];
                    self.wait(link, || observe(done) >= needed)?;
                    slowest = slowest.min(observe(done));
                }
                self.ledger.outlets[direction as usize].all_done = slowest;
            }
            self.ledger.outlets[direction as usize].begin_round(self.number);
            self.unposted[direction as usize] = true;
        }
        Ok(())
    }

    /// Posts this member's slot, which holds `content`.
    #[inline]
    pub fn post(&mut self, direction: Direction, content: usize) {
        debug_assert!(self.unposted[direction as usize]);
        self.unposted[direction as usize] = false;
        let word = self.number << STAMP_SHIFT | (content as u64) << CONTENT_SHIFT | self.notice.0;
        // Release: pairs with `observe` in `await_post`.
        self.own_slot(direction).stamp_and_notice.store(word, Release);
        self.wake_readers(direction);
        cpu::prefetch_for_write(std::ptr::from_ref(self.slot(self.own(), direction, self.number + 1)).cast());
    }

    /// Waits for a neighbor's post, and gives its notice, what its slot holds, and the slot.
    #[inline]
    pub fn await_post(&mut self, link: Link) -> Outcome<(Notice, usize, &'a Slot)> {
        let slot = self.slot(self.part(link), self.direction_of(link), self.number);
        let mut word = 0;
        self.wait(link, || {
            word = observe(&slot.stamp_and_notice) ^ self.number << STAMP_SHIFT;
            word >> STAMP_SHIFT == 0
        })?;
        if Some(link) == self.seat.parent() {
            self.note_arrival_of_readers(Direction::Up);
        }
        let content = (word >> CONTENT_SHIFT & CONTENT_MASK) as usize;
        if content == DISCORD {
            // SAFETY: that is what the slot holds until this member is done with the round.
            let Discord(sides) = unsafe { slot.data.get().cast::<Discord>().read() };
            let odd = sides.into_iter().find(|&Side(notice, _)| notice != self.notice);
            return Err(Fault::Discord(Discord(odd.map_or(sides, |odd| [odd, self.side()]))));
        }
        Ok((Notice(word & !(CONTENT_MASK << CONTENT_SHIFT)), content, slot))
    }

    /// Notes that all who read a direction have posted in this round, and so are done with the last.
    #[inline]
    pub fn note_arrival_of_readers(&mut self, direction: Direction) {
        self.ledger.outlets[direction as usize].all_done = self.number - 1;
        self.may_hold_up_child &= direction == Direction::Up;
    }

    fn side(&self) -> Side {
        Side(self.notice, self.seat.rank())
    }

    /// The fault of a member whose neighbor has posted something that does not suit its own call.
    #[cold]
    pub fn discord(&self, link: Link, theirs: Notice) -> Fault {
        Fault::Discord(Discord([Side(theirs, self.seat.ranks[self.seat.neighbors[link]]), self.side()]))
    }

    /// Says that this member reads nothing that comes in a direction. Its post down, which is yet to come, wakes a
    /// child that waits for this.
    #[inline]
    pub fn ignore(&mut self, direction: Direction) {
        self.may_hold_up_child &= direction == Direction::Down;
        self.finish_with(direction);
    }

    #[inline]
    fn finish_with(&self, direction: Direction) {
        // Release: pairs with `observe` in `begin` and in the outlet, before the slot or ring is written again.
        self.own().done[direction as usize].store(self.number, Release);
        if direction == Direction::Down {
            self.wake_readers(Direction::Up);
        }
    }

    /// Says that this member has nothing to send in a direction, unless it has posted there.
    #[inline]
    pub fn stand_aside(&mut self, direction: Direction) {
        self.post_discord(direction, Discord([self.side(); 2]));
    }

    #[inline]
    fn post_discord(&mut self, direction: Direction, discord: Discord) {
        const { assert!(size_of::<Discord>() <= slot::INLINE) };
        if self.unposted[direction as usize] {
            // SAFETY: the slot is aligned and has room, and nobody reads it before it is posted.
            unsafe { self.own_slot(direction).data.get().cast::<Discord>().write(discord) };
            self.post(direction, DISCORD);
        }
    }

    #[inline]
    fn end(&mut self, fault: Option<&Fault>) {
        let discord = match fault {
            None => Discord([self.side(); 2]),
            Some(Fault::Discord(discord)) => *discord,
            // Every member will hear of it, and none takes another round.
            Some(Fault::Own(error)) if error.is_fault() => return,
            Some(Fault::Own(_)) => {
                Discord([Side(Notice::new(self.notice.collective(), INCONSISTENT), self.seat.rank()); 2])
            }
        };
        for direction in [Direction::Up, Direction::Down] {
            self.post_discord(direction, discord);
            self.finish_with(direction);
        }
        // A child may be waiting for the room that this has made.
        let has_read_a_ring = self.ledger.inlets[self.readers(Direction::Down)].iter().any(|it| it.is_in(self.number));
        if has_read_a_ring || self.may_hold_up_child || self.number.is_multiple_of(WAKE_EVERY) {
            self.wake_readers(Direction::Down);
        }
    }

    #[cold]
    pub fn explain(&self, fault: Fault) -> Error {
        let Side(theirs, rank) = match fault {
            Fault::Own(error) => return error,
            Fault::Discord(Discord([odd, _])) => odd,
        };
        if theirs == self.notice {
            error!(NotSame, "rank {rank} has another root, operation or counts")
        } else if theirs == Notice::new(self.notice.collective(), INCONSISTENT) {
            error!(NotSame, "rank {rank} has met a wrong count")
        } else {
            theirs.mismatch(rank, self.notice)
        }
    }
}
