//! The progress thread, which stands in for a program that computes while another rank waits for it.
//! `docs/internals/progress.md` has the design.
//!
//! It is started when an operation first outlives its call, and sleeps until it is summoned. It is then a waiter like
//! any other: it polls, runs tasks, asks the neighbors that it needs in turn, and sleeps on the doorbell.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{hint, thread};

use super::lanes::LaneId;
use super::needs::{self, Asker};
use super::task::TaskState;
use super::wait::{self, FIRST_SLEEP, LAST_SLEEP};
use crate::runtime;
use crate::runtime::worker::{self, Stop, Worker};
use crate::sys::sync::Mutex;
use crate::sys::{membarrier, threads};
use crate::transport::fabric;
use crate::transport::shm::control;
use crate::transport::shm::doorbell::Armed;
use crate::transport::shm::presence::Alarm;

/// How long the thread goes on polling after its last work. Waking it again would take about as long.
const LINGER: Duration = Duration::from_micros(30);

/// How long it first keeps away from a program that is in the lane when it comes, and so in a long copy.
const FIRST_NAP: Duration = Duration::from_micros(100);

/// Stands for no timeout.
const NEVER: Duration = Duration::from_secs(i32::MAX as u64);

static THREAD: Mutex<Option<Worker>> = Mutex::new(None);
/// Whether the program has asked for `MPI_THREAD_MULTIPLE`, and whether for anything less. Sessions may do both.
static ASKS_MULTIPLE: AtomicBool = AtomicBool::new(false);
static ASKS_LESS: AtomicBool = AtomicBool::new(false);

/// Part of starting the library, each time.
pub fn open() {
    if is_enabled() {
        control::own().presence.raise(Alarm::Unstarted);
    }
}

/// Whether the library's threads work on the program's operations.
pub fn is_enabled() -> bool {
    skein_settings::get().transport.background_progress
}

/// Part of starting the world model or a session.
pub fn note_thread_level(asks_multiple: bool) {
    (if asks_multiple { &ASKS_MULTIPLE } else { &ASKS_LESS }).store(true, Relaxed);
}

pub(super) fn asks_multiple() -> bool {
    ASKS_MULTIPLE.load(Relaxed)
}

/// Whether the program's thread level lets any thread run its callbacks.
pub fn may_call_back() -> bool {
    asks_multiple() && !ASKS_LESS.load(Relaxed)
}

/// For a call that returns to the program with an operation under way. It must be outside the lane.
#[inline(always)]
pub fn leave_running() {
    if control::own().presence.has_alarms() {
        heed_alarms();
    }
}

#[cold]
#[inline(never)]
fn heed_alarms() {
    if control::own().is_pending() {
        start();
        note_end_of_polling();
    }
}

/// For the end of a wait or test, if something is still pending. That may be only another thread's blocking call.
#[inline(never)]
pub(super) fn note_end_of_polling() {
    let own = control::own();
    if own.presence.take(Alarm::Wanted) {
        own.summon();
    }
    if let Some(network) = fabric::network().filter(|_| own.presence.has(Alarm::Network)) {
        network.note_departure();
    }
}

/// Starts the thread, unless that has been tried. If it fails, operations advance only inside MPI calls.
pub(super) fn start() {
    if control::own().presence.take(Alarm::Unstarted) {
        *THREAD.lock() = worker::spawn_deputy("skein-progress", may_call_back(), serve).ok();
    }
}

/// Ends the thread, until the library is used again.
pub fn stop() {
    let own = control::own();
    own.presence.take(Alarm::Unstarted);
    let thread = THREAD.lock().take();
    if let Some(thread) = thread {
        thread.stop(|| own.presence.wake(&own.signals.doorbell));
    }
}

fn serve(stop: &Stop) {
    let own = control::own();
    threads::ask_for_quick_wakes();
    membarrier::register();
    let is_over = || stop.is_due() || own.presence.retire_unless(|| own.is_pending() && !own.presence.is_attended());
    while !stop.is_due() {
        own.presence.await_summons(NEVER, || stop.is_due());
        let mut nap = FIRST_NAP;
        while !is_over() && pending_lanes().all(LaneId::is_taken) {
            thread::park_timeout(nap);
            nap = FIRST_SLEEP.min(2 * nap);
        }
        work_until(stop, || if is_over() { TaskState::Done } else { TaskState::Idle });
    }
}

fn pending_lanes() -> impl Iterator<Item = LaneId> {
    LaneId::all().filter(|lane| lane.workload().is_pending())
}

fn has_tasks() -> bool {
    pending_lanes().any(|lane| lane.with(|lane| !lane.tasks.is_empty()))
}

/// Makes progress on a thread of the library's, and gives `step` its turns, until that is done or the process exits.
/// Says whether it is done.
///
/// Whatever lets `step` go on must ring the doorbell.
pub fn work_until(stop: &Stop, mut step: impl FnMut() -> TaskState) -> bool {
    let doorbell = &control::own().signals.doorbell;
    let (mut last_work, mut has_asked) = (None::<Instant>, false);
    // The bell, and how long the thread has slept since it armed it.
    let mut sleeping: Option<(Armed, Duration)> = None;
    while let Some(reprieve) = stop.reprieve() {
        let state = step();
        if matches!(state, TaskState::Done | TaskState::Vanished) {
            return true;
        }
        if wait::poll_as_deputy() || state == TaskState::Progressed {
            (last_work, has_asked, sleeping) = (Some(Instant::now()), false, None);
        } else if let Some((armed, slept)) = sleeping {
            needs::ask_neighbors(if slept > FIRST_SLEEP { Asker::Sleeper } else { Asker::Deputy });
            let Some(has_chores) = wait::prepare_to_sleep() else { continue };
            drop(reprieve);
            let sleep = match slept {
                // The first sleep is short because a ring may miss a bell that is being armed.
                _ if has_chores || slept.is_zero() => FIRST_SLEEP,
                _ if control::own().presence.has_needs() || has_tasks() => LAST_SLEEP.min(slept),
                _ => NEVER,
            };
            sleeping = (!doorbell.sleep(armed, sleep)).then_some((armed, slept + sleep));
        } else if !std::mem::replace(&mut has_asked, true) {
            needs::ask_neighbors(Asker::Deputy);
        } else if runtime::is_crowded() || last_work.is_none_or(|time| time.elapsed() > LINGER) {
            sleeping = Some((doorbell.arm(), Duration::ZERO));
        } else {
            hint::spin_loop();
        }
    }
    false
}
