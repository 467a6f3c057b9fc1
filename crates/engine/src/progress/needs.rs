//! Finding the neighbors that this process's operations wait for, and summoning the progress threads of those that
//! compute. `docs/internals/progress.md` has the design.
//!
//! A receive of the program's names nobody, whatever its source: its message is either here or in a backlog.

use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashSet;

use super::deputy;
use super::lane::Lane;
use super::lanes::{self, LaneId};
use super::request::Request;
use super::request::entry::{Entry, Stage};
use crate::object::Space;
use crate::runtime::{self, Job};
use crate::sys::timer;
use crate::transport::shm::control::{self, Control};
use crate::transport::shm::presence::Alarm;
use crate::transport::{Peer, hold, peer};

/// A neighbor that does not poll for so many microseconds computes. On a crowded node it may only lack a CPU.
const GRACE: u32 = 20;
const CROWDED_GRACE: u32 = 1000;

/// The nanoseconds between two searches, for each entry that they pass. That is some 16 times what they take.
const PAUSE_PER_ENTRY: u64 = 64;

/// Stands for all processes of other jobs among the senders that have been held up.
const OUTSIDERS: usize = 1 << (usize::BITS - 1);

/// Stands for a waiter that is no task.
const NO_TASK: u32 = u32::MAX;

static LAST_SEARCH: AtomicU64 = AtomicU64::new(0);
static PAUSE: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// How many polls of tests and probes in a row have found nothing.
    static MISSES: Cell<u32> = const { Cell::new(0) };
}

/// Who asks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Asker {
    /// A thread that will look again in a moment.
    Poller,
    /// A thread that is about to sleep for long. A neighbor that cannot help now does so as soon as it can.
    Sleeper,
    /// A thread of the library's. Somebody has waited already, or nobody is going to.
    Deputy,
}

/// What a search has found.
#[derive(Default)]
struct Needs {
    peers: FxHashSet<Peer>,
    /// The senders whose data this process can read by itself.
    readable: FxHashSet<Peer>,
    entries: usize,
}

/// The bit by which a neighbor knows this process, when that has no room for a packet.
pub(super) fn own_bit_at(receiver: Peer) -> usize {
    if receiver.is_of_our_job() { bit_of(Peer::me()) } else { OUTSIDERS }
}

fn bit_of(peer: Peer) -> usize {
    1 << (peer.0 % (usize::BITS - 1))
}

/// Says that something other than a parked task waits for these transfers of a nonblocking collective.
pub fn rely_on(requests: impl Iterator<Item = Request>) {
    for request in requests {
        request.lane().with(|lane| {
            if lane.is_active(request) {
                lane.entries[request.index()].waiter.get_or_insert(NO_TASK);
            }
        });
    }
    control::own().presence.note_need();
}

/// For the poll of a test or probe, while there may be needs. It seldom reads the clock in a tight loop.
#[inline(never)]
pub(super) fn note_test(has_moved: bool) {
    let misses = if has_moved { 1 } else { MISSES.get().wrapping_add(1) };
    MISSES.set(misses);
    if misses > 1 && misses.is_power_of_two() || misses.is_multiple_of(32) {
        ask_neighbors(Asker::Poller);
    }
}

