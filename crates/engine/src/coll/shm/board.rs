//! The board on which a team's members post data for each other.
//!
//! Blocking collectives are sequences of *turns*, numbered alike on all members. In every turn every member posts to its
//! next slot: a stamp, its call's collective and length, and up to [`INLINE`] bytes in the same cache line. Longer data
//! goes in the member's cell for that slot. Each word has one writer, and readers never write.
//!
//! A member may run as many turns ahead of the slowest as it has slots, or cells if it writes to those, and no further:
//! that is all the buffering there is.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

use super::claim::{Lazy, SharedBlocks};
use super::slot::{self, INLINE, Notice, STAMP_SHIFT, Slot};
use crate::base::error::Result;
use crate::coll::Purpose;
use crate::coll::select::Collective;
use crate::coll::state::is_crowded;
use crate::datatype::Buffer;
use crate::object::{Space, Team};
use crate::progress;
use crate::sys::copy;
use crate::sys::cpu::{self, Padded};
use crate::sys::sync::Mutex;
use crate::transport::Doorbell;
use crate::transport::gauge::Gauge;
use crate::transport::shm::neighbor::Neighbor;
use crate::transport::writing::{LEAST_GAUGED, Policy};

/// How many cells of each size a member has, and how many slots.
const DEPTH: u64 = 32;

/// The slots of members that share their CPUs, where catching up takes a switch of processes. On 8 ranks and two cores
/// a flood of scans spends two thirds of its time on those with 32 slots (AMD EPYC, Zen 3).
const CROWDED_DEPTH: u64 = 256;

/// A member may read its latest turns, so many of them, so that it can post one piece before it takes the one before.
const OPEN_TURNS: u64 = 2;

/// A member tells how far it has come only this often, so that the line seldom moves.
const REPORT_EVERY: u64 = DEPTH / 4;

/// How many turns early the posts of a member that runs ahead are fetched: about one hand-over's worth.
const READ_AHEAD: u64 = 6;

/// The sizes of cells. A team claims each size when its calls have wanted it a few times.
const CELL_SIZES: [usize; 2] = [2 << 10, 32 << 10];

/// What follows the slots in one member's part of the board.
#[repr(C)]
pub struct Page {
    /// The member reads nothing of the turns up to this one any more.
    finished: Padded<AtomicU64>,
    /// How many nonblocking barriers the member has entered.
    pub barriers_entered: Padded<AtomicU64>,
    /// The member has left a call after a fault, while others might read its buffer.
    pub has_left: Padded<AtomicBool>,
    /// The sense-reversing barrier uses these two on the page of rank 0.
    pub arrivals: Padded<AtomicUsize>,
    pub sense: Padded<AtomicUsize>,
}

/// Where the members put data of up to `capacity` bytes.
#[derive(Clone, Copy)]
pub struct Cells<'a> {
    bases: &'a [*mut u8],
    stride: usize,
    pub capacity: usize,
    /// One less than their number.
    mask: u64,
    policy: &'a Mutex<Policy>,
}

impl Cells<'_> {
    /// Copies `len` of `buffer`'s packed bytes, from `offset` on, into a cell that [`Turn::post`] will post.
    ///
    /// # Safety
    /// As for [`Buffer::pack`].
    #[inline(always)]
    pub unsafe fn fill(self, into: *mut u8, buffer: Buffer, offset: usize, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match buffer.host_bytes() {
                Some(start) if len <= INLINE => copy::small(start.wrapping_add(offset), into, len),
                _ if len < LEAST_GAUGED => buffer.pack(offset, into, len),
                _ => self.fill_long(into, buffer, offset, len),
            }
        }
    }

    #[inline(never)]
    unsafe fn fill_long(self, into: *mut u8, buffer: Buffer, offset: usize, len: usize) {
        // SAFETY: the promise made to `fill`.
        unsafe { self.policy.lock().pack(buffer, offset, into, len) }
    }
}

