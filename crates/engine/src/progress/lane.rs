//! The state behind the one lock, and one round of progress on it.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use rustc_hash::FxHashMap;
use slab::Slab;

use super::counters::Counters;
use super::fault::Faults;
use super::matching::Matching;
use super::protocol::check::Checker;
use super::protocol::claim::Claims;
use super::protocol::incoming::{Assembly, Message};
use super::protocol::outgoing::Outbox;
use super::protocol::precedence::Precedence;
use super::protocol::rendezvous::{Devices, Stalled};
use super::request::Request;
use super::request::entry::Entries;
use super::service::Service;
use super::task::Tasks;
use crate::base::error::Result;
use crate::object::{Route, Team};
use crate::sys::biased_lock::BiasedLock;
use crate::sys::sparse::Sparse;
use crate::transport::Peer;
use crate::transport::endpoint::Endpoint;
use crate::transport::gauge::Gauge;
use crate::transport::shm::control::{self, Signals};

pub(super) static LANE: BiasedLock<Option<Lane>> = BiasedLock::new(None);
static OPEN: AtomicBool = AtomicBool::new(false);

pub struct Lane {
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

/// Makes the lane, which then lasts as long as the process. Called once, after the peers are known.
pub fn open() -> Result {
    let settings = &skein_settings::get().transport;
    let mut lane = Lane {
        endpoint: Endpoint::open()?,
        matching: Matching::default(),
        entries: Entries::new(&control::own().workload),
        counters: Counters::default(),
        signals: &Peer::me().neighbor()?.control().signals,
        settings,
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
    };
    super::deadlock::open(&mut lane);
    super::deputy::open();
    // Without the bias, small sends take no short cut, and so can be made to wait.
    if !settings.biased_lock || skein_settings::get().tools.makes_sends_synchronous() {
        LANE.revoke();
    }
    LANE.with(|place| *place = Some(lane));
    // Release: pairs with the Acquire in `is_open`.
    OPEN.store(true, Release);
    super::attach_network()?;
    crate::runtime::deaths::listen(crate::transport::endpoint::rouse)
}

/// Whether the library has ever been initialised.
#[inline(always)]
pub fn is_open() -> bool {
    OPEN.load(Acquire)
}

/// Names a lane. A process has one, but the layers above find it through the object that they work on.
#[derive(Clone, Copy)]
pub struct LaneId(());

impl LaneId {
    /// The lane of the processes of other jobs, of the network, and of whatever has no team.
    pub const FIRST: Self = Self(());

    /// For work that belongs to the whole process.
    pub fn all() -> impl Iterator<Item = Self> {
        std::iter::once(Self(()))
    }

    /// Runs `work` in the lane. It must not wait, enter a lane again or call the user's code.
    #[inline(always)]
    pub fn with<R>(self, work: impl FnOnce(&mut Lane) -> R) -> R {
        with(work)
    }

    /// A hint that some thread is inside.
    pub(super) fn is_taken(self) -> bool {
        LANE.is_taken()
    }
}

impl Team {
    /// The lane that carries the team's messages.
    #[inline(always)]
    pub fn lane(&self) -> LaneId {
        LaneId(())
    }
}

impl Route {
    /// The lane of the team that gave the route.
    #[inline(always)]
    pub fn lane(self) -> LaneId {
        LaneId(())
    }
}

impl Request {
    /// The lane that has the request's entry.
    #[inline(always)]
    pub fn lane(self) -> LaneId {
        LaneId(())
    }
}

/// [`LaneId::with`], for the code of this layer.
#[inline(always)]
pub(super) fn with<R>(work: impl FnOnce(&mut Lane) -> R) -> R {
    LANE.with(
        #[inline(always)]
        |lane| inside(lane.as_mut().expect("the library is initialised"), work),
    )
}

pub(super) fn has_tasks() -> bool {
    LaneId::all().any(|lane| lane.with(|lane| !lane.tasks.is_empty()))
}

/// Tries a short cut, which is open only to a process's first MPI thread while that has the lane to itself.
#[inline(always)]
pub(super) fn with_bias<R>(work: impl FnOnce(&mut Lane) -> Option<R>) -> Option<R> {
    LANE.with_bias(
        #[inline(always)]
        |lane| inside(lane.as_mut()?, work),
    )
}

thread_local! {
    /// Only debug builds keep it.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

#[inline(always)]
fn inside<R>(lane: &mut Lane, work: impl FnOnce(&mut Lane) -> R) -> R {
    debug_assert!(!IS_INSIDE.replace(true), "the lane was entered twice");
    let result = work(lane);
    debug_assert!(IS_INSIDE.replace(false));
    result
}

/// Comes before a call of the user's code.
#[inline(always)]
pub fn debug_assert_outside() {
    debug_assert!(!IS_INSIDE.get(), "the user's code was called inside the lane");
}

impl Lane {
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
            && !control::own().presence.has_needs()
    }

    /// Whether there is work that no doorbell may announce.
    #[inline(always)]
    pub fn has_chores(&self) -> bool {
        !self.backlogged.is_empty() || self.stalled.is_watching()
    }

    #[inline(never)]
    fn work(&mut self) -> bool {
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
