//! The thread that attends to the network while the program does not.
//!
//! Most providers move data, accept connections and serve remote reads only when they are called. While the lane polls,
//! this thread just looks in now and then. Once the program computes or sleeps, it waits on the provider's descriptor,
//! and rings the doorbells when something has come for the lane.

use std::os::fd::{BorrowedFd, RawFd};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};

use super::network::Network;
use super::{faults, trigger};
use crate::base::error::Result;
use crate::error;
use crate::runtime::worker::{self, Role, Stop, Worker};

/// How often the thread looks whether the lane still polls. Each look costs a busy core some 10 µs.
const LOOK: Duration = Duration::from_millis(4);

/// The longest wait on the descriptor, in milliseconds, and that while there is work which it may not announce.
const LONG_WAIT: u16 = 50;
const SHORT_WAIT: u16 = 1;

pub struct NetworkThread {
    descriptor: Option<RawFd>,
    worker: OnceLock<Worker>,
}

impl NetworkThread {
    pub fn new(descriptor: Option<RawFd>) -> Self {
        Self { descriptor, worker: OnceLock::new() }
    }

    pub fn is_on_duty(&self) -> bool {
        self.worker.get().is_some_and(Worker::is_on_duty)
    }

    /// Has the thread take over now.
    pub fn summon(&self) {
        self.worker.get().into_iter().for_each(Worker::unpark);
    }

    fn wait(&self, is_held_up: bool) {
        // SAFETY: the completion queues, whose descriptors they are, are never closed.
        let watch = |raw| PollFd::new(unsafe { BorrowedFd::borrow_raw(raw) }, PollFlags::POLLIN);
        let mut watched = Vec::from_iter(self.descriptor.into_iter().chain(trigger::descriptor()).map(watch));
        // However the wait ends, the thread looks again.
        let _ = poll(&mut watched, if is_held_up || self.descriptor.is_none() { SHORT_WAIT } else { LONG_WAIT });
    }
}

pub fn start(network: &'static Network, on_loss: fn()) -> Result {
    if !skein_settings::get().network.network_thread {
        return Ok(());
    }
    let worker = worker::spawn("skein-network", Role::Poller, move |stop| attend(network, on_loss, stop));
    let worker = worker.map_err(|why| error!(Other, "cannot start the network's thread: {why}"))?;
    network.thread.worker.get_or_init(|| worker);
    Ok(())
}

fn attend(network: &Network, on_loss: fn(), stop: &Stop) {
    let (tick, mut last_tick) = (faults::tick_length(), Instant::now());
    loop {
        let must_tick = last_tick.elapsed() >= tick;
        if !must_tick && network.is_attended.swap(false, Relaxed) {
            thread::park_timeout(LOOK);
            continue;
        }
        let mut connections = network.lock();
        let Some(reprieve) = stop.reprieve() else { return };
        let (triggered, triggers_may_sleep) = trigger::attend();
        let moved = connections.pump() || triggered;
        if must_tick {
            connections.tick();
            last_tick = Instant::now();
        }
        let (signals, is_held_up) = (connections.signals.filter(|_| moved), connections.is_held_up());
        let may_sleep = !moved && triggers_may_sleep && connections.device.resources.may_sleep();
        let has_losses = !connections.arrivals.losses.is_empty();
        drop(connections);
        if has_losses {
            on_loss();
        }
        // An exit that overtook the report would hide the loss.
        drop(reprieve);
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
