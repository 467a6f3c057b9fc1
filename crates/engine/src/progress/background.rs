//! The helper thread, which serves windows while the program computes.
//!
//! A process has it only while somebody holds a [`Demand`]. It sleeps until an on-node origin rings for it or the
//! network has news. It only ever polls the lane and resumes what is [`Resumable`], so it never runs the user's code.
//!
//! An off-node origin cannot tell whether its target computes, so every packet would wake the helper. Hence it gives
//! the program's threads a task, and if one of them runs that promptly, it leaves the network to them for a while.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock, atomic};
use std::thread;
use std::time::{Duration, Instant};

use crate::sys::sync::Mutex;

use super::lane::{self, Lane};
use super::task::{ForProgram, TaskState};
use super::wait::wake_threads;
use crate::base::error::Result;
use crate::error;
use crate::runtime;
use crate::runtime::worker::{self, Role, Stop, Worker};
use crate::transport::shm::doorbell::Armed;
use crate::transport::{Doorbell, Peer};

/// How long the helper goes on polling after its last work. Waking it again would take about as long.
const LINGER: Duration = Duration::from_micros(50);

/// A thread that runs a new task within this time is waiting in MPI.
const PROMPT: Duration = Duration::from_micros(100);

/// How long the helper then keeps away, and so the longest that an origin waits for a target that has just left MPI.
const NAP: Duration = Duration::from_millis(1);

/// The longest sleep while there is work that rings no bell.
const TICK: Duration = Duration::from_millis(2);

/// Stands for no timeout.
const NEVER: Duration = Duration::from_secs(i32::MAX as u64);

/// Work of a higher layer that can stall, and that the helper may take up again.
pub trait Resumable: Send + Sync {
    /// Says whether anything moved.
    fn resume(&self, lane: &mut Lane) -> bool;

    fn needs_attention(&self) -> bool;
}

struct Helper {
    /// The thread, and how many demands there are.
    running: Mutex<Option<(Worker, usize)>>,
    bell: OnceLock<&'static Doorbell>,
    /// How many of the demands want the network watched.
    off_node_demands: AtomicUsize,
    /// What may have stalled. The lane is never entered while this is held.
    attended: Mutex<Vec<Arc<dyn Resumable>>>,
}

static HELPER: Helper = Helper {
    running: Mutex::new(None),
    bell: OnceLock::new(),
    off_node_demands: AtomicUsize::new(0),
    attended: Mutex::new(Vec::new()),
};

/// Keeps the helper thread alive. It must not be dropped inside the lane.
pub struct Demand {
    is_off_node: bool,
}

/// With `is_off_node`, the helper watches the network too.
pub fn demand_background(is_off_node: bool) -> Result<Demand> {
    let mut running = HELPER.running.lock();
    match &mut *running {
        Some((_, demands)) => *demands += 1,
        None => *running = Some((start()?, 1)),
    }
    if is_off_node && HELPER.off_node_demands.fetch_add(1, SeqCst) == 0 {
        ring();
    }
    Ok(Demand { is_off_node })
}

impl Drop for Demand {
    fn drop(&mut self) {
        HELPER.off_node_demands.fetch_sub(self.is_off_node.into(), SeqCst);
        let mut running = HELPER.running.lock();
        let last = running.take_if(|(_, demands)| {
            *demands -= 1;
            *demands == 0
        });
        if let Some((worker, _)) = last {
            worker.stop(ring);
            let _attended = std::mem::take(&mut *HELPER.attended.lock());
        }
    }
}

fn ring() {
    atomic::fence(SeqCst);
    HELPER.bell.get().inspect(|bell| bell.ring());
}

fn watches_network() -> bool {
    HELPER.off_node_demands.load(SeqCst) > 0
}

/// Lets the helper look again at what the network needs, if it watches that.
pub fn wake_for_network() {
    if watches_network() {
        ring();
    }
}

