//! The thread that attends to the network while the program does not.
//!
//! Most providers move data, accept connections and serve remote reads only when they are called. While the lane polls,
//! this thread sleeps on a timer that the polls keep pushing ahead. Once the program computes or sleeps, it waits on the
//! provider's descriptor, and rings the doorbells when something has come for the lane. If the program has left
//! operations under way, it summons the progress thread: a rank on another node cannot.

use std::os::fd::{AsFd, BorrowedFd, RawFd};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::connections::Connections;
use super::network::Network;
use super::trigger;
use crate::base::error::Result;
use crate::error;
use crate::runtime::worker::{self, Role, Stop, Worker};
use crate::sys::timer::{self, Timer, nanoseconds};
use crate::transport::shm::control;
use crate::transport::shm::presence::Alarm;

/// How long after the lane's last poll the thread takes over at the latest. Polls push the timer twice in that time.
const PATIENCE: u64 = nanoseconds(Duration::from_millis(4));

/// The same in a program that computes for twice as long while it has handshakes under way.
const SHORT_PATIENCE: u64 = nanoseconds(Duration::from_micros(120));

/// After so many pushes with no such sign, a program stops paying for the short patience.
const SHORT_PUSHES: u32 = 1024;

/// The longest wait on the descriptor while something is under way, and that while there is work which it may not
/// announce.
const LONG_WAIT: Duration = Duration::from_millis(50);
const SHORT_WAIT: Duration = Duration::from_millis(1);

pub struct NetworkThread {
    descriptor: Option<RawFd>,
    worker: OnceLock<Worker>,
    timer: OnceLock<Timer>,
    /// When the timer expires, or zero if it is not set. Changed under the network's lock.
    due: AtomicU64,
    /// When the program first left an operation running since its last poll, or zero.
    departure: AtomicU64,
    /// Whether that may have needed other ranks.
    left_needs: AtomicBool,
}

/// The rest of the thread's state, behind the network's lock.
#[derive(Default)]
pub struct Shift {
    /// The lane has polled since the thread took over, and has not gone to sleep.
    is_lanes: bool,
    /// The thread waits on the descriptors too.
    is_watching: bool,
    short_pushes: u32,
    /// An offer has come since the patience was last shortened.
    pub has_heard_offer: bool,
}

impl Shift {
    fn patience(&self) -> u64 {
        if self.short_pushes > 0 { SHORT_PATIENCE } else { PATIENCE }
    }
}

impl NetworkThread {
    pub fn new(descriptor: Option<RawFd>) -> Self {
        let (worker, timer, due, departure, left_needs) = Default::default();
        Self { descriptor, worker, timer, due, departure, left_needs }
    }

    pub fn is_on_duty(&self) -> bool {
        self.worker.get().is_some_and(Worker::is_on_duty)
    }

    fn set_timer(&self, due: u64) {
        self.due.store(due, Relaxed);
        self.timer.get().inspect(|timer| timer.set(due));
    }

    /// Keeps the thread asleep for a while longer.
    #[inline]
    pub(super) fn note_poll(&self, connections: &mut Connections) {
        if self.timer.get().is_none() {
            return;
        }
        let (now, shift) = (timer::now(), &mut connections.shift);
        if let departure @ 1.. = self.departure.load(Relaxed) {
            self.departure.store(0, Relaxed);
            if now > departure + 2 * SHORT_PATIENCE && (self.left_needs.load(Relaxed) || shift.has_heard_offer) {
                (shift.short_pushes, shift.has_heard_offer) = (SHORT_PUSHES, false);
            }
        }
        shift.is_lanes = true;
        let patience = shift.patience();
        if !(now + patience / 2..=now + patience).contains(&self.due.load(Relaxed)) {
            shift.short_pushes = shift.short_pushes.saturating_sub(1);
            self.set_timer(now + patience);
            connections.tick();
        }
    }

    /// Notes that the program leaves an operation running. False means that [`NetworkThread::remind`] must follow.
    pub(super) fn note_departure(&self) -> bool {
        self.left_needs.store(control::own().presence.has_needs(), Relaxed);
        if self.departure.load(Relaxed) != 0 && self.due.load(Relaxed) != 0 {
            // The first since the last poll stands for all.
            return true;
        }
        self.departure.store(timer::now(), Relaxed);
        // Pairs with the fence in `attend`: the thread sees the operation, or this sees that the timer has expired.
        fence(SeqCst);
        self.due.load(Relaxed) != 0
    }

