//! Waiting: poll, then spin, then yield the CPU, then sleep on the doorbell.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{hint, thread};

use super::deadlock::{self, Sleeper};
use super::deputy;
use super::lane::{self, Lane};
use super::lanes::{self, LaneId};
use super::matching::Pattern;
use super::needs::{self, Asker};
use super::request::Request;
use super::task::{self, Task};
use crate::base::error::Result;
use crate::object::{Space, Team};
use crate::runtime::{self, call};
use crate::transport::Peer;
use crate::transport::shm::control;
use crate::transport::shm::doorbell::Armed;

/// Polls before the first yield, about 30 µs, for a rank that has a CPU to itself.
const SPINS: u32 = 1000;

/// The same when threads share the lane, since one of them may need the CPU.
const SHARED_SPINS: u32 = 50;

/// How long a waiter goes on polling before it sleeps, if nobody else wants its CPU. Waking takes 50 µs or more, which
/// every unbalanced step of a program would pay.
const POLLING: Duration = Duration::from_millis(100);

/// A yield that is over this soon found nobody else to run.
const EMPTY_YIELD: Duration = Duration::from_micros(10);

/// How long a waiter that shares its CPU yields before it sleeps.
const YIELDING: Duration = Duration::from_millis(1);

/// A yield that lasts this long went to a process that computes. Such a one keeps the CPU for its whole time slice,
/// whereas a sleeper that is woken gets it back at once. So the next waits go straight to sleep: none after a single
/// such yield, since the kernel and a virtual machine's host take CPUs now and then, but more with each that follows.
const LONG_YIELD: Duration = Duration::from_micros(700);
const MOST_WAITS_WITHOUT_YIELD: u32 = 200;

/// The most that a waiting rank's turn on a shared CPU should take. A yield lasts for the turns of all the others, so
/// where scores of ranks share a CPU the lengths here grow to that [`lap`]. Otherwise all would sleep in every wait.
const TURN: Duration = Duration::from_micros(50);

/// Polls between arming the doorbell and sleeping. They outlast a store that was on its way meanwhile.
const ARMED_POLLS: u32 = 30;

/// Sleeps double from the first length to the last. They stay short while there is work that rings no bell.
pub(super) const FIRST_SLEEP: Duration = Duration::from_millis(1);
pub(super) const LAST_SLEEP: Duration = Duration::from_millis(128);

/// A thread that has slept this long without a break looks for a deadlock between its sleeps.
const LONG_SLEEP: Duration = Duration::from_millis(100);

static SKIP_YIELDS: AtomicU32 = AtomicU32::new(0);

/// What the next long yield makes of [`SKIP_YIELDS`]. Empty yields wear it down.
static NEXT_SKIP: AtomicU32 = AtomicU32::new(0);

/// What a thread waits for, as far as its caller knows. It says whose loss would make the wait fail.
#[derive(Clone, Copy)]
pub enum Awaited {
    /// Another rank. The pending transfers may tell which.
    Something,
    /// The wait fails only if it is an interrupted receive from any source. Any other fault completes it.
    Request(Request),
    /// One member of the team that has this context, and through it perhaps any other.
    Member { context: u32, peer: Peer },
    /// Any member of the team that has this context.
    Team { context: u32 },
    /// A message to probe.
    Message(Pattern),
    /// One member, or all, of the team that has this context. Only members on this node are numbered.
    Collective { context: u32, member: Option<usize> },
    /// Something that may come with no rank's help, such as a time or a connection.
    Outside,
}

impl Awaited {
    pub fn team(team: &Team) -> Self {
        Self::Team { context: team.context(Space::User) }
    }

    pub fn member(team: &Team, rank: usize) -> Self {
        Self::Member { context: team.context(Space::User), peer: team.remote_group().peer(rank) }
    }
}

/// One round of progress in all lanes. Says whether anything moved.
pub fn poll() -> bool {
    if is_surely_idle() {
        return false;
    }
    let _attendance = Attendance;
    control::own().presence.attend();
    LaneId::all().fold(false, |moved, lane| poll_lane(lane, Lane::take_ready_tasks) | moved)
}

/// Takes in all that has arrived. One poll may not, since it gives way to other threads.
pub fn drain() {
    (0..control::MOST_SLOTS).take_while(|_| poll()).for_each(drop);
}

#[inline(always)]
fn is_surely_idle() -> bool {
    !lanes::has_several_lanes()
        && LaneId::FIRST.with_bias(|lane| (lane.is_idle() && lane.tasks.is_empty()).then_some(())).is_some()
}

#[inline(always)]
fn poll_lane(id: LaneId, take_tasks: impl FnOnce(&mut Lane) -> Option<Vec<Box<dyn Task>>>) -> bool {
    id.let_others_in();
    let (moved, tasks) = id.with(|lane| (lane.poll(), take_tasks(lane)));
    tasks.is_some_and(|tasks| task::run(id, tasks)).then(deadlock::note_moved_task).is_some() || moved
}