/// One member's view of the board. A team's collectives are never concurrent, so its own counters are plain loads and
/// stores.
pub struct Board {
    pub rank: usize,
    /// The team's, by which a long wait is explained.
    context: u32,
    pages: SharedBlocks,
    /// Where the member's own part starts.
    own: AtomicPtr<Slot>,
    /// One less than the number of slots.
    mask: u64,
    /// By rank.
    pub members: Box<[&'static Neighbor]>,
    /// Those of the other members.
    doorbells: Box<[&'static Doorbell]>,
    turn: AtomicU64,
    /// The collective that the member is in.
    collective: AtomicUsize,
    /// All members are known to have finished this turn.
    all_finished: AtomicU64,
    cells: [Lazy<SharedBlocks>; CELL_SIZES.len()],
    policy: Mutex<Policy>,
    /// Rank 0 chooses by this whether long blocks are read by CMA.
    pub reading: Mutex<Gauge<2>>,
}

impl Board {
    /// The most data that goes in one turn.
    pub const LONGEST_POST: usize = CELL_SIZES[CELL_SIZES.len() - 1];

    fn depth(team: &Team) -> u64 {
        if is_crowded(team) { CROWDED_DEPTH } else { DEPTH }
    }

    /// What each member has to claim for it.
    pub fn bytes(team: &Team) -> usize {
        Self::depth(team) as usize * size_of::<Slot>() + size_of::<Page>()
    }

    pub fn new(team: &Team, pages: SharedBlocks) -> Self {
        let rank = team.rank();
        let members: Box<[_]> = team.group().peers().map(|peer| peer.neighbor().expect("its page is mapped")).collect();
        let doorbells =
            (0..members.len()).filter(|&other| other != rank).map(|other| members[other].doorbell()).collect();
        let (turn, collective, all_finished, cells, policy, reading) = Default::default();
        Self {
            rank,
            context: team.context(Space::User),
            own: AtomicPtr::new(pages.bases[rank].cast()),
            pages,
            mask: Self::depth(team) - 1,
            members,
            doorbells,
            turn,
            collective,
            all_finished,
            cells,
            policy,
            reading,
        }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.pages.bases.len()
    }

    /// The other ranks, starting above the caller's so that not all read the same member first.
    #[inline]
    pub fn others(&self) -> impl Iterator<Item = usize> + use<> {
        let (rank, size) = (self.rank, self.size());
        (rank + 1..rank + size).map(move |other| if other < size { other } else { other - size })
    }

    #[inline]
    pub fn page(&self, rank: usize) -> &Page {
        // SAFETY: the claim keeps a zeroed block of `Board::bytes` for each rank, and a page has only atomics.
        unsafe { &*self.pages.bases[rank].cast::<Slot>().add(self.mask as usize + 1).cast() }
    }

    /// Makes progress until `done`, which one `member`, or all, will bring about.
    #[inline]
    pub fn wait(&self, member: Option<usize>, done: impl FnMut() -> bool) -> Result {
        progress::wait_for(|| progress::Awaited::Collective { context: self.context, member }, done)
    }

    /// Says which collective the next turns belong to.
    #[inline]
    pub fn enter(&self, collective: Collective, purpose: Option<Purpose>) {
        self.collective.store(slot::code(collective, purpose), Relaxed);
    }

    /// Wakes the other members, after a write that they may be waiting for.
    #[inline]
    pub fn ring(&self) {
        self.doorbells.iter().for_each(|doorbell| doorbell.ring());
    }

    fn size_for(bytes: usize) -> usize {
        CELL_SIZES.iter().position(|&size| bytes <= size).unwrap_or(CELL_SIZES.len() - 1)
    }

    /// The smallest cells that hold `bytes`, or else the largest, if the team has claimed them.
    #[inline]
    pub fn cells(&self, bytes: usize) -> Option<Cells<'_>> {
        let policy = &self.policy;
        if bytes <= INLINE {
            let (bases, mask) = (&self.pages.bases, self.mask);
            return Some(Cells { bases, stride: size_of::<Slot>(), capacity: INLINE, mask, policy });
        }
        let size = Self::size_for(bytes);
        let (bases, capacity) = (&self.cells[size].get()?.bases, CELL_SIZES[size]);
        Some(Cells { bases, stride: capacity, capacity, mask: DEPTH - 1, policy })
    }

    /// Whether one of [`Board::cells`] holds all of `bytes`.
    #[inline]
    pub fn has_cells(&self, bytes: usize) -> bool {
        self.cells(bytes).is_some_and(|cells| bytes <= cells.capacity)
    }

    /// Notes that [`Board::cells`] had none for `bytes`. All members must call this at the same points.
    pub fn want_cells(&self, team: &Arc<Team>, bytes: usize) {
        let size = Self::size_for(bytes);
        self.cells[size].want(team, DEPTH as usize * CELL_SIZES[size], |claim| claim);
    }

    /// Begins the caller's next turn, once its slot and cells are free.
    #[inline]
    pub fn next_turn(&self) -> Result<Turn<'_>> {
        self.next_turn_within(DEPTH)
    }