    /// Has the thread look in soon, unless the lane polls first.
    pub(super) fn remind(&self, connections: &Connections) {
        if self.due.load(Relaxed) == 0 {
            self.set_timer(timer::now() + connections.shift.patience());
        }
    }

    /// Has the thread take over now.
    pub(super) fn summon(&self, connections: &mut Connections) {
        connections.shift.is_lanes = false;
        if !connections.shift.is_watching || connections.is_held_up() {
            self.set_timer(1);
        }
    }

    /// With no `timeout`, it waits for the timer alone.
    fn wait(&self, timeout: Option<Duration>) {
        let descriptors = timeout.into_iter().flat_map(|_| self.descriptor.into_iter().chain(trigger::descriptor()));
        // SAFETY: the completion queues, whose descriptors they are, are never closed.
        let descriptors = descriptors.map(|raw| unsafe { BorrowedFd::borrow_raw(raw) });
        let all = self.timer.get().map(Timer::as_fd).into_iter().chain(descriptors);
        let mut watched = Vec::from_iter(all.map(|descriptor| PollFd::new(descriptor, PollFlags::POLLIN)));
        // However the wait ends, the thread looks again.
        let _ = poll(&mut watched, timeout.and_then(|time| time.try_into().ok()).unwrap_or(PollTimeout::NONE));
    }
}

pub fn start(network: &'static Network, on_loss: fn()) -> Result {
    if !skein_settings::get().network.network_thread {
        return Ok(());
    }
    let failed = |why| error!(Other, "cannot start the network's thread: {why}");
    let timer = Timer::new().map_err(failed)?;
    network.thread.timer.get_or_init(|| timer);
    network.thread.note_poll(&mut network.lock());
    let worker = worker::spawn("skein-network", Role::Poller, move |stop| attend(network, on_loss, stop));
    let worker = worker.map_err(failed)?;
    network.thread.worker.get_or_init(|| worker);
    control::own().presence.raise(Alarm::Network);
    Ok(())
}

fn attend(network: &Network, on_loss: fn(), stop: &Stop) {
    let (thread, own) = (&network.thread, control::own());
    loop {
        let mut connections = network.lock();
        let has_expired = (1..=timer::now()).contains(&thread.due.load(Relaxed));
        connections.shift.is_watching = has_expired || !connections.shift.is_lanes;
        if !connections.shift.is_watching {
            drop(connections);
            thread.wait(None);
            continue;
        }
        let takes_over = std::mem::take(&mut connections.shift.is_lanes);
        if has_expired {
            thread.set_timer(0);
            fence(SeqCst);
        }
        let Some(reprieve) = stop.reprieve() else { return };
        let (triggered, triggers_may_sleep) = trigger::attend();
        let moved = connections.pump() || triggered;
        connections.tick();
        let is_pending = own.is_pending();
        let timeout = match connections.time_to_rest() {
            _ if connections.is_held_up() || thread.descriptor.is_none() => SHORT_WAIT,
            Some(rest) if !is_pending => rest,
            _ => LONG_WAIT,
        };
        let may_sleep = !moved && triggers_may_sleep && connections.device.resources.may_sleep();
        let has_losses = !connections.arrivals.losses.is_empty();
        // Within the patience that follows a reminder, the program may only be on its way to a wait.
        let is_away = moved || thread.due.load(Relaxed) == 0;
        drop(connections);
        if has_losses {
            on_loss();
        }
        // An exit that overtook the report would hide the loss.
        drop(reprieve);
        if is_pending && is_away && !own.presence.is_attended() {
            own.summon();
        }
        // Credit may be what a sleeper waits for, so any news rings. The lane's last poll may have left packets unread.
        if moved {
            own.signals.doorbell.ring();
        }
        if moved || takes_over {
            own.signals.helper_doorbell.ring();
        }
        if may_sleep {
            thread.wait(Some(timeout));
        }
    }
}
