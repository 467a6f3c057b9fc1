//! A process's lanes: naming and entering one, and choosing which of them a thread polls.
//!
//! There is only the first until a program that has asked for `MPI_THREAD_MULTIPLE` makes communicators. A thread then
//! polls the lanes that it has just been in. It *sweeps* the others now and then, but passes over any that another
//! thread polls. `docs/internals/progress.md` has the design.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration;
use std::{hint, iter, thread};

use super::lane::Lane;
use super::matching::Pattern;
use super::request::Request;
use crate::object::{Route, Team};
use crate::runtime::{call, worker};
use crate::sys::biased_lock::{BiasedLock, Guard};
use crate::sys::cpu::{self, Padded};
use crate::sys::futex;
use crate::sys::timer::{self, nanoseconds};
use crate::transport::shm::control::{self, MOST_LANES};
use crate::transport::shm::presence::Workload;
use crate::transport::{Peer, fabric};

/// A thread thinks of the other lanes once in so many polls.
const POLLS_PER_SWEEP: u32 = 16;

/// A lane that nobody has polled for this long has been left by its thread.
const SWEEP_PERIOD: u64 = nanoseconds(Duration::from_micros(50));

/// How often a sweep also takes in the lanes that have nothing pending, for which no sender has been held up.
const THOROUGH_PERIOD: u64 = nanoseconds(Duration::from_millis(10));

struct Place {
    lock: BiasedLock<Option<Lane>>,
    /// A thread that uses the lane has polled it since the last sweep.
    is_fresh: AtomicBool,
}

static PLACES: [Padded<Place>; MOST_LANES] =
    [const { Padded(Place { lock: BiasedLock::new(None), is_fresh: AtomicBool::new(false) }) }; _];

/// Read in every call, and hardly ever written.
struct Census {
    /// The bits of the lanes that are open.
    open: AtomicU32,
    /// The thread that opened the first lane.
    founder: AtomicUsize,
    /// Another thread of the program's has been in a lane, and in one but the first.
    has_threads: AtomicBool,
    has_spread: AtomicBool,
}

static CENSUS: Padded<Census> = Padded(Census {
    open: AtomicU32::new(0),
    founder: AtomicUsize::new(0),
    has_threads: AtomicBool::new(false),
    has_spread: AtomicBool::new(false),
});

/// The times of the last sweep and the last thorough one.
static SWEPT: Padded<[AtomicU64; 2]> = Padded([const { AtomicU64::new(0) }; 2]);

