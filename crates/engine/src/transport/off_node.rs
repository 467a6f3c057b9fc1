//! The endpoint's side of the network: which peers are reached through it, and what has arrived.

use std::cell::Cell;

use super::endpoint::Label;
pub use super::fabric::DEADLOCK_CONTEXT;
use super::fabric::{Arrivals, Loss, Network, Transfer};
use super::packet::{Kind, Packet};
use super::peer::Peer;
use crate::base::error::Result;
use crate::sys::sparse::Sparse;

/// What this process has done on the network so far.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct Traffic {
    /// Packets, but for those in [`DEADLOCK_CONTEXT`].
    pub sent: u64,
    pub received: u64,
    /// The reads and writes that have begun and are not over.
    pub transfers: u64,
}

pub struct OffNode {
    pub network: &'static Network,
    /// By peer: one more than the number of its connection, or zero.
    connections: Sparse<u32>,
    arrivals: Arrivals,
    traffic: Cell<Traffic>,
}

impl OffNode {
    pub fn new(network: &'static Network) -> Self {
        Self { network, connections: Sparse::EMPTY, arrivals: Arrivals::default(), traffic: Cell::default() }
    }

    pub fn traffic(&self) -> Traffic {
        self.traffic.get()
    }

    fn count(&self, change: impl FnOnce(&mut Traffic)) {
        let mut traffic = self.traffic.get();
        change(&mut traffic);
        self.traffic.set(traffic);
    }

    pub fn is_connected(&self, peer: Peer) -> bool {
        matches!(self.connections.get(peer.index()), Some(1..))
    }

    pub fn connect(&mut self, peer: Peer) -> Result {
        *peer.entry(&mut self.connections) = self.network.connect(peer)? as u32 + 1;
        Ok(())
    }

    fn connection(&self, peer: Peer) -> usize {
        self.connections[peer.index()].checked_sub(1).expect("the peer was connected") as usize
    }

    pub fn is_congested(&self, peer: Peer) -> bool {
        self.network.is_congested(self.connection(peer))
    }

    pub fn has_room(&self, peer: Peer) -> bool {
        self.network.has_room(self.connection(peer))
    }

    /// See [`Network::push`].
    ///
    /// # Safety
    /// As there.
    pub unsafe fn push(&self, peer: Peer, label: Label, len: usize, fill: impl FnOnce(*mut u8)) {
        self.count(|traffic| traffic.sent += u64::from(label.envelope.context != DEADLOCK_CONTEXT));
        // SAFETY: the caller's promise.
        unsafe { self.network.push(self.connection(peer), label, len, fill) }
    }

    /// See [`Network::transfer`].
    ///
    /// # Safety
    /// As there.
    pub unsafe fn transfer(&self, peer: Peer, transfer: Transfer, token: u32) -> bool {
        // SAFETY: the caller's promise.
        let has_begun = unsafe { self.network.transfer(self.connection(peer), transfer, token) };
        self.count(|traffic| traffic.transfers += u64::from(has_begun));
        has_begun
    }

    /// See [`Network::recall`].
    pub fn recall(&self, peer: Peer, token: u32, serial: u64) {
        let is_sent = self.network.recall(self.connection(peer), token, serial);
        self.count(|traffic| traffic.sent += u64::from(is_sent));
    }

    /// Ends all traffic with a dead peer, and takes it out of the counts.
    pub fn bury(&mut self, peer: Peer) {
        *peer.entry(&mut self.connections) = 0;
        let mut unheard = self.arrivals.take_packets_of(peer);
        let [sent, received] = self.network.bury(peer, &mut unheard);
        unheard.iter().for_each(|arrival| self.count_arrival(arrival.packet()));
        self.count(|traffic| {
            traffic.sent -= sent;
            traffic.received -= received;
        });
    }

    /// The sender of a packet that has been collected, if one `is_sought`.
    pub fn find_sender(&self, is_sought: impl Fn(Peer) -> bool) -> Option<Peer> {
        self.arrivals.packets.iter().map(|arrival| arrival.peer).find(|&peer| is_sought(peer))
    }

    /// The serial number of a recalled offer whose receiver has ended.
    pub fn take_orphan(&mut self) -> Option<u64> {
        self.arrivals.orphans.pop()
    }

    /// The oldest loss that has been collected.
    pub fn take_loss(&mut self) -> Option<Loss> {
        self.arrivals.losses.pop_front()
    }

    /// Asks the network for more, once all that it gave before has been consumed. False means that there is nothing.
    #[inline]
    pub fn collect(&mut self) -> bool {
        if self.arrivals.is_empty() {
            if !self.network.collect(&mut self.arrivals) {
                return false;
            }
            for arrival in &self.arrivals.packets {
                *arrival.peer.entry(&mut self.connections) = arrival.connection as u32 + 1;
            }
        }
        true
    }

    /// The token of a transfer that is over, and its error number or zero.
    pub fn take_transfer(&mut self) -> Option<(u32, i32)> {
        self.arrivals.transfers.pop().inspect(|_| self.count(|traffic| traffic.transfers -= 1))
    }

    pub fn peek(&self) -> Option<(Peer, Packet)> {
        self.arrivals.packets.front().map(|arrival| (arrival.peer, arrival.packet()))
    }

    pub fn consume(&mut self) {
        if let Some(packet) = self.arrivals.packets.pop_front().map(|it| it.packet()) {
            self.count_arrival(packet);
        }
    }

    #[inline]
    fn count_arrival(&self, Packet { kind, envelope, word, .. }: Packet) {
        self.count(|traffic| {
            traffic.received += u64::from(envelope.context != DEADLOCK_CONTEXT);
            // The word of a withdrawal says whether the network has answered it.
            traffic.sent += if kind == Kind::Withdraw { word } else { 0 };
        });
    }

    /// See [`Network::watch`].
    pub fn watch(&self) -> bool {
        self.arrivals.is_empty() && self.network.watch()
    }
}
