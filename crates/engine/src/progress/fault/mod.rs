//! Deaths and revocations, as the lane meets them. `docs/mpi/fault-tolerance.md` is the manual.
//!
//! The lane fails the program's transfers itself: those with a dead process at its [`burial`], and those of a team at
//! its [`revocation`]. Collectives and windows ask their team, and abort their own. A transfer with a living process
//! never ends while that may still use its memory. Every check here is skipped until [`deaths::is_troubled`].

pub mod agreement;
mod burial;
mod consensus;
pub mod revocation;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use self::agreement::Agreements;
use self::revocation::Revocations;
use super::lane::Lane;
use super::lanes::LaneId;
use super::matching::Pattern;
use super::request::Request;
use super::request::entry::{Entry, Phase, Stage};
use super::request::status::Status;
use super::task::TaskState;
use super::wait::{Awaited, wake_threads};
use super::{deadlock, reclaim};
use crate::base::error::{Class, Error, Result};
use crate::object::{Route, Space, context};
use crate::runtime::{self, deaths};
use crate::transport::Peer;
use crate::transport::packet::Envelope;
use crate::transport::remains::{self, Reader};

/// The tags of this part's messages. They share their context with those of [`reclaim`], which has the lower ones.
mod tag {
    pub const REVOKE: i32 = 2;
    pub const AGREE: i32 = 3;
    pub const RETRACT: i32 = 4;
    pub const RETRACTED: i32 = 5;
}

pub(super) use tag::{RETRACT, RETRACTED, REVOKE as FIRST_TAG};

static SETBACKS: AtomicU64 = AtomicU64::new(0);
static STIRS: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub(super) struct Faults {
    /// The [`deaths::news`] that have been acted on.
    news: u64,
    revocations: Revocations,
    agreements: Agreements,
    /// The receives from any source that a death has interrupted. There is a task exactly while there is one.
    interrupted: Vec<Request>,
}

/// Grows whenever a fault has ended or interrupted a request, so that a call on many can tell when to look for one.
#[inline(always)]
pub fn setbacks() -> u64 {
    SETBACKS.load(Relaxed)
}

/// Grows whenever the parked tasks are woken to look for a fault. One that is in its turn meanwhile must not be parked.
#[inline]
pub(super) fn stirs() -> u64 {
    // Acquire: pairs with the Release in `stir`, so that a turn which follows sees the fault.
    STIRS.load(Acquire)
}

/// Buries all the dead that the caller knows of, and gives back their memory as far as nothing can read it. The calling
/// thread is in no collective.
pub fn release_the_dead() {
    if deaths::failures() > 0 {
        LaneId::all().for_each(|lane| _ = lane.with(Lane::work));
        let readers = [Reader::Window, Reader::Board];
        remains::release(if deadlock::may_be_in_two_calls() { &readers } else { &readers[..1] });
    }
}

impl Awaited {
    /// Fails if the wait is in vain.
    #[cold]
    pub(super) fn check(self) -> Result {
        let (context, member) = match self {
            Self::Something | Self::Outside => return Ok(()),
            Self::Request(request) => return request.check_uninterrupted(),
            Self::Message(pattern) => return pattern.check(),
            Self::Team { context } => (context, None),
            Self::Member { context, peer } => (context, Some(peer)),
            Self::Collective { context, member } => {
                let find =
                    |member| context::team(context)?.group().peers().filter(|peer| peer.is_on_node()).nth(member);
                (context, member.filter(|_| deaths::failures() > 0).and_then(find))
            }
        };
        let Some(team) = context::team(context) else { return Ok(()) };
        team.check_ongoing()?;
        member.map_or(Ok(()), |peer| team.lane().with(|lane| lane.endpoint.check_unburied(peer)))
    }
}

impl Pattern {
    /// Fails if a probe that has found nothing has to give up.
    #[cold]
    pub fn check(self) -> Result {
        LaneId::all().try_for_each(|lane| lane.with(|lane| lane.check_pattern(&self)))?;
        let dead = self.source.is_none().then(|| context::team(self.context)?.unacknowledged()).flatten();
        dead.map_or(Ok(()), |peer| Err(deaths::error(peer.global_name())))
    }
}

impl Request {
    /// Fails for a receive from any source that has not matched, while its team has a death that is not acknowledged.
    /// The request stays as it is.
    #[cold]
    pub fn check_uninterrupted(self) -> Result {
        let Some(peer) = self.lane().with(|lane| lane.interrupter(self)) else { return Ok(()) };
        let death = deaths::error(peer.global_name());
        Err(Error::new(Class::ProcFailedPending, format_args!("{}, and may have been the sender", death.message())))
    }

    /// Whether it is complete with a fault, or interrupted by one.
    #[cold]
    pub fn has_met_fault(self) -> bool {
        self.lane().with(|lane| {
            let has_failed =
                |entry: &mut Entry| entry.phase == Phase::Complete && entry.error.as_ref().is_some_and(Error::is_fault);
            lane.entries.find(self).is_some_and(has_failed) || lane.interrupter(self).is_some()
        })
    }

    /// Makes a send or receive end with `error`, as soon as its partner allows.
    #[cold]
    pub fn abort(self, error: &Error) {
        self.lane().with(|lane| lane.abort(self, error));
        wake_threads();
    }

