//! The thread that attends to the network while the program does not.
//!
//! Most providers move data, accept connections and serve remote reads only when they are called. While the lane polls,
//! this thread just looks in now and then. Once the program computes or sleeps, it waits on the provider's descriptor,
//! and rings the doorbells when something has come for the lane.

use std::os::fd::{BorrowedFd, RawFd};
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};

use super::exchange::CHECKS;
use super::network::{self, Network};
use super::trigger;
use crate::base::error::Result;
use crate::error;

/// How often the thread looks whether the lane still polls. Each look costs a busy core some 10 µs.
const LOOK: Duration = Duration::from_millis(4);

/// The longest wait on the descriptor, in milliseconds, and that while there is work which it may not announce.
const LONG_WAIT: u16 = 50;
const SHORT_WAIT: u16 = 1;

pub struct Attendant {
    descriptor: Option<RawFd>,
    thread: OnceLock<Thread>,
    /// The process in which the thread runs, or zero.
    process: AtomicU32,
}

impl Attendant {
    pub fn new(descriptor: Option<RawFd>) -> Self {
        Self { descriptor, thread: OnceLock::new(), process: AtomicU32::new(0) }
    }

    pub fn is_on_duty(&self) -> bool {
        self.process.load(Relaxed) != 0
    }

    /// Has the thread take over now.
    pub fn summon(&self) {
        self.thread.get().into_iter().for_each(Thread::unpark);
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
    network.attendant.process.store(std::process::id(), Relaxed);
    let thread =
        skein_pmi::undisturbed(|| thread::Builder::new().name("skein-network".into()).spawn(|| attend(network)));
    let thread = thread.map_err(|why| error!(Other, "cannot start the network's thread: {why}"))?;
    network.attendant.thread.get_or_init(|| thread.thread().clone());
    // SAFETY: the library is never unloaded, so the function stays.
    unsafe { libc::atexit(dismiss) };
    Ok(())
}

/// Keeps the thread out of libfabric, whose destructors come next. A later exit handler may still call MPI.
extern "C" fn dismiss() {
    if let Some(network) = network::network().filter(|it| it.attendant.process.load(Relaxed) == std::process::id()) {
        let _state = network.lock();
        network.attendant.process.store(0, Relaxed);
    }
}

fn attend(network: &Network) {
    let limit = skein_settings::get().network.network_timeout;
    let mut last_check = Instant::now();
    loop {
        // Checks are counted, not timed, so a job that was suspended as a whole misses nobody.
        let must_check = !limit.is_zero() && last_check.elapsed() >= limit / CHECKS;
        if !must_check && network.is_attended.swap(false, Relaxed) {
            thread::park_timeout(LOOK);
            continue;
        }
        let mut state = network.lock();
        let exchange = &mut state.exchange;
        if !network.attendant.is_on_duty() {
            return;
        }
        let (triggered, triggers_may_sleep) = trigger::attend();
        let moved = exchange.pump() || triggered;
        if must_check {
            exchange.check(limit);
            last_check = Instant::now();
        }
        let (signals, is_held_up) = (exchange.signals.filter(|_| moved), exchange.is_held_up());
        let may_sleep = !moved && triggers_may_sleep && exchange.port.resources.may_sleep();
        drop(state);
        // Credit may be what a sleeper waits for, so any news rings.
        if let Some(signals) = signals {
            signals.doorbell.ring();
            signals.helper_doorbell.ring();
        }
        if may_sleep {
            network.attendant.wait(is_held_up);
        }
    }
}
