//! The way to one peer: through its inbox at first, and through a ring of its own once it is busy.
//!
//! A `Moved` packet through the inbox switches the link to a ring, and a `Left` packet starts it afresh. One path at a
//! time keeps packets in order with no sequence numbers.

use super::packet::{Envelope, Kind};
use super::peer::Address;
use super::shm::control::{Control, Signals};
use super::shm::inbox::Inbox;
use super::shm::neighbor::Neighbor;
use super::shm::pool::Lease;
use super::shm::ring::Writer;
use super::shm::slot::Outbound;
use super::writing::Policy;
use crate::runtime::deaths;

/// A peer that gets this many packets counts as busy. Start-up and shutdown alone stay below it.
const PACKETS_BEFORE_RING: u32 = 8;

/// One that has found no ring free looks again after this many.
const PACKETS_BEFORE_RETRY: u32 = 64;

/// Puts a ring's positions after all of the inbox's.
const RING_POSITIONS: u64 = 1 << 62;

pub struct Link {
    ring: Option<Writer>,
    signals: &'static Signals,
    neighbor: &'static Neighbor,
    /// The neighbor's lane that has our lane's number.
    lane: &'static Control,
    inbox: Inbox,
    stage: Stage,
    /// The position after our last packet in the inbox.
    posted: u64,
    pub lease: Lease,
    pub policy: Policy,
}

#[derive(Clone, Copy)]
enum Stage {
    Unintroduced,
    /// The packets that are left before it looks for a ring.
    Counting(u32),
    /// A ring is ours, but the inbox had no room for the news.
    Moving(u32),
}

impl Inbox {
    /// Pushes in the way that all processes of this job do.
    #[inline]
    pub(super) fn post(&self, sender: u64, packet: Outbound) -> Option<u64> {
        if deaths::are_expected() {
            self.push_alone(deaths::token(), sender, packet)
        } else {
            self.push(sender, packet)
        }
    }
}

impl Link {
    pub fn new(neighbor: &'static Neighbor, lane: &'static Control) -> Self {
        Self {
            ring: None,
            signals: &neighbor.control().signals,
            neighbor,
            lane,
            inbox: lane.inbox(),
            stage: Stage::Unintroduced,
            posted: 0,
            lease: Lease::default(),
            policy: Policy::default(),
        }
    }

    #[inline(always)]
    pub fn is_congested(&self) -> bool {
        self.signals.is_congested()
    }

    pub fn neighbor(&self) -> &'static Neighbor {
        self.neighbor
    }

    /// Publishes a packet if the link has a ring with room.
    #[inline(always)]
    pub fn push_to_ring(&mut self, packet: Outbound) -> bool {
        let pushed = self.ring.as_mut().is_some_and(|ring| ring.push(packet));
        if pushed {
            self.signals.doorbell.ring();
        }
        pushed
    }

    /// Publishes a packet if there is room.
    #[inline]
    pub fn push(&mut self, packet: Outbound, me: &Address) -> bool {
        if self.ring.is_some() { self.push_to_ring(packet) } else { self.push_without_ring(packet, me) }
    }

    #[inline(never)]
    fn push_without_ring(&mut self, packet: Outbound, me: &Address) -> bool {
        loop {
            let stage = self.stage;
            self.stage = match stage {
                Stage::Unintroduced if self.tell(Kind::Hello, 0, me) => Stage::Counting(PACKETS_BEFORE_RING),
                Stage::Counting(0) => {
                    self.neighbor.claim_ring(self.lane).map_or(Stage::Counting(PACKETS_BEFORE_RETRY), Stage::Moving)
                }
                Stage::Counting(packets) => {
                    self.stage = Stage::Counting(packets - 1);
                    return self.post(packet, me);
                }
                Stage::Moving(index) if self.tell(Kind::Moved, index, me) => {
                    // SAFETY: `claim_ring` gave this ring to us alone.
                    self.ring = Some(unsafe { Writer::new(self.neighbor.ring(self.lane, index)) });
                    return self.push_to_ring(packet);
                }
                Stage::Unintroduced | Stage::Moving(_) => return false,
            }
        }
    }

    /// Tells the peer that the link is given up, if there is room to. It must then be dropped or begin anew.
    pub fn close(&mut self, me: &Address) -> bool {
        let is_told = matches!(self.stage, Stage::Unintroduced) || self.tell(Kind::Left, 0, me);
        if let (Stage::Moving(index), None, true) = (self.stage, &self.ring, is_told) {
            self.lane.release_ring(index);
        }
        is_told
    }

    /// Gives up the ring if the peer, having `read` so many packets there, has read all. No page may be leased.
    pub fn leave_ring(&mut self, read: u64, me: &Address) {
        if self.ring.as_ref().is_some_and(|ring| ring.written() == read) && self.close(me) {
            (self.ring, self.stage) = (None, Stage::Unintroduced);
        }
    }

    /// Posts one of the transport's own packets, which carry our address.
    fn tell(&mut self, kind: Kind, source: u32, me: &Address) -> bool {
        let (envelope, data) =
            (Envelope { source, ..Envelope::default() }, &bytemuck::bytes_of(me)[..Address::ON_NODE_BYTES]);
        // SAFETY: that part of an address fits in a packet.
        self.post(unsafe { Outbound::from_raw(kind, envelope, data.as_ptr(), data.len()) }, me)
    }

    fn post(&mut self, packet: Outbound, me: &Address) -> bool {
        let Some(posted) = self.inbox.post(me.cookie, packet) else { return false };
        self.posted = posted;
        self.signals.doorbell.ring();
        true
    }

    /// Whether a push would succeed. For an inbox, another writer may still take the room.
    #[inline]
    pub fn has_room(&mut self) -> bool {
        self.ring.as_mut().map_or_else(|| self.inbox.has_room(), Writer::has_room)
    }

    /// The position after our last packet.
    #[inline]
    pub fn written(&self) -> u64 {
        self.ring.as_ref().map_or(self.posted, |ring| RING_POSITIONS + ring.written())
    }

    /// The position up to which the peer is known to have consumed.
    #[inline]
    pub fn consumed(&self) -> u64 {
        match self.ring.as_ref().map(Writer::consumed) {
            None | Some(0) => self.inbox.consumed(),
            Some(consumed) => RING_POSITIONS + consumed,
        }
    }
}
