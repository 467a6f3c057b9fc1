//! What has befallen a team: its revocation, and the deaths of its members.
//!
//! A team learns of deaths when it is asked, from the [register](deaths). So its members list them in the same order.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Space, Team, context};
use crate::base::error::{Error, Result};
use crate::error;
use crate::runtime::deaths;
use crate::sys::sync::Mutex;
use crate::transport::Peer;

pub(super) struct Fate {
    /// See [`Team::reach`].
    reach: AtomicUsize,
    /// While nothing has befallen the team: for how many failures that is known. Afterwards [`STRICKEN`].
    clear: AtomicUsize,
    roll: Mutex<Roll>,
}

const STRICKEN: usize = usize::MAX;

#[derive(Default)]
struct Roll {
    /// How many of the register's failures have been looked at.
    examined: usize,
    /// The dead members, each behind its place in the register.
    failed: Vec<(usize, Peer)>,
    acknowledged: usize,
    /// What a collective has failed with. The members are out of step since, so no other may start.
    rupture: Option<Error>,
}

impl Fate {
    pub fn new(remote_size: usize) -> Self {
        Self { reach: remote_size.into(), clear: 0.into(), roll: Mutex::default() }
    }
}

impl Team {
    /// How many ranks the program's messages can reach: the [`Team::remote_size`], or none once it is revoked. So the
    /// check of a rank finds a revocation too, at no cost.
    #[inline(always)]
    pub fn reach(&self) -> usize {
        self.fate.reach.load(Relaxed)
    }

    #[inline]
    pub fn is_revoked(&self) -> bool {
        self.reach() == 0
    }

    /// Says whether that is news. The lane sees to the rest.
    pub fn mark_revoked(&self) -> bool {
        deaths::note_trouble();
        self.fate.reach.swap(0, Relaxed) != 0
    }

    #[inline]
    pub fn check_unrevoked(&self) -> Result {
        if self.is_revoked() { Err(error!(Revoked, "the communicator has been revoked")) } else { Ok(()) }
    }

    /// The team whose context this one borrows, if it does.
    fn lender(&self) -> Option<Arc<Team>> {
        (self.is_founding() || self.is_local_side()).then(|| context::team(self.context(Space::User)))?
    }

    fn with_roll<R>(&self, work: impl FnOnce(&mut Roll) -> R) -> R {
        let roll = &mut *self.fate.roll.lock();
        if roll.examined < deaths::failures() {
            let is_member = |peer: &Peer| self.group().rank_of(*peer).or(self.remote_group().rank_of(*peer)).is_some();
            for name in deaths::failures_after(roll.examined) {
                roll.failed.extend(Peer::named(name).filter(is_member).map(|peer| (roll.examined, peer)));
                roll.examined += 1;
            }
        }
        let result = work(roll);
        let is_clear = roll.failed.is_empty() && roll.rupture.is_none();
        // Release: pairs with the Acquire in `is_clear`.
        self.fate.clear.store(if is_clear { roll.examined } else { STRICKEN }, Release);
        result
    }

    fn is_clear(&self) -> bool {
        self.fate.clear.load(Acquire) == deaths::failures()
    }

    /// The members of both groups that are known to be dead, in the order of their deaths.
    pub fn failed(&self) -> Vec<Peer> {
        if self.is_clear() { Vec::new() } else { self.with_roll(|roll| roll.failed.iter().map(|it| it.1).collect()) }
    }

    /// Acknowledges the first `count` of those, if there are so many. Gives how many ever have been.
    pub fn acknowledge(&self, count: usize) -> usize {
        self.with_roll(|roll| {
            roll.acknowledged = roll.acknowledged.max(count.min(roll.failed.len()));
            roll.acknowledged
        })
    }

    /// The first dead member that has not been acknowledged.
    pub fn unacknowledged(&self) -> Option<Peer> {
        if self.is_clear() { None } else { self.with_roll(|roll| Some(roll.failed.get(roll.acknowledged)?.1)) }
    }

    /// Notes that a collective has ended with a [fault](Error::is_fault).
    #[cold]
    pub fn note_rupture(&self, error: &Error) {
        deaths::note_trouble();
        let lender = self.lender().filter(|_| self.is_local_side());
        lender.as_deref().unwrap_or(self).with_roll(|roll| _ = roll.rupture.get_or_insert_with(|| error.clone()));
    }

    /// Fails if an operation that needs all members may not start.
    #[inline(always)]
    pub fn check(&self) -> Result {
        if deaths::is_troubled() { self.examine(usize::MAX) } else { Ok(()) }
    }

    /// Fails if one that is under way has to give up. A dead member may have done its part before, so the living get
    /// some time to do theirs.
    #[inline(always)]
    pub fn check_ongoing(&self) -> Result {
        if deaths::is_troubled() { self.examine(deaths::overdue()) } else { Ok(()) }
    }

    /// Only the register's first `counted` failures count.
    #[cold]
    #[inline(never)]
    fn examine(&self, counted: usize) -> Result {
        match self.lender() {
            Some(whole) if self.is_local_side() => return whole.examine(counted),
            Some(parent) => parent.check_unrevoked()?,
            None => self.check_unrevoked()?,
        }
        if self.is_clear() {
            return Ok(());
        }
        self.with_roll(|roll| match roll.failed.first() {
            Some(&(place, peer)) if place < counted => Err(deaths::error(peer.global_name())),
            _ => roll.rupture.clone().filter(|_| counted == usize::MAX).map_or(Ok(()), Err),
        })
    }
}
