//! The state behind one lock, and one round of progress on it.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;
use slab::Slab;

use super::counters::Counters;
use super::deputy;
use super::fault::Faults;
use super::lanes::LaneId;
use super::matching::Matching;
use super::protocol::check::Checker;
use super::protocol::claim::Claims;
use super::protocol::incoming::{Assembly, Message};
use super::protocol::outgoing::Outbox;
use super::protocol::precedence::Precedence;
use super::protocol::rendezvous::{Devices, Stalled};
use super::request::entry::Entries;
use super::service::Service;
use super::task::Tasks;
use crate::base::error::Result;
use crate::object::Team;
use crate::runtime::deaths;
use crate::sys::sparse::Sparse;
use crate::transport::endpoint::Endpoint;
use crate::transport::gauge::Gauge;
use crate::transport::shm::control::{self, Signals};
use crate::transport::{Peer, arena};

pub struct Lane {
    pub(super) id: LaneId,
    pub(super) endpoint: Endpoint,
    pub(super) matching: Matching,
    pub(super) entries: Entries,
    pub(super) counters: Counters,
    /// This process's own.
    pub(super) signals: &'static Signals,
    pub(super) settings: &'static skein_settings::Transport,

    /// By peer: what waits to be sent.
    pub(super) outboxes: Sparse<Option<Box<Outbox>>>,
    /// The peers whose outboxes hold something.
    pub(super) backlogged: Vec<Peer>,
    /// Whether something has to go ahead of a small message, so that the short cut of sends is closed.
    pub(super) must_send_first: bool,
    pub(super) precedence: Precedence,
    pub(super) claims: Claims,

    /// The unexpected messages, and those that a matched probe has taken.
    pub(super) messages: Slab<Message>,
    /// The unexpected offers that can be withdrawn, by sender and serial number.
    pub(super) offers: FxHashMap<(Peer, u64), u32>,
    /// By peer: where the rest of its current eager message goes.
    pub(super) assemblies: Sparse<Assembly>,
    pub(super) stalled: Stalled,
    pub(super) devices: Box<Devices>,
    /// Choose between one copy and two where there is no core to spare: for data that takes CMA, and for mapped data.
    pub(super) reading: [Gauge<2>; 2],
    /// Counts, round and round, the blocking receives that tried their short cut.
    pub(super) direct_receives: u8,

    /// By context.
    pub(super) services: FxHashMap<u32, Arc<dyn Service>>,
    pub(super) tasks: Tasks,
    pub(super) checker: Checker,
    pub(super) faults: Faults,
}

/// Makes the first lane. Called once, after the peers are known. A lane lasts as long as the process.
pub fn open() -> Result {
    LaneId::open(0, |id| {
        let mut lane = Lane::new(id)?;
        super::deadlock::open(&mut lane);
        Result::Ok(lane)
    })?;
    deputy::open();
    super::attach_network()?;
    deaths::listen(crate::transport::endpoint::rouse)
}

/// Has the messages of a new communicator's team go through the lane that its members have `chosen`. All of them call
/// it, before they use the team.
pub fn assign_lane(team: &Team, chosen: u8) {
    if chosen != 0 && !team.is_inter() && team.group().peers().all(|peer| peer.is_of_our_job() && peer.is_on_node()) {
        LaneId::open(chosen, Lane::new).expect("the process has set its lanes aside");
        team.set_lane_number(chosen);
    }
}

/// Whether this process would like its new communicators to have lanes of their own, and is ready for that.
pub fn wishes_lanes() -> bool {
    static IS_READY: OnceLock<bool> = OnceLock::new();
    // Only the first lane is roused when a process dies.
    deputy::asks_multiple()
        && !deaths::are_expected()
        && !deaths::are_announced()
        && *IS_READY.get_or_init(|| skein_settings::get().transport.lanes > 1 && arena::set_lanes_aside())
}

/// Runs `work` in the first lane.
#[inline(always)]
pub(super) fn with<R>(work: impl FnOnce(&mut Lane) -> R) -> R {
    LaneId::FIRST.with(work)
}

impl Lane {
    fn new(id: LaneId) -> Result<Self> {
        Ok(Self {
            id,
            endpoint: Endpoint::open(id.number())?,
            matching: Matching::default(),
            entries: Entries::new(id),
            counters: Counters::default(),
            signals: &control::own().signals,
            settings: &skein_settings::get().transport,
            outboxes: Sparse::EMPTY,
            backlogged: Vec::new(),
            must_send_first: false,
            precedence: Precedence::default(),
            claims: Claims::default(),
            messages: Slab::new(),
            offers: FxHashMap::default(),
            assemblies: Sparse::EMPTY,
            stalled: Stalled::default(),
            devices: Box::default(),
            reading: Default::default(),
            direct_receives: 0,
            services: FxHashMap::default(),
            tasks: Tasks::default(),
            checker: Checker::new(),
            faults: Faults::default(),
        })
    }

    #[inline(always)]
    pub fn id(&self) -> LaneId {
        self.id
    }

    /// Takes in what has arrived and sends what has been waiting. Says whether anything moved.
    #[inline(always)]
    pub fn poll(&mut self) -> bool {
        !self.is_idle() && self.work()
    }

    #[inline(always)]
    pub(super) fn is_idle(&self) -> bool {
        self.endpoint.is_idle() && !self.has_chores() && !self.endpoint.has_network()
    }

    /// Whether a test would find nothing to do, and nobody to ask for help. Chores are among the needs.
    #[inline(always)]
    pub(super) fn is_at_rest(&self) -> bool {
        self.endpoint.is_idle()
            && !self.endpoint.has_network()
            && self.tasks.is_empty()
            && control::own().presence.is_calm()
    }

    /// Whether there is work that no doorbell may announce.
    #[inline(always)]
    pub fn has_chores(&self) -> bool {
        !self.backlogged.is_empty() || self.stalled.is_watching()
    }

    #[inline(never)]
    pub(super) fn work(&mut self) -> bool {
        let received = self.drain() | self.take_news_of_deaths();
        let fetched = self.stalled.is_watching() && self.fetch_from_idle_senders(received);
        let sent = !self.backlogged.is_empty() && self.send_backlog();
        let moved = received || fetched || sent;
        if moved {
            // What moved may be what another thread sleeps for.
            self.signals.doorbell.ring();
        }
        moved
    }
}
