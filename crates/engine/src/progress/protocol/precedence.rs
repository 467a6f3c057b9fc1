//! Showing the end of a nonblocking barrier before the messages that were sent after it.
//!
//! The sparse exchange known as NBX loops over `MPI_Iprobe` and `MPI_Test` of an `MPI_Ibarrier`. A rank that has left
//! the barrier sends the next round's messages at once, and the standard lets another rank's probe find one while that
//! rank is still in the loop. Programs rely on losing that race seldom. Here they do not lose it:
//!
//! - A process whose program has seen a barrier end sends a *notice* ahead of its next message to each member.
//! - Until its own program has seen that end too, a receiver withholds what follows a notice from nonblocking probes.
//!
//! Earlier messages are never withheld, and nothing is withheld from a receive or a blocking probe. A program that
//! probes without testing the barrier gets the message all the same: by the third look once the barrier has ended.
//!
//! The messages may be on another communicator than the barrier, and only those of one lane keep their order. So each
//! lane has notices of its own, but for one that another thread is using.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::object::{Comm, Route, Space, Team};
use crate::progress::lane::Lane;
use crate::progress::lanes::{LaneId, Lanes};
use crate::progress::matching::Pattern;
use crate::progress::request::Request;
use crate::progress::request::entry::{Extension, Owner, Phase};
use crate::progress::request::status::Status;
use crate::progress::service::Service;
use crate::transport::Peer;

/// After so many barriers with no nonblocking probe between them, a program stops paying for all this.
const MOST_UNPROBED: u32 = 16;

/// How many teams' barriers are guarded at once. Of each team it is the latest.
const MOST_TEAMS: usize = 8;

/// Sends take no short cut while notices are due, so those lapse after this many sends that needed none.
const MOST_PLAIN_SENDS: u32 = 64;

/// How long messages are withheld for a barrier that has not ended here. All have entered it, but a member that passes
/// it on may be computing.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(in crate::progress) struct Precedence {
    /// The barriers since the last nonblocking probe.
    unprobed: u32,
    entered: VecDeque<Entered>,
    left: VecDeque<Left>,
}

/// A barrier whose end the program has not seen.
struct Entered {
    /// That of the team's service messages.
    context: u32,
    /// The barrier's number, and the tag of its notices.
    tag: i32,
    request: Request,
    /// What [`note_ended_barriers`] has found.
    has_ended: bool,
    /// By sender: how many messages had been filed when its notice came.
    notices: FxHashMap<Peer, u64>,
    withholding_since: Option<Instant>,
}

/// A barrier whose end the program has seen.
struct Left {
    team: Weak<Team>,
    tag: i32,
    notified: FxHashSet<Peer>,
    plain_sends: u32,
}

/// What a nonblocking probe finds.
pub enum Glimpse<T> {
    Nothing,
    /// Only messages from beyond a barrier.
    Withheld,
    Found(T),
}

impl<T> Glimpse<T> {
    #[inline(always)]
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Glimpse<U> {
        match self {
            Self::Nothing => Glimpse::Nothing,
            Self::Withheld => Glimpse::Withheld,
            Self::Found(found) => Glimpse::Found(convert(found)),
        }
    }
}

/// The extension of a barrier's request, and the service that hears its notices.
struct Guard {
    lanes: Lanes,
    team: Weak<Team>,
    context: u32,
    tag: i32,
}

/// The active request for the nonblocking barrier with this `number`, unless the program has no use for the guard. It
/// comes before the barrier is entered.
pub fn guarded_barrier(comm: &Ref<Comm>, number: u64) -> Result<Option<Request>> {
    let (team, home) = (&comm.team, comm.team.lane());
    let wants_guard =
        |&lane: &LaneId| (lane == home || !lane.is_anothers()) && lane.with(|lane| lane.precedence.note_barrier());
    let lanes = LaneId::all().filter(wants_guard).fold(Lanes::NONE, Lanes::with);
    if lanes == Lanes::NONE {
        return Ok(None);
    }
    let (context, tag) = (team.context(Space::Service), number as i32 & i32::MAX);
    let guard = Arc::new(Guard { lanes, team: Arc::downgrade(team), context, tag });
    let request = home.with(|lane| lane.create_request(Owner::Comm(comm.clone()), Some(guard.clone())))?;
    for lane in lanes.iter() {
        lane.with(|lane| {
            let (entered, notices) = (&mut lane.precedence.entered, FxHashMap::default());
            entered.retain(|earlier| earlier.context != context);
            entered.push_back(Entered { context, tag, request, has_ended: false, notices, withholding_since: None });
            if entered.len() > MOST_TEAMS {
                lane.services.remove(&entered.pop_front().expect("there are many").context);
            }
            lane.listen(team, guard.clone());
        });
    }
    Ok(Some(request))
}

/// Tells a lane that has withheld a message which of the other lanes' barriers have ended.
#[cold]
pub fn note_ended_barriers(lane: LaneId) {
    let requests: Vec<_> = lane.with(|lane| lane.precedence.entered.iter().map(|entered| entered.request).collect());
    for request in requests {
        if request.lane() != lane && request.lane().with(|home| home.has_barrier_ended(request)) {
            lane.with(|lane| lane.precedence.entered.iter_mut().for_each(|it| it.has_ended |= it.request == request));
        }
    }
}