    /// Like [`Board::next_turn`], for a caller that writes to no other cells than these.
    #[inline]
    pub fn next_turn_in(&self, cells: Cells) -> Result<Turn<'_>> {
        self.next_turn_within(cells.mask + 1)
    }

    /// Like [`Board::next_turn`], for a caller that writes to no cell.
    #[inline]
    pub fn next_bare_turn(&self) -> Result<Turn<'_>> {
        self.next_turn_within(self.mask + 1)
    }

    #[inline(always)]
    fn next_turn_within(&self, lead: u64) -> Result<Turn<'_>> {
        let number = self.turn.load(Relaxed) + 1;
        self.turn.store(number, Relaxed);
        if number.is_multiple_of(REPORT_EVERY) {
            // Release: pairs with the Acquire in `await_room`. Posting this turn rings the others.
            self.page(self.rank).finished.store(number - OPEN_TURNS, Release);
        }
        if number > self.all_finished.load(Relaxed) + lead {
            self.await_room(number, lead)?;
        }
        Ok(Turn { board: self, number })
    }

    #[inline(never)]
    fn await_room(&self, number: u64, lead: u64) -> Result {
        let slowest = || self.others().map(|rank| self.page(rank).finished.load(Acquire)).min().unwrap_or(number);
        self.wait(None, || {
            self.all_finished.store(slowest(), Relaxed);
            number <= self.all_finished.load(Relaxed) + lead
        })
    }
}

/// One turn of one member. It must be posted.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    board: &'a Board,
    number: u64,
}

