//! The endpoint's side of the network: which peers are reached through it, and what has arrived.

use super::endpoint::Label;
use super::fabric::{Arrivals, Network, Remote};
use super::packet::Packet;
use super::peer::Peer;
use crate::base::error::Result;

pub struct Far {
    pub network: &'static Network,
    /// By peer.
    connections: Vec<Option<u32>>,
    arrivals: Arrivals,
}

impl Far {
    pub fn new(network: &'static Network) -> Self {
        Self { network, connections: Vec::new(), arrivals: Arrivals::default() }
    }

    pub fn is_connected(&self, peer: Peer) -> bool {
        matches!(self.connections.get(peer.index()), Some(Some(_)))
    }

    pub fn connect(&mut self, peer: Peer) -> Result {
        *peer.entry(&mut self.connections) = Some(self.network.connect(peer)? as u32);
        Ok(())
    }

    fn connection(&self, peer: Peer) -> usize {
        self.connections[peer.index()].expect("the peer was connected") as usize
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
        // SAFETY: the caller's promise.
        unsafe { self.network.push(self.connection(peer), label, len, fill) }
    }

    /// See [`Network::read`].
    ///
    /// # Safety
    /// As there.
    pub unsafe fn read(&self, peer: Peer, remote: Remote, into: *mut u8, len: usize, token: u32) -> bool {
        // SAFETY: the caller's promise.
        unsafe { self.network.read(self.connection(peer), remote, into, len, token) }
    }

    /// Asks the network for more, once all that it gave before has been consumed.
    pub fn collect(&mut self) {
        if self.arrivals.is_empty() {
            self.network.collect(&mut self.arrivals);
            for arrival in &self.arrivals.packets {
                *arrival.peer.entry(&mut self.connections) = Some(arrival.connection as u32);
            }
        }
    }

    /// The token of a read that is over, and its error number or zero.
    pub fn take_read(&mut self) -> Option<(u32, i32)> {
        self.arrivals.reads.pop()
    }

    pub fn peek(&self) -> Option<(Peer, Packet)> {
        self.arrivals.packets.front().map(|arrival| (arrival.peer, arrival.packet()))
    }

    pub fn consume(&mut self) {
        self.arrivals.packets.pop_front();
    }

    /// See [`Network::watch`].
    pub fn watch(&self) -> bool {
        self.arrivals.is_empty() && self.network.watch()
    }
}
