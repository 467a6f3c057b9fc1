//! The lane and the network: attaching it, polling it, sleeping on it, and parting from it.

use std::time::{Duration, Instant};

use super::lane::{self, Lane};
use super::wait::{poll, wake_threads};
use crate::base::error::Result;
use crate::transport::endpoint::Queue;

/// How long a process that is done waits to hear that its last frames have arrived. Only a peer that is stopped, or
/// that computes with its network thread off, takes more than a round trip.
const PARTING: Duration = Duration::from_secs(10);

/// Makes the lane use the network, if that is open. This process's address must hold its name.
pub fn attach_network() -> Result {
    lane::with(|lane| lane.endpoint.attach_network())?;
    wake_threads();
    Ok(())
}

/// Waits until this process could exit without a frame of its being lost. It may use the network again afterwards.
pub fn part_network() {
    let Some(network) = lane::with(|lane| lane.endpoint.far().map(|far| far.network)) else { return };
    network.say_farewell();
    let start = Instant::now();
    while !network.has_parted() && start.elapsed() < PARTING {
        if !poll() {
            std::thread::sleep(start.elapsed() / 8);
        }
    }
}

impl Lane {
    /// For a thread that has armed one of the process's doorbells. False means that it must poll again. Otherwise
    /// the next event of the network rings both bells, unless [`Lane::must_poll_network`].
    pub fn watch_network(&mut self) -> bool {
        self.endpoint.far().is_none_or(|far| far.watch())
    }

    /// Whether there is a network and no thread to watch it, so that sleeps must be short.
    pub fn must_poll_network(&mut self) -> bool {
        self.endpoint.far().is_some_and(|far| !far.network.has_attendant())
    }

    /// Takes in what the network has, and says whether there was anything.
    #[inline(never)]
    pub(super) fn drain_network(&mut self) -> bool {
        let mut moved = false;
        self.endpoint.far().expect("there is a network").collect();
        while let Some((index, error)) = self.endpoint.far().and_then(|far| far.take_read()) {
            self.on_read(index, error);
            moved = true;
        }
        self.drain_queue(Queue::Network) || moved
    }
}