/// Polls the lanes that this thread uses. It shows the neighbors that the program is at hand, until an [`Attendance`]
/// ends.
#[inline(never)]
fn poll_fully() -> bool {
    #[inline(never)]
    fn among_several() -> bool {
        let presence = &control::own().presence;
        // Threads that shared the flag would take its cache line from each other in every call.
        if lanes::has_threads() {
            presence.wipe_plea()
        } else {
            presence.attend()
        }
        lanes::poll_own(|lane| poll_lane(lane, Lane::take_ready_tasks))
    }
    if lanes::has_several_lanes() {
        return among_several();
    }
    control::own().presence.attend();
    poll_lane(LaneId::FIRST, Lane::take_ready_tasks)
}

/// Dropping it says that the program may go back to computing.
struct Attendance;

impl Drop for Attendance {
    #[inline(always)]
    fn drop(&mut self) {
        let own = control::own();
        own.presence.leave();
        if own.presence.has_alarms_for_waits() && own.is_pending() {
            deputy::note_end_of_polling();
        }
    }
}

impl Lane {
    /// For a wait that is in the lane already: takes in what lies in shared memory, unless there is more to progress than
    /// that. It spares one whose message is here all the rest. Says whether anything moved.
    #[inline(always)]
    pub fn poll_at_hand(&mut self) -> bool {
        if self.endpoint.is_idle() || self.endpoint.has_network() || !self.tasks.is_empty() || lanes::has_threads() {
            return false;
        }
        let _attendance = Attendance;
        control::own().presence.attend();
        self.work()
    }
}

/// [`poll`] for a thread of the library's.
pub(super) fn poll_as_deputy() -> bool {
    let is_due = |lane: &LaneId| *lane == LaneId::FIRST || lane.workload().is_pending();
    LaneId::all().filter(is_due).fold(false, |moved, lane| poll_lane(lane, Lane::take_background_tasks) | moved)
}

/// For a thread that has armed the doorbell. Says whether there is work that rings no bell, unless it must poll again.
pub(super) fn prepare_to_sleep() -> Option<bool> {
    lanes::sweep_soon();
    let has_chores = lane::with(|lane| lane.watch_network().then(|| lane.has_chores() || lane.must_poll_network()));
    Some(has_chores? || control::own().is_backlogged())
}

/// Whether another thread of this process may need the CPU, or the lane.
#[inline(always)]
fn has_company() -> bool {
    lanes::has_threads() || LaneId::FIRST.is_shared()
}

/// Progress for a test or probe that has found nothing. Programs call those in loops, so on a crowded node it yields.
#[inline(always)]
pub fn poll_once() -> bool {
    #[inline(never)]
    fn in_passing() -> bool {
        let _attendance = Attendance;
        poll_fully()
    }
    let moved = !is_surely_idle() && in_passing();
    if control::own().presence.has_needs() {
        needs::note_test(moved);
    }
    if !moved && runtime::is_crowded() {
        thread::yield_now();
    }
    moved
}

/// Wakes this process's other threads, after changing something that they may be waiting for.
#[inline]
pub fn wake_threads() {
    control::own().signals.doorbell.ring();
}

/// Makes progress until `done`, which runs outside the lane. Another process that makes it true must ring this
/// one's doorbell, and another thread must call [`wake_threads`].
///
/// `awaited` explains the wait if it gets long. An error means that what it names is dead or revoked. Transfers with
/// others may then still be under way, so a caller that has lent them memory aborts them, and uses [`wait_out`].
#[inline]
pub fn wait_for(awaited: impl Fn() -> Awaited, mut done: impl FnMut() -> bool) -> Result {
    let (mut idle, mut sleeper, mut attendance) = (Idle::Spinning(0), None, None);
    while !done() {
        attendance.get_or_insert_with(|| Attendance);
        if !is_surely_idle() && poll_fully() { idle.restart(&awaited)? } else { idle.pause(&awaited, &mut sleeper)? }
    }
    Ok(())
}

/// Like [`wait_for`], for a `done` that sees to faults by itself. It is tried again after each death and revocation.
#[inline]
pub fn wait_out(done: impl FnMut() -> bool) {
    wait_for(|| Awaited::Something, done).unwrap_or_else(|_| unreachable!("it names nothing that could fail"));
}

fn lap() -> Duration {
    TURN * runtime::ranks_per_cpu()
}

/// Sleeping costs each rank on a CPU a wake-up, so the more there are, the sooner yielding is tried again.
fn crowded_waits_without_yield() -> u32 {
    MOST_WAITS_WITHOUT_YIELD / runtime::ranks_per_cpu().div_ceil(4).max(1)
}