/// Has the helper resume `work` for as long as that needs attention.
pub fn attend(work: Arc<dyn Resumable>) {
    if keep(&work) {
        ring();
    }
}

/// Says whether the work is new to the list.
fn keep(work: &Arc<dyn Resumable>) -> bool {
    let mut attended = HELPER.attended.lock();
    let is_new = !attended.iter().any(|known| Arc::ptr_eq(known, work));
    if is_new {
        attended.push(work.clone());
    }
    is_new
}

fn start() -> Result<Worker> {
    let bell = &Peer::me().neighbor()?.control().signals.helper_doorbell;
    HELPER.bell.get_or_init(|| bell);
    // It begins asleep, so the lane stays biased to the program's thread unless the helper is really needed.
    let armed = bell.arm();
    worker::spawn("skein-rma", Role::Worker, move |stop| serve(bell, armed, stop))
        .map_err(|why| error!(Other, "cannot start the thread that serves the window: {why}"))
}

/// Finds out whether the program's own threads are polling.
#[derive(Default)]
struct Probe {
    is_out: AtomicBool,
    nap_until: Mutex<Option<Instant>>,
}

impl Probe {
    fn send(self: &Arc<Self>) {
        if self.is_out.swap(true, SeqCst) {
            return;
        }
        let (this, sent) = (self.clone(), Instant::now());
        let task = move || {
            let now = Instant::now();
            *this.nap_until.lock() = (now - sent < PROMPT).then_some(now + NAP);
            this.is_out.store(false, SeqCst);
            TaskState::Vanished
        };
        lane::with(|lane| lane.spawn(ForProgram(task)));
    }

    fn nap(&self) -> Option<Duration> {
        self.nap_until.lock().and_then(|until| until.checked_duration_since(Instant::now()))
    }
}

/// Says whether anything moved.
fn poll() -> bool {
    lane::with(Lane::poll) | resume_attended()
}

fn resume_attended() -> bool {
    let (moved, _attended) = lane::with(|lane| {
        let attended = std::mem::take(&mut *HELPER.attended.lock());
        let moved = attended.iter().fold(false, |moved, work| work.resume(lane) | moved);
        for work in attended.iter().filter(|work| work.needs_attention()) {
            keep(work);
        }
        // The last reference to a team must not be dropped inside the lane.
        (moved, attended)
    });
    if moved {
        wake_threads();
    }
    moved
}

/// Polls until there has been no work for a while, or the program turns out to be polling.
fn work(probe: &Arc<Probe>, stop: &Stop) {
    if watches_network() && probe.nap().is_none() {
        probe.send();
    }
    let mut last_work = Instant::now();
    while !stop.is_due() {
        let moved = poll();
        if let Some(nap) = probe.nap() {
            return thread::park_timeout(nap);
        }
        if moved {
            last_work = Instant::now();
        } else if runtime::is_crowded() || last_work.elapsed() > LINGER {
            return;
        }
    }
}

/// How long the helper may sleep on its bell, which it has armed.
fn timeout() -> Duration {
    // What came before the arming has rung no bell.
    if poll() {
        return Duration::ZERO;
    }
    if !watches_network() {
        return NEVER;
    }
    lane::with(|lane| match lane.watch_network() {
        false => LINGER,
        true if lane.has_chores() || lane.must_poll_network() || !HELPER.attended.lock().is_empty() => TICK,
        // The network's thread rings when the program has stopped polling, in case that has left packets unread.
        true => NEVER,
    })
}

fn serve(bell: &Doorbell, mut armed: Armed, stop: &Stop) {
    let (probe, mut sleep) = (Arc::default(), NEVER);
    while !stop.is_due() {
        let is_rung = sleep.is_zero() || bell.sleep(armed, sleep);
        // The ring that dismisses an unneeded helper must not make it enter the lane.
        let Some(_reprieve) = stop.reprieve() else { return };
        if is_rung {
            work(&probe, stop);
        } else if sleep == NEVER {
            continue;
        }
        armed = bell.arm();
        sleep = timeout();
    }
}
