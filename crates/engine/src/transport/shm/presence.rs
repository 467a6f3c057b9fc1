//! What a process shows its neighbors so that they can tell when it holds them up, and wake its progress thread.
//!
//! A neighbor that needs the owner leaves a *plea*, and any poll of the owner's program wipes that out. A plea that
//! has grown old shows that the program computes, and the neighbor then *summons* the thread. That one stays until the
//! program polls again or nothing is pending.
//!
//! A neighbor looks again for as long as it waits. So a stale value here costs time or a wake-up, and never a result.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::doorbell::Doorbell;
use crate::sys::atomic::{AtomicBool, AtomicU32, AtomicUsize, fence};

const NO_PLEA: u32 = 0;
const SUMMONED: u32 = 2;

/// An operation may need a neighbor that computes. The owner clears it when it finds none.
const NEEDS: u32 = 1;

#[derive(Default)]
#[repr(C)]
pub struct Presence {
    /// A thread of the program's is making progress. With several, one may clear what another has set.
    is_attended: AtomicBool,
    /// [`NEEDS`], and the bit of each lane that is open but the first.
    concerns: AtomicU32,
    /// [`NO_PLEA`], [`SUMMONED`], or the time of the first plea in microseconds, which is made odd.
    plea: AtomicU32,
    /// The [`Alarm`]s that are set.
    alarms: AtomicU32,
    /// The progress thread sleeps on it while it is not summoned.
    bell: Doorbell,
    /// The [bits](Presence::note_held_up) of the senders that have ever found no room here.
    held_up: AtomicUsize,
}

/// What the program has to do when it next returns from MPI with an operation under way.
#[derive(Clone, Copy)]
pub enum Alarm {
    /// Start the progress thread.
    Unstarted = 1,
    /// Summon it, for a neighbor that is asleep and will not look for a while.
    Wanted = 2,
    /// Tell the network's thread.
    Network = 4,
}

/// What a lane has pending. Only a thread that is inside the lane writes it.
#[derive(Default)]
#[repr(C)]
pub struct Workload {
    /// How many requests are active.
    active: AtomicU32,
    is_backlogged: AtomicBool,
}

impl Workload {
    #[inline(always)]
    pub fn count_requests(&self, more: i32) {
        self.active.store(self.active.load(Relaxed).wrapping_add_signed(more), Relaxed);
    }

    pub fn set_backlogged(&self, is_backlogged: bool) {
        self.is_backlogged.store(is_backlogged, Relaxed);
    }

    pub fn is_backlogged(&self) -> bool {
        self.is_backlogged.load(Relaxed)
    }

    pub fn is_pending(&self) -> bool {
        self.active.load(Relaxed) != 0 || self.is_backlogged()
    }
}

/// For the owner's program.
impl Presence {
    /// Also wipes out any plea, and dismisses the progress thread.
    #[inline(always)]
    pub fn attend(&self) {
        self.is_attended.store(true, Relaxed);
        self.plea.store(NO_PLEA, Relaxed);
    }

    /// Only the latter part of [`Presence::attend`], and with no store unless there is a plea.
    pub fn wipe_plea(&self) {
        if self.plea.load(Relaxed) != NO_PLEA {
            self.plea.store(NO_PLEA, Relaxed);
        }
    }

    #[inline(always)]
    pub fn leave(&self) {
        if self.is_attended() {
            self.is_attended.store(false, Relaxed);
        }
    }

    /// A wait leaves nothing running that did not start the thread.
    #[inline(always)]
    pub fn has_alarms_for_waits(&self) -> bool {
        self.alarms.load(Relaxed) & !(Alarm::Unstarted as u32) != 0
    }

    pub fn note_lane(&self, lane: usize) {
        self.concerns.fetch_or(1 << lane & !NEEDS, Relaxed);
    }

    /// The bits of the lanes that are open.
    #[inline]
    pub fn lanes(&self) -> u32 {
        self.concerns.load(Relaxed) | 1
    }

    /// Whether there are no needs, and no lane but the first.
    #[inline(always)]
    pub fn is_calm(&self) -> bool {
        self.concerns.load(Relaxed) == 0
    }