#[derive(Clone, Copy)]
enum Idle {
    Spinning(u32),
    /// The wait is in vain, unless one more look finds what came just before the fault.
    Doubting,
    /// It polls `spins` more times before the next yield, and arms the doorbell instead if it `is_tired`.
    Yielding {
        since: Instant,
        spins: u32,
        is_tired: bool,
    },
    Armed {
        armed: Armed,
        polls: u32,
        slept: Duration,
    },
}

impl Idle {
    /// Follows a poll that has moved something. Other traffic may go on for ever, and must not hide a fault.
    #[inline(always)]
    fn restart(&mut self, awaited: impl Fn() -> Awaited) -> Result {
        if !(runtime::deaths::is_troubled() && self.doubts(awaited())?) {
            *self = Self::Spinning(0);
        }
        Ok(())
    }

    /// Whether the wait seems to be in vain. The second time, it fails.
    #[cold]
    #[inline(never)]
    fn doubts(&mut self, awaited: Awaited) -> Result<bool> {
        let Err(error) = awaited.check() else { return Ok(false) };
        if let Self::Doubting = std::mem::replace(self, Self::Doubting) { Err(error) } else { Ok(true) }
    }

    #[inline]
    fn pause(&mut self, awaited: impl Fn() -> Awaited, sleeper: &mut Option<Sleeper>) -> Result {
        let spins = if has_company() { SHARED_SPINS } else { SPINS };
        match self {
            Self::Spinning(polls) if *polls < spins && !runtime::is_crowded() => {
                *polls += 1;
                hint::spin_loop();
            }
            Self::Yielding { spins: spins @ 1.., .. } => {
                *spins -= 1;
                hint::spin_loop();
            }
            _ => return self.rest(awaited(), sleeper),
        }
        Ok(())
    }

    #[inline(never)]
    fn rest(&mut self, awaited: Awaited, sleeper: &mut Option<Sleeper>) -> Result {
        if runtime::deaths::is_troubled() && self.doubts(awaited)? {
            return Ok(());
        }
        control::own().presence.attend();
        call::show_quiet_call();
        needs::ask_neighbors(match *self {
            Self::Armed { polls: ARMED_POLLS, slept, .. } if slept > FIRST_SLEEP || !runtime::is_crowded() => {
                Asker::Sleeper
            }
            _ => Asker::Poller,
        });
        *self = match *self {
            Self::Spinning(_) | Self::Doubting => match SKIP_YIELDS.load(Relaxed).checked_sub(1) {
                Some(fewer) => {
                    SKIP_YIELDS.store(fewer, Relaxed);
                    Self::arm()
                }
                None => Self::give_way(Instant::now()),
            },
            Self::Yielding { since, is_tired: false, .. } => Self::give_way(since),
            Self::Yielding { .. } => Self::arm(),
            Self::Armed { armed, polls: polls @ ..ARMED_POLLS, slept } => {
                Self::Armed { armed, polls: polls + 1, slept }
            }
            Self::Armed { armed, polls, slept } => {
                if slept >= LONG_SLEEP || sleeper.is_some() {
                    sleeper.get_or_insert_with(|| Sleeper::new(awaited)).look();
                }
                let Some(has_chores) = prepare_to_sleep() else { return Ok(()) };
                let sleep = if has_chores { FIRST_SLEEP } else { LAST_SLEEP.min(slept + FIRST_SLEEP.max(lap())) };
                if control::own().signals.doorbell.sleep(armed, sleep) {
                    Self::Spinning(0)
                } else {
                    Self::Armed { armed, polls, slept: slept + sleep }
                }
            }
        };
        Ok(())
    }

    fn give_way(since: Instant) -> Self {
        let before = Instant::now();
        thread::yield_now();
        let last = Instant::now();
        let skip = NEXT_SKIP.load(Relaxed);
        if last - before > LONG_YIELD.max(lap()) {
            let skip = if runtime::is_crowded() { crowded_waits_without_yield() } else { skip };
            SKIP_YIELDS.store(skip, Relaxed);
            NEXT_SKIP.store(MOST_WAITS_WITHOUT_YIELD.min(4 * skip + 4), Relaxed);
        } else if last - before < EMPTY_YIELD && !runtime::is_crowded() && !has_company() {
            NEXT_SKIP.store(skip.saturating_sub(1), Relaxed);
            return Self::Yielding { since, spins: SPINS, is_tired: last - since > POLLING };
        }
        Self::Yielding { since, spins: 0, is_tired: last - since > YIELDING.max(2 * lap()) }
    }

    fn arm() -> Self {
        super::release_outsiders();
        Self::Armed { armed: control::own().signals.doorbell.arm(), polls: 0, slept: Duration::ZERO }
    }
}
