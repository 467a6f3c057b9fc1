//! Taking back what a process of another job had of the endpoint.
//!
//! Each direction ends by itself. A sender that drops its link says `Left` through the inbox, behind all its packets
//! there and ahead of any new `Hello`. For a sender that has ended without that, its receiver says it.

use super::{Endpoint, Inbound, RingPlace};
use crate::transport::hold;
use crate::transport::packet::{Envelope, Kind};
use crate::transport::peer::{Address, Peer};
use crate::transport::shm::ring::Reader;
use crate::transport::shm::slot::Outbound;

impl Endpoint {
    /// Acts on a `Left` packet, unless packets that were sent before it still wait in a ring.
    #[cold]
    pub(super) fn see_off(&mut self, cookie: u64) -> Option<()> {
        let Some(&peer) = self.by_cookie.get(&cookie) else { return Some(()) };
        if let RingPlace::Some(place) = *peer.entry(&mut self.ring_of)
            && self.inbound[usize::from(place)].reader.peek().is_some()
        {
            return None;
        }
        self.stop_hearing(cookie);
        Some(())
    }

    /// Takes back a sender's ring, whatever it holds. Its packets in the inbox are passed over until the next `Hello`.
    pub(super) fn stop_hearing(&mut self, cookie: u64) {
        let Some(peer) = self.by_cookie.remove(&cookie) else { return };
        if let RingPlace::Some(place) = std::mem::replace(peer.entry(&mut self.ring_of), RingPlace::None) {
            let Inbound { reader, number, .. } = self.inbound.swap_remove(place.into());
            if let Some(moved) = self.inbound.get(usize::from(place)) {
                self.ring_of[moved.peer.index()] = RingPlace::Some(place);
            }
            self.free_ring(reader, number);
        }
        hold::announce();
    }

    pub(super) fn free_ring(&self, reader: Reader, number: u32) {
        reader.clear();
        self.control.release_ring(number);
    }

    /// Whether a packet may come from the process without a `Hello` before it.
    pub fn hears_from(&self, process: &Address) -> bool {
        self.by_cookie.contains_key(&process.cookie)
    }

    /// Says `Left` for a process that has ended.
    pub fn note_end(&mut self, process: &Address) {
        // SAFETY: no bytes are read.
        let left = unsafe { Outbound::from_raw(Kind::Left, Envelope::default(), [].as_ptr(), 0) };
        if self.hears_from(process) && self.inbox.post(process.cookie, left).is_none() {
            hold::announce();
        }
    }

    /// Drops all that points into the memory of `peer`, unless it has yet to read from the pool or cannot be told.
    pub fn unlink(&mut self, peer: Peer, has_ended: bool) -> bool {
        if let Some(link) = peer.entry(&mut self.links) {
            let consumed = if has_ended { u64::MAX } else { link.consumed() };
            self.pool.reclaim(&mut link.lease, consumed);
            if !(has_ended || (link.lease.is_empty() && link.close(&self.me))) {
                return false;
            }
        }
        self.links[peer.index()] = None;
        self.lessees.retain(|&lessee| lessee != peer);
        self.inbound.iter_mut().filter(|ring| ring.peer == peer).for_each(|ring| ring.writer = None);
        true
    }

    /// Finds the writers of rings again that were unlinked, and have been met anew.
    pub fn relink(&mut self, is_held: impl Fn(Peer) -> bool) {
        for ring in self.inbound.iter_mut().filter(|ring| ring.writer.is_none() && is_held(ring.peer)) {
            ring.writer = ring.peer.neighbor().ok();
        }
    }
}
