//! The thread that attends to the network while the program does not.
//!
//! Most providers move data, accept connections and serve remote reads only when they are called. While the lane polls,
//! this thread just looks in now and then. Once the program computes or sleeps, it waits on the provider's descriptor,
//! and rings the doorbells when something has come for the lane.

use std::os::fd::{BorrowedFd, RawFd};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use skein_pmi::own_threads::{Role, run_as};

use super::network::{self, Network};
use super::{faults, trigger};
use crate::base::error::Result;
use crate::error;

/// How often the thread looks whether the lane still polls. Each look costs a busy core some 10 µs.
const LOOK: Duration = Duration::from_millis(4);

/// The longest wait on the descriptor, in milliseconds, and that while there is work which it may not announce.
const LONG_WAIT: u16 = 50;
const SHORT_WAIT: u16 = 1;

/// How long an exit waits for the thread to leave libfabric. It may need a lock that the exiting thread holds.
const PARTING: Duration = Duration::from_secs(1);

pub struct NetworkThread {
    descriptor: Option<RawFd>,
    handle: OnceLock<Thread>,
    /// The process in which the thread runs, or zero.
    process: AtomicU32,
    /// Whether the thread may be in libfabric. It sets this and then reads `process`, and an exit does the reverse.
    is_inside: AtomicBool,
}

impl NetworkThread {
    pub fn new(descriptor: Option<RawFd>) -> Self {
        Self { descriptor, handle: OnceLock::new(), process: AtomicU32::new(0), is_inside: AtomicBool::new(false) }
    }

    pub fn is_on_duty(&self) -> bool {
        self.process.load(SeqCst) != 0
    }

    /// Has the thread take over now.
    pub fn summon(&self) {
        self.handle.get().into_iter().for_each(Thread::unpark);
    }

    fn wait(&self, is_held_up: bool) {
        // SAFETY: the completion queues, whose descriptors they are, are never closed.
        let watch = |raw| PollFd::new(unsafe { BorrowedFd::borrow_raw(raw) }, PollFlags::POLLIN);
        let mut watched = Vec::from_iter(self.descriptor.into_iter().chain(trigger::descriptor()).map(watch));
        // However the wait ends, the thread looks again.
        let _ = poll(&mut watched, if is_held_up || self.descriptor.is_none() { SHORT_WAIT } else { LONG_WAIT });
    }
}

pub fn start(network: &'static Network) -> Result {
    if !skein_settings::get().network.network_thread {
        return Ok(());
    }
    network.thread.process.store(std::process::id(), Relaxed);
    let life = || run_as(Role::Poller, || attend(network));
    let thread = skein_pmi::undisturbed(|| thread::Builder::new().name("skein-network".into()).spawn(life));
    let thread = thread.map_err(|why| error!(Other, "cannot start the network's thread: {why}"))?;
    network.thread.handle.get_or_init(|| thread.thread().clone());
    // SAFETY: the library is never unloaded, so the function stays.
    unsafe { libc::atexit(dismiss) };
    Ok(())
}

/// Keeps the thread out of libfabric, whose destructors come next. A later exit handler may still call MPI.
/// It takes no lock, since a signal handler may exit in the middle of any call.
extern "C" fn dismiss() {
    let Some(Network { thread: own, .. }) = network::network() else { return };
    if own.process.compare_exchange(std::process::id(), 0, SeqCst, SeqCst).is_ok() {
        let start = Instant::now();
        while own.is_inside.load(SeqCst) && start.elapsed() < PARTING {
            thread::sleep(start.elapsed() / 8);
        }
    }
}

fn attend(network: &Network) {
    let (tick, mut last_tick) = (faults::tick_length(), Instant::now());
    loop {
        let must_tick = last_tick.elapsed() >= tick;
        if !must_tick && network.is_attended.swap(false, Relaxed) {
            thread::park_timeout(LOOK);
            continue;
        }
        let mut connections = network.lock();
        network.thread.is_inside.store(true, SeqCst);
        if !network.thread.is_on_duty() {
            return network.thread.is_inside.store(false, SeqCst);
        }
        let (triggered, triggers_may_sleep) = trigger::attend();
        let moved = connections.pump() || triggered;
        if must_tick {
            connections.tick();
            last_tick = Instant::now();
        }
        let (signals, is_held_up) = (connections.signals.filter(|_| moved), connections.is_held_up());
        let may_sleep = !moved && triggers_may_sleep && connections.device.resources.may_sleep();
        network.thread.is_inside.store(false, SeqCst);
        drop(connections);
        // Credit may be what a sleeper waits for, so any news rings.
        if let Some(signals) = signals {
            signals.doorbell.ring();
            signals.helper_doorbell.ring();
        }
        if may_sleep {
            network.thread.wait(is_held_up);
        }
    }
}