/// Asks the neighbors that are needed for their help, unless that has just been done.
pub(super) fn ask_neighbors(asker: Asker) {
    let own = &control::own().presence;
    if !own.has_needs() {
        return;
    }
    let grace = match asker {
        Asker::Poller if runtime::is_crowded() => CROWDED_GRACE,
        Asker::Poller => GRACE,
        Asker::Sleeper | Asker::Deputy => 0,
    };
    let now = timer::now();
    if now.saturating_sub(LAST_SEARCH.load(Relaxed)) < PAUSE.load(Relaxed).max(1000 * u64::from(grace)) {
        return;
    }
    LAST_SEARCH.store(now, Relaxed);
    let (held_up, mut entries) = (own.forget_needs(), 0);
    let is_away = |neighbor: &Control| neighbor.presence.is_away((now / 1000) as u32, grace);
    let ask = |neighbor: &Control| match asker {
        _ if !deputy::is_enabled() => {}
        _ if neighbor.is_pending() && is_away(neighbor) => neighbor.summon(),
        Asker::Sleeper => neighbor.presence.raise(Alarm::Wanted),
        Asker::Poller | Asker::Deputy => {}
    };
    let mut has_needs = false;
    for lane in LaneId::all() {
        if lanes::has_several_lanes() && !lane.workload().is_pending() {
            continue;
        }
        if lane.is_occupied() || asker == Asker::Poller && lane.is_anothers() {
            has_needs = true;
            continue;
        }
        let mut mates = Vec::new();
        lane.with(|lane| {
            let needs = lane.needs();
            (entries, has_needs) = (entries + needs.entries, has_needs || !needs.peers.is_empty());
            // A process of another job stays mapped only while this thread is in the lane. A rank of ours may have to
            // be looked up first.
            let (ours, others): (Vec<_>, Vec<_>) = needs.peers.into_iter().partition(|peer| peer.is_of_our_job());
            others.into_iter().filter_map(control_of).for_each(ask);
            mates = ours;
            has_needs |= !needs.readable.is_empty();
            if needs.readable.into_iter().filter_map(control_of).any(is_away) {
                lane.stalled.give_up_on_senders();
            }
        });
        mates.into_iter().filter_map(control_of).for_each(ask);
    }
    let mut ask_if_backlogged = |sender: &Control| {
        if sender.is_backlogged() {
            has_needs = true;
            ask(sender);
        }
    };
    if held_up != 0 {
        let mates = Job::get().into_iter().flat_map(|job| &job.layout().mates).map(|&rank| Peer(rank as u32));
        mates.filter(|&mate| held_up & bit_of(mate) != 0).filter_map(control_of).for_each(&mut ask_if_backlogged);
    }
    if held_up & OUTSIDERS != 0 {
        LaneId::FIRST.with(|_| {
            let mut outsiders = peer::on_node_outsiders();
            hold::with_loose(|is_loose| outsiders.retain(|&(peer, _)| !is_loose(peer)));
            outsiders.into_iter().filter_map(|(peer, _)| control_of(peer)).for_each(ask_if_backlogged);
        });
    }
    PAUSE.store(entries as u64 * PAUSE_PER_ENTRY, Relaxed);
    if has_needs {
        own.note_need();
    }
}

/// A process on another node is looked after by its own network thread.
fn control_of(peer: Peer) -> Option<&'static Control> {
    let is_neighbor = peer != Peer::me() && peer.is_on_node() && (!peer.is_of_our_job() || peer.has_started());
    Some(is_neighbor.then(|| peer.neighbor())?.ok()?.control())
}

impl Lane {
    fn needs(&self) -> Needs {
        let mut needs = Needs { peers: self.backlogged.iter().copied().collect(), ..Needs::default() };
        for (index, entry) in self.entries.iter().enumerate() {
            needs.entries += 1;
            match entry.stage {
                Stage::Fetching(fetch) if self.stalled.watches(index as u32) => _ = needs.readable.insert(fetch.peer),
                _ => needs.peers.extend(self.need_of(entry)),
            }
        }
        needs
    }

    fn need_of(&self, entry: &Entry) -> Option<Peer> {
        match entry.stage {
            Stage::Offered(offered) => Some(offered.peer),
            Stage::Streaming(stream) => Some(stream.peer),
            Stage::Fetching(fetch) => Some(fetch.peer),
            // The source of a step in a nonblocking collective may itself be waiting for a third rank.
            Stage::Posted(posting) if entry.waiter.is_some() => {
                let (context, ..) = self.matching.sought_by(posting);
                let is_collective = Space::Collective.contains(context) || Space::Local.contains(context);
                is_collective.then(|| self.sender_of(posting))?
            }
            _ => None,
        }
    }
}
