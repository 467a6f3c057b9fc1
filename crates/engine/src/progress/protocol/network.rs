//! The lane and the network: attaching it, polling it, putting and getting, sleeping on it, and parting from it.

use std::time::{Duration, Instant};

use crate::base::error::{Error, Result};
use crate::error;
use crate::progress::lane::{self, Lane};
use crate::progress::request::Request;
use crate::progress::request::entry::{Owner, Stage};
use crate::progress::request::status::Status;
use crate::progress::wait::{poll, wake_threads};
use crate::runtime::{self, deaths};
use crate::transport::Peer;
use crate::transport::endpoint::Queue;
use crate::transport::fabric::{self, Loss, Network, Transfer};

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
        poll_or_nap(start);
    }
}

/// Lets the processes of other jobs know that what they have sent is here, so that this one may end in any way.
pub fn confirm_arrivals() {
    let Some(network) = attached() else { return };
    let start = Instant::now();
    while !network.confirm_arrivals() && start.elapsed() < COURTESY {
        poll_or_nap(start);
    }
}

fn poll_or_nap(waiting_since: Instant) {
    if !poll() {
        std::thread::sleep(LONGEST_NAP.min(waiting_since.elapsed() / 8));
    }
}

fn attached() -> Option<&'static Network> {
    lane::with(|lane| lane.endpoint.off_node().map(|off_node| off_node.network))
}

impl Lane {
    /// The network has lost a peer. It ends the job, unless that
    /// survives deaths. Then only the launcher may say who is dead, so it is asked to make the peer so.
    #[cold]
    pub(in crate::progress) fn peer_failed(&mut self, peer: Option<Peer>, why: Error) {
        match peer.map(Peer::global_name) {
            Some(name) if deaths::are_announced_for(name.0) => deaths::accuse(name),
            // It will miss this process in turn.
            None if deaths::are_announced() => {}
            _ => runtime::fatal(&why),
        }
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
        self.endpoint.off_node().expect("there is a network").collect() && self.take_arrivals()
    }

    #[inline(never)]
    fn take_arrivals(&mut self) -> bool {
        let mut moved = false;
        while let Some(Loss { peer, why }) = self.endpoint.off_node().and_then(|off_node| off_node.take_loss()) {
            self.peer_failed(peer, why);
            moved = true;
        }
        while let Some((index, error)) = self.endpoint.off_node().and_then(|off_node| off_node.take_transfer()) {
            match self.entries[index].stage {
                Stage::Accessing(peer) => self.on_access(index, peer, error),
                _ => self.on_read(index, error),
            }
            moved = true;
        }
        while let Some(serial) = self.endpoint.off_node().and_then(|off_node| off_node.take_orphan()) {
            self.on_withdrawn([serial, 0, 0]);
            moved = true;
        }
        if self.endpoint.burials() > 0 {
            self.endpoint.drop_late_arrivals();
        }
        self.drain_queue(Queue::Network) || moved
    }

    /// Has the network put or get, unless it cannot now. [`Lane::end_transfer`] ends the request.
    ///
    /// # Safety
    /// `peer` has sent the key. The local buffer stays valid until the request is complete, unless it
    /// [is buffered](Transfer::is_buffered).
    pub unsafe fn start_access(&mut self, peer: Peer, access: Transfer) -> Option<Request> {
        let request = self.entries.create(Owner::Nobody).ok()?;
        let off_node = self.endpoint.off_node().expect("the key came through it");
        // SAFETY: the caller's promise.
        if !unsafe { off_node.transfer(peer, access, request.index()) } {
            self.entries.discard(request.index());
            return None;
        }
        self.entries[request.index()].stage = Stage::Accessing(peer);
        self.counters.nic_bytes += access.len as u64;
        Some(request)
    }

    fn on_access(&mut self, index: u32, peer: Peer, error: i32) {
        if error != 0 {
            let (host, why) = (peer.host_name(), fabric::describe(error));
            self.entries[index].error = Some(error!(Other, "a put or get on the window on {host} has failed: {why}"));
        }
        self.entries.complete_with(index, Status::EMPTY);
    }
}