impl Service for Guard {
    fn serve(&self, lane: &mut Lane, source: usize, tag: i32, _: &[u8]) {
        let is_it = |entered: &&mut Entered| (entered.context, entered.tag) == (self.context, tag);
        if let Some((entered, team)) = lane.precedence.entered.iter_mut().find(is_it).zip(self.team.upgrade()) {
            entered.notices.insert(team.remote_group().peer(source), lane.matching.filed());
        }
    }
}

impl Extension for Guard {
    fn query(&self, _: &mut Status) -> Result {
        self.free()
    }

    fn free(&self) -> Result {
        self.lanes.iter().for_each(|lane| lane.with(|lane| lane.leave_barrier(self)));
        Ok(())
    }
}

impl Entered {
    fn withholds(&self, sender: Peer, order: u64) -> bool {
        self.notices.get(&sender).is_some_and(|&filed| order > filed)
    }
}

impl Precedence {
    /// Notes a barrier, and says whether it is to be guarded here.
    fn note_barrier(&mut self) -> bool {
        let is_guarded = self.unprobed < MOST_UNPROBED;
        self.unprobed += u32::from(is_guarded);
        is_guarded
    }

    /// Notes a nonblocking probe, and says whether a barrier may withhold messages from it.
    #[inline(always)]
    pub fn note_probe(&mut self) -> bool {
        self.unprobed = 0;
        !self.entered.is_empty()
    }

    #[inline(always)]
    pub fn owes_notices(&self) -> bool {
        !self.left.is_empty()
    }
}

impl Lane {
    fn has_barrier_ended(&mut self, request: Request) -> bool {
        self.entries.find(request).is_none_or(|entry| entry.phase != Phase::Active)
    }

    fn leave_barrier(&mut self, guard: &Guard) {
        let Precedence { entered, left, .. } = &mut self.precedence;
        let Some(place) = entered.iter().position(|it| (it.context, it.tag) == (guard.context, guard.tag)) else {
            return;
        };
        let entered = entered.remove(place).expect("it was found");
        self.services.remove(&guard.context);
        left.retain(|earlier| !earlier.team.ptr_eq(&guard.team));
        // Those who have sent a notice have left, and need none.
        let notified = entered.notices.into_keys().chain([Peer::me()]).collect();
        left.push_back(Left { team: guard.team.clone(), tag: guard.tag, notified, plain_sends: 0 });
        if left.len() > MOST_TEAMS {
            left.pop_front();
        }
        self.review_short_cut();
    }

    /// Sends the notices that must go ahead of a message.
    #[inline(never)]
    pub(in crate::progress) fn send_notices(&mut self, ahead_of: Route) -> Result {
        let (mut left, mut outcome) = (std::mem::take(&mut self.precedence.left), Ok(()));
        left.retain_mut(|left| {
            let Some(team) = left.team.upgrade() else { return false };
            let rank = team.remote_group().rank_of(ahead_of.peer).filter(|_| Space::User.contains(ahead_of.context));
            match rank.filter(|_| left.notified.insert(ahead_of.peer)) {
                Some(rank) => {
                    left.plain_sends = 0;
                    let sent = self.send_to_service(team.route(Space::Service, rank), left.tag, &[]);
                    outcome = outcome.clone().and(sent);
                }
                None => left.plain_sends += 1,
            }
            left.plain_sends < MOST_PLAIN_SENDS
                && left.notified.len() < team.remote_size() + usize::from(team.is_inter())
        });
        self.precedence.left = left;
        self.review_short_cut();
        outcome
    }

    /// The oldest message that the pattern takes and that no barrier withholds.
    pub(in crate::progress) fn message_in_turn(&mut self, pattern: &Pattern) -> Glimpse<u32> {
        let Some(oldest) = self.matching.find_message(pattern) else { return Glimpse::Nothing };
        let origin = |key: u32| {
            let message = &self.messages[key as usize];
            (message.peer, self.matching.order(message.filing.expect("it is in the queues")))
        };
        let is_in_turn = |&key: &u32| {
            let (sender, order) = origin(key);
            !self.precedence.entered.iter().any(|entered| entered.withholds(sender, order))
        };
        if let Some(key) = Some(oldest).filter(is_in_turn).or_else(|| self.matching.messages(pattern).find(is_in_turn))
        {
            return Glimpse::Found(key);
        }
        let (sender, order) = origin(oldest);
        let mut barriers = std::mem::take(&mut self.precedence.entered);
        for entered in barriers.iter_mut().filter(|entered| entered.withholds(sender, order)) {
            if entered.has_ended
                || entered.request.lane() == self.id && self.has_barrier_ended(entered.request)
                || entered.withholding_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE
            {
                entered.notices.remove(&sender);
            }
        }
        self.precedence.entered = barriers;
        Glimpse::Withheld
    }
}
