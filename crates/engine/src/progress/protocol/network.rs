//! The lane and the network: attaching it, polling it, sleeping on it, and parting from it.

use std::time::{Duration, Instant};

use crate::base::error::{Error, Result};
use crate::progress::lane::{self, Lane};
use crate::progress::wait::{poll, wake_threads};
use crate::runtime;
use crate::transport::Peer;
use crate::transport::endpoint::Queue;
use crate::transport::fabric::{Loss, Network};

/// How long a process that is done tries to part from peers that lose nothing without it, and which may be gone.
const COURTESY: Duration = Duration::from_secs(10);

/// The longest sleep of a process that is parting.
const LONGEST_NAP: Duration = Duration::from_millis(20);

/// Makes the lane use the network, if that is open. This process's address must hold its name.
pub fn attach_network() -> Result {
    lane::with(|lane| lane.endpoint.attach_network(hear_of_losses))?;
    wake_threads();
    Ok(())
}

/// Runs on the network's thread, since the program may compute for ever.
fn hear_of_losses() {
    lane::with(|lane| {
        while let Some(Loss { peer, why }) = lane.endpoint.off_node().and_then(|off_node| off_node.network.take_loss())
        {
            lane.peer_failed(peer, why);
        }
    });
}

/// Waits until this process could exit without a message of its being lost, or ends the job at the network's time
/// limit. It may use the network again afterwards.
pub fn part_network() {
    let Some(network) = attached() else { return };
    let start = Instant::now();
    loop {
        // A poll may send a packet, which takes a `Close` back.
        network.send_close();
        if !network.needs_a_peer() && (network.has_parted() || start.elapsed() > COURTESY) {
            return;
        }
        if !poll() {
            std::thread::sleep(LONGEST_NAP.min(start.elapsed() / 8));
        }
    }
}

/// Lets the processes of other jobs know that what they have sent is here, so that this one may end in any way.
pub fn confirm_arrivals() {
    attached().into_iter().for_each(Network::confirm_arrivals);
}

fn attached() -> Option<&'static Network> {
    lane::with(|lane| lane.endpoint.off_node().map(|off_node| off_node.network))
}

impl Lane {
    /// The one route by which the engine learns that a peer is lost. It ends the job.
    #[cold]
    pub(in crate::progress) fn peer_failed(&mut self, _peer: Option<Peer>, why: Error) {
        runtime::fatal(&why)
    }

    /// For a thread that has armed one of the process's doorbells. False means that it must poll again. Otherwise
    /// the next event of the network rings both bells, unless [`Lane::must_poll_network`].
    pub fn watch_network(&mut self) -> bool {
        self.endpoint.off_node().is_none_or(|off_node| off_node.watch())
    }

    /// Whether there is a network and no thread to watch it, so that sleeps must be short.
    pub fn must_poll_network(&mut self) -> bool {
        self.endpoint.off_node().is_some_and(|off_node| !off_node.network.has_thread())
    }

    /// Takes in what the network has, and says whether there was anything.
    #[inline(never)]
    pub(in crate::progress) fn drain_network(&mut self) -> bool {
        let mut moved = false;
        self.endpoint.off_node().expect("there is a network").collect();
        while let Some(Loss { peer, why }) = self.endpoint.off_node().and_then(|off_node| off_node.take_loss()) {
            self.peer_failed(peer, why);
            moved = true;
        }
        while let Some((index, error)) = self.endpoint.off_node().and_then(|off_node| off_node.take_read()) {
            self.on_read(index, error);
            moved = true;
        }
        while let Some(serial) = self.endpoint.off_node().and_then(|off_node| off_node.take_orphan()) {
            self.on_withdrawn([serial, 0, 0]);
            moved = true;
        }
        self.drain_queue(Queue::Network) || moved
    }
}