    #[inline(always)]
    pub fn has_alarms(&self) -> bool {
        self.alarms.load(Relaxed) != 0
    }

    pub fn has(&self, alarm: Alarm) -> bool {
        self.alarms.load(Relaxed) & alarm as u32 != 0
    }

    /// Clears an alarm, and says whether it was set.
    pub fn take(&self, alarm: Alarm) -> bool {
        self.has(alarm) && self.alarms.fetch_and(!(alarm as u32), Relaxed) & alarm as u32 != 0
    }

    #[inline(always)]
    pub fn has_needs(&self) -> bool {
        self.concerns.load(Relaxed) & NEEDS != 0
    }

    /// It comes inside the lane in which the need can be found, or after a visit to that.
    #[inline]
    pub fn note_need(&self) {
        if self.concerns.load(Relaxed) == NEEDS {
            return;
        }
        // Pairs with the fence in `forget_needs`, since a search enters only those of several lanes that seem pending.
        fence(SeqCst);
        if !self.has_needs() {
            self.concerns.fetch_or(NEEDS, Relaxed);
        }
    }

    /// Begins a search for needs, and gives the bits of the senders that it must cover.
    pub fn forget_needs(&self) -> usize {
        self.concerns.fetch_and(!NEEDS, Relaxed);
        // Pairs with the fence in `note_held_up`: this sees the backlog, or the sender notes the need again.
        fence(SeqCst);
        self.held_up.load(Relaxed)
    }
}

/// For a neighbor, or a thread of the owner's that speaks for the other nodes.
impl Presence {
    /// For a sender that has just put something in its backlog. It has a bit, which others may have too.
    pub fn note_held_up(&self, bit: usize) {
        if self.held_up.load(Relaxed) & bit == 0 {
            self.held_up.fetch_or(bit, Relaxed);
        }
        fence(SeqCst);
        self.note_need();
    }

    pub fn raise(&self, alarm: Alarm) {
        if !self.has(alarm) {
            self.alarms.fetch_or(alarm as u32, Relaxed);
        }
    }

    #[inline(always)]
    pub fn is_attended(&self) -> bool {
        self.is_attended.load(Relaxed)
    }

    /// Leaves a plea, and says whether the program has not polled for the time of `grace`. Both are in microseconds.
    pub fn is_away(&self, now: u32, grace: u32) -> bool {
        match self.plea.load(Relaxed) {
            _ if self.is_attended() => false,
            NO_PLEA if grace > 0 => {
                _ = self.plea.compare_exchange(NO_PLEA, now | 1, Relaxed, Relaxed);
                false
            }
            NO_PLEA | SUMMONED => true,
            since => ((now | 1).wrapping_sub(since) as i32).unsigned_abs() >= grace,
        }
    }

    /// `doorbell` is the owner's, on which a thread that has been dismissed may still be asleep.
    pub fn summon(&self, doorbell: &Doorbell) {
        if !self.is_summoned() {
            self.plea.store(SUMMONED, Relaxed);
            self.wake(doorbell);
        }
    }

    /// Ends any sleep of the progress thread.
    pub fn wake(&self, doorbell: &Doorbell) {
        // Pairs with the fence of arming: the thread sees what came before this, or this sees that it sleeps.
        fence(SeqCst);
        self.bell.ring();
        doorbell.ring();
    }
}

/// For the progress thread.
impl Presence {
    pub fn is_summoned(&self) -> bool {
        self.plea.load(Relaxed) == SUMMONED
    }

    /// Sleeps, for up to `timeout`, unless the thread is summoned or `must_end`.
    pub fn await_summons(&self, timeout: Duration, must_end: impl Fn() -> bool) {
        let armed = self.bell.arm();
        if !self.is_summoned() && !must_end() {
            self.bell.sleep(armed, timeout);
        }
    }

    /// Ends a summons, unless the thread `is_needed`. Says whether it has ended.
    pub fn retire_unless(&self, is_needed: impl Fn() -> bool) -> bool {
        if !self.is_summoned() {
            return true;
        }
        if is_needed() {
            return false;
        }
        _ = self.plea.compare_exchange(SUMMONED, NO_PLEA, Relaxed, Relaxed);
        true
    }
}
