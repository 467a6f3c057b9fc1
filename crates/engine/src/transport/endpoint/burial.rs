//! Taking back what a dead process had of the endpoint.
//!
//! What it published before it died is whole, and stays readable for as long as its arena is mapped here. If it died
//! before that was mapped, its packets count up to the first that needs it.

use super::Endpoint;
use crate::base::error::Result;
use crate::runtime::deaths::{self, Name};
use crate::transport::packet::{Envelope, Kind, Packet};
use crate::transport::peer::Peer;
use crate::transport::shm::ring::Reader;
use crate::transport::shm::slot::Outbound;
use crate::transport::shm::{LOW_END, control};

/// Only the low end of an arena can be mapped once its owner is gone, so the pool has to fit there.
pub(super) fn safe_pool_size(wanted: usize) -> usize {
    if deaths::are_expected() { wanted.min(LOW_END as usize / 2) } else { wanted }
}

/// Makes this process's next poll do its work, and wakes it. That may have to be tried again. It takes neither the
/// lane nor the directory of peers, which a thread may hold during an [inquest](deaths::inquest).
pub fn rouse() -> bool {
    let control = control::own();
    let inbox = control.inbox();
    inbox.evict(deaths::is_abandoned);
    // SAFETY: no bytes are read.
    let nothing = unsafe { Outbound::from_raw(Kind::Left, Envelope::default(), [].as_ptr(), 0) };
    // No process has this cookie, so the packet has no other effect.
    let is_busy = inbox.post(0, nothing).is_some() || !inbox.has_room();
    control.signals.doorbell.ring();
    is_busy
}

impl Endpoint {
    /// How many processes have been buried.
    pub fn burials(&self) -> usize {
        self.buried.len()
    }

    /// Fails for a peer that has been buried.
    pub fn check_unburied(&self, peer: Peer) -> Result {
        let name = (!self.buried.is_empty()).then(|| peer.global_name());
        name.filter(|name| self.buried.contains(name)).map_or(Ok(()), |name| Err(deaths::error(name)))
    }

    /// Drops all that leads to a dead process, and all that is yet to come from it. Gives its peer, if it has one.
    pub fn bury(&mut self, name: Name) -> Option<Peer> {
        self.buried.insert(name);
        let peer = Peer::named(name)?;
        let cookie = self.by_cookie.iter().find_map(|(&cookie, &sender)| (sender == peer).then_some(cookie));
        cookie.into_iter().for_each(|cookie| self.stop_hearing(cookie));
        self.unlink(peer, true);
        self.off_node.iter_mut().for_each(|off_node| off_node.bury(peer));
        Some(peer)
    }

    /// Buries again those whose first frames have come only after their burial.
    #[cold]
    pub fn drop_late_arrivals(&mut self) {
        let Some(off_node) = &mut self.off_node else { return };
        while let Some(peer) = off_node.find_sender(|peer| self.buried.contains(&peer.global_name())) {
            off_node.bury(peer);
        }
    }

    /// Whether a packet in the inbox is that of a dead sender that is no longer heard.
    #[inline(never)]
    pub(super) fn passes_over(&mut self, cookie: u64, packet: Packet) -> bool {
        if matches!(packet.kind, Kind::Left | Kind::Recall) {
            return false;
        }
        let is_out_of_reach = |peer: &Peer| peer.neighbor().is_err_and(|error| error.is_fault());
        let needs_arena = packet.kind.is_chunk() || packet.kind == Kind::Moved;
        if self.by_cookie.get(&cookie).is_some_and(|peer| !(needs_arena && is_out_of_reach(peer))) {
            return false;
        }
        self.stop_hearing(cookie);
        if packet.kind == Kind::Moved {
            let (me, number) = (Peer::me().neighbor().expect("a process has its own arena"), packet.envelope.source);
            self.free_ring(Reader::new(me.ring(self.control, number)), number);
        }
        true
    }
}