thread_local! {
    /// The lanes that the thread has entered since it last polled, but for the first by its short way.
    static VISITED: Cell<Lanes> = const { Cell::new(Lanes::NONE) };
    static POLLS_TO_SWEEP: Cell<u32> = const { Cell::new(0) };
    /// Only debug builds keep it.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Names a lane that is open. The layers above find it through the object that they work on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaneId(u8);

/// A set of lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lanes(u32);

impl Lanes {
    pub const NONE: Self = Self(0);
    pub const FIRST: Self = Self(1);

    pub fn with(self, lane: LaneId) -> Self {
        Self(self.0 | 1 << lane.0)
    }

    fn has(self, lane: LaneId) -> bool {
        self.with(lane) == self
    }

    pub fn iter(mut self) -> impl Iterator<Item = LaneId> {
        iter::from_fn(move || {
            let lane = (self.0 != 0).then(|| LaneId(self.0.trailing_zeros() as u8))?;
            self.0 &= self.0 - 1;
            Some(lane)
        })
    }
}

/// Whether the library has ever been initialised.
#[inline(always)]
pub fn is_open() -> bool {
    open_lanes() != Lanes::NONE
}

#[inline(always)]
pub fn has_several_lanes() -> bool {
    open_lanes().0 > Lanes::FIRST.0
}

#[inline(always)]
fn open_lanes() -> Lanes {
    // Acquire: pairs with the Release in `LaneId::open`.
    Lanes(CENSUS.open.load(Acquire))
}

/// Whether the program has called MPI from more than one thread.
#[inline(always)]
pub(super) fn has_threads() -> bool {
    CENSUS.has_threads.load(Relaxed)
}

impl LaneId {
    /// The lane of the predefined communicators, of windows and files, and of all that involves another node or job.
    pub const FIRST: Self = Self(0);

    /// For work that belongs to the whole process.
    pub fn all() -> impl Iterator<Item = Self> {
        open_lanes().iter()
    }

    /// Makes the lane with this number, unless it is open.
    pub(super) fn open<E>(number: u8, make: impl FnOnce(Self) -> Result<Lane, E>) -> Result<Self, E> {
        let (id, settings) = (Self(number), skein_settings::get());
        if open_lanes().has(id) {
            return Ok(id);
        }
        if id == Self::FIRST {
            CENSUS.founder.store(cpu::thread_id(), Relaxed);
        }
        // Without the bias, small sends take no short cut, and so can be made to wait.
        if !settings.transport.biased_lock || settings.tools.makes_sends_synchronous() {
            id.lock().revoke();
        }
        id.lock().with(|place| {
            if place.is_none() {
                *place = Some(make(id)?);
            }
            Ok(())
        })?;
        control::own().presence.note_lane(id.number());
        CENSUS.open.fetch_or(1 << number, Release);
        Ok(id)
    }

    /// Whether a peer that this lane has sent to reads it. One that failed to make the lane's communicator does not.
    pub fn is_open_at(self, peer: Peer) -> bool {
        self == Self::FIRST || peer.neighbor().is_ok_and(|it| Lanes(it.control().presence.lanes()).has(self))
    }

    #[inline(always)]
    pub(super) fn number(self) -> usize {
        usize::from(self.0) % MOST_LANES
    }

    #[inline(always)]
    fn lock(self) -> &'static BiasedLock<Option<Lane>> {
        &PLACES[self.number()].lock
    }

    pub(super) fn workload(self) -> &'static Workload {
        &control::own().workloads[self.number()]
    }

    /// Runs `work` in the lane. It must not wait, enter a lane again or call the user's code.
    #[inline(always)]
    pub fn with<R>(self, work: impl FnOnce(&mut Lane) -> R) -> R {
        let short_way = if self == Self::FIRST { Self::FIRST.lock().enter_by_first_seat() } else { None };
        let mut guard = short_way.unwrap_or_else(|| {
            cpu::cold_path();
            self.enter()
        });
        inside(guard.as_mut().expect("the library is initialised"), work)
    }

    #[inline(never)]
    fn enter(self) -> Guard<'static, Option<Lane>> {
        VISITED.set(VISITED.get().with(self));
        let is_news = if self == Self::FIRST { &CENSUS.has_threads } else { &CENSUS.has_spread };
        if !is_news.load(Relaxed) && cpu::thread_id() != CENSUS.founder.load(Relaxed) && !worker::is_current() {
            CENSUS.has_threads.store(true, Relaxed);
            if self != Self::FIRST && !CENSUS.has_spread.swap(true, Relaxed) {
                call::grow_quiet();
            }
        }
        self.lock().enter()
    }

    /// Tries a short cut, which is open only in the first lane, to the thread that made it, while that has it to itself.
    #[inline(always)]
    pub(super) fn with_bias<R>(self, work: impl FnOnce(&mut Lane) -> Option<R>) -> Option<R> {
        if self != Self::FIRST {
            return None;
        }
        inside(Self::FIRST.lock().enter_by_first_seat()?.as_mut()?, work)
    }

    /// Whether several threads have lately been in the lane.
    #[inline]
    pub(super) fn is_shared(self) -> bool {
        self.lock().is_shared()
    }

    /// A hint that some thread is inside.
    pub(super) fn is_taken(self) -> bool {
        self.lock().is_taken()
    }

    /// A hint that a thread waits to get in, for which long work should be broken off.
    #[inline]
    pub(super) fn is_wanted(self) -> bool {
        self.lock().is_wanted()
    }

    /// Comes before a poll, so that a thread with work of its own gets in first.
    #[inline]
    pub(super) fn let_others_in(self) {
        if self.is_wanted() && !(0..futex::SPINS).any(|_| (hint::spin_loop(), !self.is_wanted()).1) {
            thread::yield_now();
        }
    }

    /// Whether another thread is inside, for one that has no business there and would rather come again.
    pub(super) fn is_occupied(self) -> bool {
        has_several_lanes() && has_threads() && self.is_taken()
    }

    /// Whether entering would disturb a thread that is using the lane by itself.
    pub(super) fn is_anothers(self) -> bool {
        has_threads() && self.lock().favours_another() && PLACES[self.number()].is_fresh.load(Relaxed)
    }
}

