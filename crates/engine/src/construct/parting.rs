//! Seeing a process's last sends off, without waiting for a receiver of another job that has ended.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::base::error::Result;
use crate::progress::{self, Awaited, LaneId};
use crate::transport::shm::handover;
use crate::transport::{Peer, fabric};

/// How often a receiver that keeps this process waiting is looked for.
const PATIENCE: Duration = Duration::from_millis(100);

/// Waits until no peer that `counts` needs this process for what it has sent, freed and buffered sends included.
pub fn finish_sends(counts: impl Fn(Peer) -> bool) -> Result {
    // When each was last known to be there, or nothing if it has ended.
    let seen = RefCell::new(FxHashMap::default());
    let is_there = |peer| {
        let mut seen = seen.borrow_mut();
        let last = seen.entry(peer).or_insert_with(|| Some(Instant::now()));
        if last.is_some_and(|last| last.elapsed() > PATIENCE) {
            *last = (!has_ended(peer)).then(Instant::now);
        }
        last.is_some()
    };
    // The launcher looks after the ranks of our own job.
    let is_awaited = |peer: Peer| counts(peer) && (peer.is_of_our_job() || is_there(peer));
    progress::wait_for(
        || Awaited::Something,
        || !LaneId::all().any(|lane| lane.with(|lane| lane.has_abandoned_sends(is_awaited))),
    )?;
    progress::flush(|peer, _| is_awaited(peer))
}

fn has_ended(peer: Peer) -> bool {
    match peer.is_on_node() {
        true => handover::has_ended(&peer.address()),
        false => fabric::network().is_some_and(|network| network.has_parted_from(peer)),
    }
}
