//! Making rings follow the traffic, where more senders are busy in turn than there are rings.
//!
//! Only its writer can give a ring up, since writing takes no lock. So a receiver whose inbox is busy asks the writers
//! of idle rings to. One that has sent nothing since says `Left`, and a sender in the inbox takes the ring at its next
//! try. A request may be lost or ignored; it is then made again.

use super::{Endpoint, Inbound};
use crate::transport::packet::{Envelope, Kind};
use crate::transport::peer::Peer;
use crate::transport::shm::control::Control;
use crate::transport::shm::slot::Outbound;

/// A ring is idle if it has carried nothing while the inbox has carried this many packets.
const REVIEW_EVERY: u64 = 1024;

/// How many rings one review asks for. That keeps the cost of changing hands far below that of the packets.
const MOST_RECALLS: usize = 4;

/// What the reviews know of a ring.
#[derive(Default)]
pub(super) struct Usage {
    /// The reader's position at the last.
    read: u64,
    /// The position after the last request in the writer's inbox. A writer that computes gets only one.
    asked: u64,
}

impl Endpoint {
    pub fn inbox_packets(&self) -> u64 {
        self.inbox_packets
    }

    pub(super) fn note_inbox_packet(&mut self) {
        self.inbox_packets += 1;
        if self.inbox_packets.is_multiple_of(REVIEW_EVERY) {
            self.review_rings();
        }
    }

    #[cold]
    fn review_rings(&mut self) {
        let mut wanted = if self.control.has_free_ring() { 0 } else { MOST_RECALLS };
        let envelope = Envelope { source: self.me.rank, ..Envelope::default() };
        for Inbound { reader, peer, writer, usage, .. } in &mut self.inbound {
            let read = reader.position();
            let is_idle = std::mem::replace(&mut usage.read, read) == read;
            // A process of another job has no number for this one that a packet could carry.
            let Some(writer) = writer.filter(|_| is_idle && wanted > 0 && peer.is_of_our_job()) else { continue };
            let Ok(inbox) = writer.lane(self.lane).map(Control::inbox) else { continue };
            // SAFETY: a word fits in a packet.
            let recall =
                unsafe { Outbound::from_raw(Kind::Recall, envelope, (&raw const read).cast(), size_of::<u64>()) };
            if inbox.consumed() >= usage.asked
                && let Some(asked) = inbox.post(self.me.cookie, recall)
            {
                (usage.asked, wanted) = (asked, wanted - 1);
                writer.doorbell().ring();
            }
        }
    }

    /// `peer` wants its ring back, of which it has `read` so many packets.
    #[cold]
    pub(super) fn on_recall(&mut self, peer: Peer, read: u64) {
        // It may have died since.
        let Some(Some(link)) = self.links.get_mut(peer.index()) else { return };
        let consumed = link.consumed();
        self.pool.reclaim(&mut link.lease, consumed);
        if link.lease.is_empty() {
            link.leave_ring(read, &self.me);
        }
    }
}