impl Team {
    /// The lane that carries the team's messages.
    #[inline(always)]
    pub fn lane(&self) -> LaneId {
        LaneId(self.lane_number())
    }
}

impl Route {
    /// The lane of the team that gave the route.
    #[inline(always)]
    pub fn lane(self) -> LaneId {
        LaneId(self.lane)
    }
}

impl Pattern {
    #[inline(always)]
    pub fn lane(&self) -> LaneId {
        LaneId(self.lane)
    }
}

impl Request {
    /// The lane that has the request's entry. Every lane has the constant ones, and the first finds rubbish to be so.
    #[inline(always)]
    pub fn lane(self) -> LaneId {
        self.0.lane().map(LaneId).filter(|&lane| open_lanes().has(lane)).unwrap_or(LaneId::FIRST)
    }
}

#[inline(always)]
fn inside<R>(lane: &mut Lane, work: impl FnOnce(&mut Lane) -> R) -> R {
    debug_assert!(!IS_INSIDE.replace(true), "a lane was entered from inside one");
    let result = work(lane);
    debug_assert!(IS_INSIDE.replace(false));
    result
}

/// Comes before a call of the user's code.
#[inline(always)]
pub fn debug_assert_outside() {
    debug_assert!(!IS_INSIDE.get(), "the user's code was called inside a lane");
}

/// Gives `poll` the lanes whose turn it is for this thread, and says whether it has said yes to any.
pub(super) fn poll_own(mut poll: impl FnMut(LaneId) -> bool) -> bool {
    let mut own = VISITED.get();
    // The founder's short way leaves no trace. Another thread that has been nowhere waits for shared memory, mostly.
    let is_first_busy = || LaneId::FIRST.workload().is_pending() || fabric::network().is_some();
    if cpu::thread_id() == CENSUS.founder.load(Relaxed)
        && !LaneId::FIRST.lock().favours_another()
        && !LaneId::FIRST.is_shared()
        || own == Lanes::NONE && is_first_busy()
    {
        own = own.with(LaneId::FIRST);
    }
    let mut moved = false;
    for lane in own.iter() {
        let is_fresh = &PLACES[lane.number()].is_fresh;
        if !is_fresh.load(Relaxed) {
            is_fresh.store(true, Relaxed);
        }
        moved |= poll(lane);
    }
    let polls_to_sweep = POLLS_TO_SWEEP.get().checked_sub(1);
    POLLS_TO_SWEEP.set(polls_to_sweep.unwrap_or(POLLS_PER_SWEEP));
    if polls_to_sweep.is_none() {
        moved |= sweep(own, poll);
    }
    VISITED.set(Lanes::NONE);
    moved
}

/// Makes this thread's next poll sweep, if it is time for that.
pub(super) fn sweep_soon() {
    POLLS_TO_SWEEP.set(0);
}

fn sweep(own: Lanes, mut poll: impl FnMut(LaneId) -> bool) -> bool {
    let now = timer::now();
    let is_due = |last: &AtomicU64, period| {
        let time = last.load(Relaxed);
        now > time + period && last.compare_exchange(time, now, Relaxed, Relaxed).is_ok()
    };
    if has_threads() && !is_due(&SWEPT[0], SWEEP_PERIOD) {
        return false;
    }
    let is_thorough = is_due(&SWEPT[1], THOROUGH_PERIOD) || control::own().presence.has_needs();
    let is_left =
        |lane: LaneId| !has_threads() || !PLACES[lane.number()].is_fresh.swap(false, Relaxed) && !lane.is_taken();
    // The first lane has services and tasks that no request stands for.
    let has_work = |lane: LaneId| is_thorough || lane == LaneId::FIRST || lane.workload().is_pending();
    let others = LaneId::all().filter(|&lane| !own.has(lane) && is_left(lane) && has_work(lane));
    others.fold(false, |moved, lane| poll(lane) | moved)
}