    /// Aborts it if it is interrupted, for a caller that cannot leave it pending.
    #[cold]
    pub fn abort_if_interrupted(self) {
        self.lane().with(|lane| {
            lane.interrupter(self).inspect(|peer| lane.abort(self, &deaths::error(peer.global_name())));
        });
    }
}

impl Lane {
    /// Says whether there was any.
    #[inline(always)]
    pub(super) fn take_news_of_deaths(&mut self) -> bool {
        let has_news = deaths::news() != self.faults.news;
        if has_news {
            self.attend_to_deaths();
        }
        has_news
    }

    #[cold]
    #[inline(never)]
    fn attend_to_deaths(&mut self) {
        // A burial drains the inbox, and so may take the packet that was to rouse the lane for later news.
        while let news = deaths::news()
            && news != self.faults.news
        {
            self.bury_the_dead();
            self.faults.news = news;
        }
        self.relay_revocations();
        self.advance_agreements();
        if deaths::is_troubled() {
            self.stir();
        }
    }

    /// Has everything that waits look at its team again.
    fn stir(&mut self) {
        self.matching.post_slowly();
        let posted = self.entries.iter().filter(|entry| matches!(entry.stage, Stage::Posted(_)));
        Vec::from_iter(posted.map(|entry| Request(entry.id))).into_iter().for_each(|it| self.note_if_interrupted(it));
        Vec::from_iter(self.services.values().cloned()).into_iter().for_each(|service| service.heed_faults(self));
        STIRS.fetch_add(1, Release);
        self.tasks.wake_all();
        self.signals.doorbell.ring();
    }

    /// The dead member whose death keeps a receive from any source from waiting.
    fn interrupter(&mut self, request: Request) -> Option<Peer> {
        let Stage::Posted(posting) = self.entries.find(request)?.stage else { return None };
        let (context, None, _) = self.matching.sought_by(posting) else { return None };
        context::team(context)?.unacknowledged()
    }

    /// `MPI_Test` takes no short cut while there is a task, so one lasts as long as any receive is interrupted.
    pub(super) fn note_if_interrupted(&mut self, request: Request) {
        if self.interrupter(request).is_none() {
            return;
        }
        SETBACKS.fetch_add(1, Relaxed);
        self.faults.interrupted.push(request);
        if self.faults.interrupted.len() == 1 {
            self.spawn(move || {
                request.lane().with(|lane| {
                    while let Some(&last) = lane.faults.interrupted.last() {
                        if lane.interrupter(last).is_some() {
                            return TaskState::Idle;
                        }
                        lane.faults.interrupted.pop();
                    }
                    TaskState::Vanished
                })
            });
        }
    }

    /// Fails if the program receives in `context` on a revoked team.
    pub(super) fn check_unrevoked(&self, context: u32) -> Result {
        self.faults.revocations.check_context(context)
    }

    /// Fails if no further message can match.
    pub(super) fn check_pattern(&self, pattern: &Pattern) -> Result {
        self.check_unrevoked(pattern.context)?;
        pattern.source.map_or(Ok(()), |(_, peer)| self.endpoint.check_unburied(peer))
    }

    /// Ends an active request that uses nothing any more.
    #[cold]
    pub(super) fn fail(&mut self, index: u32, error: Error) {
        SETBACKS.fetch_add(1, Relaxed);
        self.finish_inflow(index);
        self.entries[index].error = Some(error);
        self.entries.complete_with(index, Status::EMPTY);
    }

    /// See [`Request::abort`]. What has begun to move goes on to its end.
    #[cold]
    pub fn abort(&mut self, request: Request, error: &Error) {
        let Some(entry) = self.entries.find(request).filter(|entry| entry.phase == Phase::Active) else { return };
        let (index, stage) = (request.index(), entry.stage);
        if entry.error.replace(error.clone()).is_some_and(|earlier| earlier.is_fault()) {
            return;
        }
        match stage {
            Stage::Posted(posting) => {
                self.matching.unpost(posting);
                self.fail(index, error.clone());
            }
            Stage::Kept(message) if self.withdraw_message(message) => self.fail(index, error.clone()),
            Stage::Offered(offered) => self.retract(index, offered, error.class()),
            _ => {}
        }
    }

    /// Sends one of this part's messages. A process that is out of reach has no use for it.
    pub(super) fn tell(&mut self, peer: Peer, tag: i32, data: &[u8]) {
        let sent = self.send_to_service(Route { peer, context: reclaim::context(), source: 0, lane: 0 }, tag, data);
        sent.unwrap_or_else(|error| runtime::fatal(&error));
    }

    pub(super) fn on_fault_message(&mut self, peer: Peer, Envelope { tag, .. }: Envelope, data: &[u8]) {
        match tag {
            tag::REVOKE => self.on_revocation(peer, bytemuck::pod_read_unaligned(data)),
            tag::AGREE => self.on_agreement(peer, data),
            tag::RETRACT => self.on_retract(peer, bytemuck::pod_read_unaligned(data)),
            _ => self.on_retracted(bytemuck::pod_read_unaligned(data)),
        }
    }
}

/// Whether a revocation ends the transfers in this space of a context. The others' owners see to theirs.
fn is_programs(context: u32) -> bool {
    Space::User.contains(context) || Space::Partitioned.contains(context)
}
