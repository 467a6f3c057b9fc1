//! Ending all that the lane has under way with a dead process.
//!
//! The messages that had arrived whole can still be received. One that had not keeps its place among them, so that its
//! receive fails and does not get the next.

use crate::base::error::Error;
use crate::object::{Space, context};
use crate::progress::lane::Lane;
use crate::progress::matching::Posting;
use crate::progress::protocol::incoming::Target;
use crate::progress::request::entry::Stage;
use crate::runtime::deaths;
use crate::transport::shm::control::MOST_SLOTS;
use crate::transport::{Peer, remains};

impl Lane {
    pub(super) fn bury_the_dead(&mut self) {
        let dead = deaths::failures_after(self.endpoint.burials());
        // What they sent comes first. Each round takes something from every queue.
        (0..MOST_SLOTS).take_while(|_| self.drain()).for_each(drop);
        for name in dead {
            if let Some(peer) = self.endpoint.bury(name) {
                self.end_all_with(peer, &deaths::error(name));
                remains::add(name);
            }
        }
    }

    fn end_all_with(&mut self, peer: Peer, error: &Error) {
        self.drop_outbox(peer);
        if let Target::Receive(index) = std::mem::take(peer.entry(&mut self.assemblies)).target {
            self.fail(index, error.clone());
        }
        let broken = self.messages.iter().filter(|(_, message)| message.peer == peer && !message.is_whole());
        for key in Vec::from_iter(broken.map(|(key, _)| key as u32)) {
            self.spoil_message(key, error.clone());
        }
        let with_peer = self.entries.iter().zip(0..).filter(|(entry, _)| match entry.stage {
            Stage::Posted(posting) => self.sender_of(posting) == Some(peer),
            Stage::Eager(eager) => eager.peer == peer,
            Stage::Offered(offered) => offered.peer == peer,
            Stage::Streaming(stream) => stream.peer == peer,
            Stage::Fetching(fetch) => fetch.peer == peer,
            // No job that survives deaths lets the network reach into memory.
            Stage::None | Stage::Kept(_) | Stage::Accessing(_) => false,
        });
        for (stage, index) in Vec::from_iter(with_peer.map(|(entry, index)| (entry.stage, index))) {
            if let Stage::Posted(posting) = stage {
                self.matching.unpost(posting);
            }
            self.end_rendezvous(index, error.clone());
        }
    }

    /// The one process from which a posted receive takes a message.
    pub(in crate::progress) fn sender_of(&self, posting: Posting) -> Option<Peer> {
        let (context, source, _) = self.matching.sought_by(posting);
        if Space::Founding.contains(context) {
            return source.map(Peer);
        }
        let (rank, team) = (source? as usize, context::team(context)?);
        Some(if Space::Local.contains(context) { team.group() } else { team.remote_group() }.peer(rank))
    }
}