impl Turn<'_> {
    #[inline]
    fn index(self, mask: u64) -> usize {
        slot::index(self.number, mask)
    }

    #[inline]
    fn slot(&self, rank: usize) -> &Slot {
        // SAFETY: each rank's block starts with that many slots, which began as zeros and have only an atomic and a cell.
        unsafe { &*self.board.pages.bases[rank].cast::<Slot>().add(self.index(self.board.mask)) }
    }

    #[inline]
    fn own_slot(&self) -> &Slot {
        // SAFETY: as in `slot`.
        unsafe { &*self.board.own.load(Relaxed).add(self.index(self.board.mask)) }
    }

    /// The cell of `rank`. The caller may write its own until it posts, and read any that was posted while the
    /// turn is one of its [`OPEN_TURNS`].
    #[inline]
    pub fn cell(self, cells: Cells, rank: usize) -> *mut u8 {
        cells.bases[rank].wrapping_add(self.index(cells.mask) * cells.stride)
    }

    /// The cell in which `rank` has posted `bytes`, if there are cells for so many.
    #[inline]
    pub fn posted_cell(self, rank: usize, bytes: usize) -> Option<*const u8> {
        self.board.cells(bytes).map(|cells| self.cell(cells, rank).cast_const())
    }

    /// The length that `rank` is known to have posted.
    #[inline]
    pub fn posted_length(self, rank: usize) -> usize {
        self.posted(rank).expect("it has posted").length()
    }

    /// Puts two words in the caller's slot, before it posts.
    pub fn write_words(self, words: [usize; 2]) {
        // SAFETY: a slot is aligned and has room, and nobody reads it before it is posted.
        unsafe { self.own_slot().data.get().cast::<[usize; 2]>().write(words) }
    }

    /// The words that `rank` has posted.
    pub fn words(self, rank: usize) -> [usize; 2] {
        // SAFETY: a slot is aligned and initialised, and stays as it was posted while the turn is open.
        unsafe { self.slot(rank).data.get().cast::<[usize; 2]>().read() }
    }

    /// Posts the turn, as part of a call whose data has `length` bytes.
    #[inline]
    pub fn post(self, length: usize) {
        let word = self.number << STAMP_SHIFT | self.notice(length).0;
        // Release: pairs with the Acquire in `posted`.
        self.own_slot().stamp_and_notice.store(word, Release);
        self.board.ring();
        // Taking the next slot back from its readers now halves the time of a flood of reductions.
        cpu::prefetch_for_write(std::ptr::from_ref(self.later(1).own_slot()).cast());
    }

    #[inline]
    fn later(self, turns: u64) -> Self {
        Self { number: self.number + turns, ..self }
    }

    #[inline]
    fn notice(self, length: usize) -> Notice {
        Notice::new(self.board.collective.load(Relaxed), length)
    }

    /// What `rank` has posted, if it has.
    #[inline]
    fn posted(self, rank: usize) -> Option<Notice> {
        let word = self.slot(rank).stamp_and_notice.load(Acquire);
        let notice = word ^ self.number << STAMP_SHIFT;
        (notice >> STAMP_SHIFT == 0).then_some(Notice(notice))
    }

    #[inline]
    fn await_post(self, rank: usize) -> Result<Notice> {
        self.posted(rank).map_or_else(|| self.wait_for(rank), Ok)
    }

    /// Like [`Turn::await_post`], for a `rank` that may be running ahead. While it is, its later posts are fetched early.
    #[inline]
    fn await_leader(self, rank: usize) -> Result<Notice> {
        let Some(notice) = self.posted(rank) else { return self.wait_for(rank) };
        cpu::prefetch(std::ptr::from_ref(self.later(READ_AHEAD).slot(rank)).cast());
        Ok(notice)
    }

    #[inline(never)]
    fn wait_for(self, rank: usize) -> Result<Notice> {
        let mut notice = None;
        self.board.wait(Some(rank), || {
            notice = self.posted(rank);
            notice.is_some()
        })?;
        Ok(notice.expect("the wait ended"))
    }

    /// Waits until `root` has posted, and gives its length. It fails if the root is in another collective.
    #[inline]
    pub fn await_root(self, root: usize) -> Result<usize> {
        let theirs = self.await_leader(root)?;
        let mine = self.notice(theirs.length());
        if theirs == mine { Ok(theirs.length()) } else { Err(theirs.mismatch(root, mine)) }
    }

    /// Waits until all members have posted. If their collectives or lengths differ, every member that calls this gets
    /// an error.
    #[inline]
    pub fn await_all(self, length: usize) -> Result {
        let mine = self.notice(length);
        self.compare_all(Self::await_post, |_| mine)
    }

    /// Waits until all members have posted, and shows each other's length. If their collectives differ, every member that
    /// calls this gets an error.
    #[inline]
    pub fn await_each(self, mut see: impl FnMut(usize)) -> Result {
        self.compare_all(Self::await_post, |theirs| {
            see(theirs.length());
            self.notice(theirs.length())
        })
    }

    /// Waits until the lower ranks have posted, which must be with the caller's collective and length.
    #[inline]
    pub fn await_lower(self, length: usize) -> Result {
        let mine = self.notice(length);
        let mut odd = None;
        self.find_odd(0..self.board.rank, Self::await_leader, |_| mine, &mut odd)?;
        odd.map_or(Ok(()), |(theirs, rank)| Err(Notice(theirs).mismatch(rank, mine)))
    }

    /// Like [`Turn::await_all`], when the others may be running ahead.
    #[inline]
    pub fn await_leaders(self, length: usize) -> Result {
        let mine = self.notice(length);
        self.compare_all(Self::await_leader, |_| mine)
    }

    #[inline(always)]
    fn compare_all(
        self,
        wait: impl Fn(Self, usize) -> Result<Notice>,
        mut expected: impl FnMut(Notice) -> Notice,
    ) -> Result {
        let mut odd = None;
        self.find_odd(self.board.others(), wait, &mut expected, &mut odd)?;
        self.board.all_finished.store(self.number.saturating_sub(OPEN_TURNS), Relaxed);
        odd.map_or(Ok(()), |(theirs, rank)| Err(Notice(theirs).mismatch(rank, expected(Notice(theirs)))))
    }

    /// Waits for the posts of `ranks`, and keeps in `odd` the greatest notice that is not as `expected`, with its rank.
    #[inline(always)]
    fn find_odd(
        self,
        ranks: impl Iterator<Item = usize>,
        wait: impl Fn(Self, usize) -> Result<Notice>,
        mut expected: impl FnMut(Notice) -> Notice,
        odd: &mut Option<(u64, usize)>,
    ) -> Result {
        for rank in ranks {
            let theirs = wait(self, rank)?;
            if theirs != expected(theirs) {
                *odd = (*odd).max(Some((theirs.0, rank)));
            }
        }
        Ok(())
    }

    /// Posts, and waits until all members have.
    #[inline]
    pub fn meet(self, length: usize) -> Result {
        self.post(length);
        self.await_all(length)
    }
}
