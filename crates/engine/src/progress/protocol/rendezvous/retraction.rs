//! Ending a rendezvous that a fault has overtaken.
//!
//! An offer to a living receiver is *retracted*, and not cancelled: the receiver keeps its place among the messages, so
//! that a receive which does not know of the fault yet fails, and does not get the next message. The send ends only
//! with the receiver's answer, after which nothing reads its buffer.

use super::Offered;
use crate::base::error::{Class, Error};
use crate::progress::fault::{RETRACT, RETRACTED};
use crate::progress::lane::Lane;
use crate::progress::protocol::incoming::Origin;
use crate::progress::request::entry::{Entry, Stage};
use crate::transport::Peer;

impl Lane {
    pub(in crate::progress) fn retract(&mut self, send: u32, offered: Offered, class: Class) {
        self.tell(offered.peer, RETRACT, bytemuck::bytes_of(&[send, offered.generation, class as u32]));
    }

    /// An offer that has been matched goes on to its end, and gets no answer.
    pub(in crate::progress) fn on_retract(&mut self, peer: Peer, words @ [send, _, class]: [u32; 3]) {
        let found = self.messages.iter().find_map(|(key, message)| match &message.origin {
            Origin::Offered(offer) if (message.peer, offer.send) == (peer, send) => Some((key, message, offer)),
            _ => None,
        });
        let is_fetched =
            |it: &Entry| matches!(it.stage, Stage::Fetching(it) if (it.peer, it.send) == (peer, send.into()));
        match found {
            Some((_, message, _)) if message.filing.is_none() => return,
            Some((key, _, offer)) => {
                // This keeps the sender from cancelling it too.
                offer.stands(peer, true);
                let error =
                    Error::new(Class::from_byte(class as u8), format_args!("the sender has given the message up"));
                self.spoil_message(key as u32, error);
            }
            None if self.entries.iter().any(is_fetched) => return,
            // It is over, or its communicator has been freed.
            None => {}
        }
        self.tell(peer, RETRACTED, bytemuck::bytes_of(&words));
    }

    pub(in crate::progress) fn on_retracted(&mut self, [send, generation, _]: [u32; 3]) {
        let entry = &self.entries[send];
        if let (Stage::Offered(offered), Some(error)) = (entry.stage, &entry.error)
            && offered.generation == generation
        {
            self.end_rendezvous(send, error.clone());
        }
    }

    /// Fails a transfer at any stage, whose partner has done with it.
    pub(in crate::progress) fn end_rendezvous(&mut self, index: u32, error: Error) {
        let claim = match self.entries[index].stage {
            Stage::Offered(offered) => offered.claim,
            Stage::Streaming(stream) => stream.claim,
            _ => None,
        };
        claim.into_iter().for_each(|claim| self.claims.give_back(claim, self.entries[index].buffer().bytes()));
        self.conceal(index);
        self.stalled.receives.remove(&index);
        self.fail(index, error);
    }
}
