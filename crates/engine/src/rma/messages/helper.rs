//! The thread that serves the message path while the program computes.
//!
//! A process has it only while some window holds a [`Lease`]. It sleeps until an on-node origin rings for it or the
//! network has news, and it only ever polls the lane and stalled servers, so it never runs the user's code.
//!
//! An off-node origin cannot tell whether its target computes, so every packet would wake the helper. Hence it gives
//! the program's threads a task, and if one of them runs that promptly, it leaves the network to them for a while.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock, atomic};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow};
use skein_pmi::own_threads::{Role, run_as};

use super::server::Server;
use crate::base::error::Result;
use crate::error;
use crate::progress::{self, Lane, TaskState};
use crate::rma::wire::courier::Courier;
use crate::runtime;
use crate::sys::sync::Mutex;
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

/// The longest sleep on the network. A poll of the program's may take packets in and leave some, which rings no bell.
const LONG_TICK: Duration = Duration::from_millis(32);

/// How long an exit waits for the helper, which may need a lock that the exiting thread holds.
const PARTING: Duration = Duration::from_millis(200);

/// Stands for no timeout.
const NEVER: Duration = Duration::from_secs(i32::MAX as u64);

struct Helper {
    thread: JoinHandle<()>,
    leases: usize,
}

static HELPER: Mutex<Option<Helper>> = Mutex::new(None);
static DISMISSED: AtomicBool = AtomicBool::new(false);
static BELL: OnceLock<&'static Doorbell> = OnceLock::new();

/// The process whose helper has watched the network, as opposed to a child of its.
static PROCESS: OnceLock<u32> = OnceLock::new();

/// How many of the leases are for windows that span nodes.
static OFF_NODE_LEASES: AtomicUsize = AtomicUsize::new(0);

/// The servers that may have stalled origins. The lane is never entered while this is held.
static ATTENDED: Mutex<Vec<Arc<Server>>> = Mutex::new(Vec::new());

/// Keeps the helper thread alive. It must not be dropped inside the lane.
pub struct Lease {
    is_off_node: bool,
}

impl Lease {
    /// With `is_off_node`, the helper watches the network too.
    pub fn take(is_off_node: bool) -> Result<Self> {
        let mut helper = HELPER.lock();
        match &mut *helper {
            Some(helper) => helper.leases += 1,
            None => *helper = Some(Helper::start()?),
        }
        if is_off_node && OFF_NODE_LEASES.fetch_add(1, SeqCst) == 0 {
            PROCESS.get_or_init(|| {
                // SAFETY: the library is never unloaded, so the function stays.
                unsafe { libc::atexit(dismiss_at_exit) };
                std::process::id()
            });
            ring();
        }
        Ok(Self { is_off_node })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        OFF_NODE_LEASES.fetch_sub(self.is_off_node.into(), SeqCst);
        let mut helper = HELPER.lock();
        let last = helper.take_if(|helper| {
            helper.leases -= 1;
            helper.leases == 0
        });
        if let Some(Helper { thread, .. }) = last {
            dismiss(&thread);
            thread.join().expect("a panic ends the job");
            let _servers = std::mem::take(&mut *ATTENDED.lock());
        }
    }
}

/// Programs leave windows and files open, and libfabric's destructors must not find the helper inside.
extern "C" fn dismiss_at_exit() {
    let helper = HELPER.try_lock().filter(|_| PROCESS.get() == Some(&std::process::id()));
    if let Some(Some(Helper { thread, .. })) = helper.as_deref() {
        dismiss(thread);
        let start = Instant::now();
        while !thread.is_finished() && start.elapsed() < PARTING {
            thread::sleep(LINGER);
        }
    }
}

fn dismiss(thread: &JoinHandle<()>) {
    DISMISSED.store(true, SeqCst);
    ring();
    thread.thread().unpark();
}

fn ring() {
    atomic::fence(SeqCst);
    BELL.get().inspect(|bell| bell.ring());
}

fn watches_network() -> bool {
    OFF_NODE_LEASES.load(SeqCst) > 0
}

/// Lets the helper look again at what the network needs, if it watches that.
pub fn wake_for_network() {
    if watches_network() {
        ring();
    }
}

impl Courier<'_> {
    /// Sends a message that the member would wait for for ever, and sees that it leaves while the program computes.
    pub fn dispatch(self, lane: &mut Lane, tag: i32, data: &[u8]) {
        self.send(lane, tag, data).unwrap_or_else(|error| runtime::fatal(&error));
        if lane.has_chores() {
            wake_for_network();
        }
    }
}

/// Has the helper resume `server` for as long as that needs attention.
pub fn attend(server: &Arc<Server>) {
    if keep(server) {
        ring();
    }
}

/// Says whether the server is new to the list.
fn keep(server: &Arc<Server>) -> bool {
    let mut attended = ATTENDED.lock();
    let is_new = !attended.iter().any(|known| Arc::ptr_eq(known, server));
    if is_new {
        attended.push(server.clone());
    }
    is_new
}

impl Helper {
    fn start() -> Result<Self> {
        let bell = &Peer::me().neighbor()?.control().signals.helper_doorbell;
        BELL.get_or_init(|| bell);
        // It begins asleep, so the lane stays biased to the program's thread unless the helper is really needed.
        let armed = bell.arm();
        DISMISSED.store(false, SeqCst);
        // The program's signals must reach its own threads, and a new thread inherits its mask.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK).expect("the mask is valid");
        let thread =
            thread::Builder::new().name("skein-rma".into()).spawn(move || run_as(Role::Worker, || serve(bell, armed)));
        mask.thread_set_mask().expect("the mask is valid");
        let thread = thread.map_err(|why| error!(Other, "cannot start the thread that serves the window: {why}"))?;
        Ok(Self { thread, leases: 1 })
    }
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
        progress::with(|lane| lane.spawn(task));
    }

    fn nap(&self) -> Option<Duration> {
        self.nap_until.lock().and_then(|until| until.checked_duration_since(Instant::now()))
    }
}

/// Says whether anything moved.
fn poll() -> bool {
    progress::with(Lane::poll) | resume_servers()
}

fn resume_servers() -> bool {
    let (moved, _servers) = progress::with(|lane| {
        let servers = std::mem::take(&mut *ATTENDED.lock());
        let moved = servers.iter().fold(false, |moved, server| server.resume(lane) | moved);
        for server in servers.iter().filter(|server| server.needs_attention()) {
            keep(server);
        }
        // The last reference to a team must not be dropped inside the lane.
        (moved, servers)
    });
    if moved {
        progress::wake_threads();
    }
    moved
}

/// Polls until there has been no work for a while, or the program turns out to be polling.
fn work(probe: &Arc<Probe>) {
    if watches_network() && probe.nap().is_none() {
        probe.send();
    }
    let mut last_work = Instant::now();
    while !DISMISSED.load(SeqCst) {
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
    progress::with(|lane| match lane.watch_network() {
        false => LINGER,
        true if lane.has_chores() || lane.must_poll_network() || !ATTENDED.lock().is_empty() => TICK,
        true => LONG_TICK,
    })
}

fn serve(bell: &Doorbell, mut armed: Armed) {
    let (probe, mut sleep) = (Arc::default(), NEVER);
    while !DISMISSED.load(SeqCst) {
        if sleep.is_zero() || bell.sleep(armed, sleep) {
            // The ring that dismisses an unneeded helper must not make it enter the lane.
            if DISMISSED.load(SeqCst) {
                return;
            }
            work(&probe);
        } else if sleep == NEVER {
            continue;
        }
        armed = bell.arm();
        sleep = timeout();
    }
}
