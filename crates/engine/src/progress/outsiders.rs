//! Letting go of the processes of other jobs that no group names any more, so that a program can meet any number.
//!
//! The link to such a one and the mappings of its memory go at once. Its ring goes when it has dropped its own link or
//! has ended, and its record when it has ended. That is looked into whenever this process meets or parts from another.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::lane::{self, Lane};
use super::protocol::incoming::Assembly;
use super::request::entry::Stage;
use crate::object::context::slots;
use crate::sys::sync::Mutex;
use crate::transport::shm::handover;
use crate::transport::{Address, Peer, hold, peer};

/// Whether a process has ended takes a system call to learn, so those that live on long after take turns, so many at once.
const MOST_LOOKED_FOR: usize = 16;

struct Loose {
    peer: Peer,
    address: Address,
    has_ended: bool,
}

/// Does nothing unless a peer has come loose or has left, or one has been met. It never waits for another process.
#[inline]
pub fn release_outsiders() {
    if hold::take_news() {
        release();
    }
}

#[cold]
fn release() {
    /// The loose peers of the last time, and a count of the times. Nobody else may free a peer's number between the steps.
    static EARLIER: Mutex<(BTreeSet<u32>, usize)> = Mutex::new((BTreeSet::new(), 0));
    let (earlier, times) = &mut *EARLIER.lock();
    let mut outsiders = peer::on_node_outsiders();
    hold::with_loose(|is_loose| outsiders.retain(|&(peer, _)| is_loose(peer)));
    let turns = outsiders.len().div_ceil(MOST_LOOKED_FOR);
    let examine = |(place, (peer, address)): (usize, (Peer, Address))| {
        let is_due = !earlier.contains(&peer.0) || place % turns == *times % turns;
        Loose { peer, address, has_ended: is_due && handover::has_ended(&address) }
    };
    let loose = Vec::from_iter(outsiders.into_iter().enumerate().map(examine));
    (*earlier, *times) = (loose.iter().map(|it| it.peer.0).collect(), *times + 1);
    lane::with(|lane| lane.release(&loose));
}

impl Lane {
    fn release(&mut self, loose: &[Loose]) {
        // Their last packets come first.
        self.poll();
        loose.iter().filter(|it| it.has_ended).for_each(|it| self.endpoint.note_end(&it.address));
        self.poll();
        let (mut busy, mut senders) = (FxHashSet::default(), FxHashSet::default());
        if !loose.is_empty() {
            busy.extend(self.entries.iter().filter_map(|entry| partner(entry.stage)).chain(self.backlogged.clone()));
            senders.extend(self.messages.iter().map(|(_, message)| message.peer));
        }
        hold::with_loose(|is_loose| {
            self.endpoint.relink(|peer| !is_loose(peer));
            for &Loose { peer, ref address, has_ended } in loose {
                if !is_loose(peer) || busy.contains(&peer) || !self.endpoint.unlink(peer, has_ended) {
                    continue;
                }
                // SAFETY: it is loose and unlinked, and no transfer has a claim of its.
                unsafe { peer.unmap() };
                *peer.entry(&mut self.outboxes) = None;
                if has_ended && !self.endpoint.hears_from(address) && !senders.contains(&peer) {
                    *peer.entry(&mut self.assemblies) = Assembly::default();
                    slots::lock().forget(peer);
                    peer.forget();
                }
            }
        });
    }
}

/// The other side of a transfer that is under way.
fn partner(stage: Stage) -> Option<Peer> {
    match stage {
        Stage::Eager(eager) => Some(eager.peer),
        Stage::Offered(offered) => Some(offered.peer),
        Stage::Streaming(stream) => Some(stream.peer),
        Stage::Fetching(fetch) => Some(fetch.peer),
        Stage::Accessing(peer) => Some(peer),
        Stage::None | Stage::Posted(_) | Stage::Kept(_) => None,
    }
}
