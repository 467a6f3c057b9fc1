//! `MPIX_Comm_revoke`: the caller tells every member itself, so that none depends on a third that computes.
//!
//! It may die halfway. So a member that has been told keeps the team, and tells all in turn if its informant dies. That
//! duty ends with an agreement that brings the news to everybody.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use super::{is_programs, tag};
use crate::base::error::Result;
use crate::object::context::{self, slots};
use crate::object::{Route, Space, Team};
use crate::progress::lane::Lane;
use crate::progress::request::Request;
use crate::progress::request::entry::{Entry, Stage};
use crate::progress::task::TaskState;
use crate::runtime::deaths;
use crate::transport::Peer;

/// A program that revokes and never agrees leaves this many teams kept. The news of older ones has long since spread.
const MOST_RELAYS: usize = 16;

#[derive(Default)]
pub(super) struct Revocations {
    teams: Vec<Weak<Team>>,
    /// Each behind the process that told of it.
    relays: VecDeque<(Peer, Arc<Team>)>,
}

/// `MPIX_Comm_revoke`
pub fn revoke(team: &Arc<Team>) {
    team.lane().with(|lane| {
        // Many members may notice the same death, and one that has been told need not tell.
        lane.poll();
        if !team.is_revoked() {
            lane.announce_revocation(team);
            lane.apply_revocation(team);
        }
    });
}

/// The way to each member of both groups, this process included.
fn routes(team: &Team) -> impl Iterator<Item = Route> {
    let sides = [Some(team), team.local().map(|local| &**local)].into_iter().flatten();
    sides.flat_map(|side| (0..side.remote_size()).map(|rank| side.route(Space::User, rank)))
}

fn leads_through(team: &Team, peer: Peer, context: u32) -> bool {
    let route = team.remote_group().rank_of(peer).map(|rank| team.route(Space::User, rank));
    is_programs(context) && route.is_some_and(|route| route.context == Space::User.of(context))
}

impl Revocations {
    fn check(&self, is_meant: impl Fn(&Team) -> bool) -> Result {
        let meant = self.teams.iter().filter_map(Weak::upgrade).find(|team| is_meant(team));
        meant.map_or(Ok(()), |team| team.check_unrevoked())
    }

    /// Fails if the program receives in `context` on a revoked team.
    pub fn check_context(&self, context: u32) -> Result {
        self.check(|team| is_programs(context) && team.context(Space::User) == Space::User.of(context))
    }

    /// All living members know that the team is revoked.
    pub fn settle(&mut self, team: &Arc<Team>) {
        self.relays.retain(|(_, other)| !Arc::ptr_eq(other, team));
    }
}

impl Lane {
    /// Fails if the program sends this way on a revoked team.
    pub(in crate::progress) fn check_route(&self, route: Route) -> Result {
        self.faults.revocations.check(|team| leads_through(team, route.peer, route.context))
    }

    fn announce_revocation(&mut self, team: &Team) {
        for Route { peer, context, .. } in routes(team).filter(|route| route.peer != Peer::me()) {
            self.tell(peer, tag::REVOKE, bytemuck::bytes_of(&context));
        }
    }

    pub(super) fn on_revocation(&mut self, informant: Peer, context: u32) {
        // The informant may have finished making the team first.
        if slots::lock().is_unsettled(context) {
            let id = self.id;
            return self.spawn(move || {
                if slots::lock().is_unsettled(context) {
                    return TaskState::Idle;
                }
                id.with(|lane| lane.on_revocation(informant, context));
                TaskState::Done
            });
        }
        if let Some(team) = context::team(context).filter(|team| !team.is_revoked()) {
            self.apply_revocation(&team);
            let relays = &mut self.faults.revocations.relays;
            relays.extend(deaths::are_announced().then_some((informant, team)));
            relays.drain(..relays.len().saturating_sub(MOST_RELAYS));
            // The informant's death may be known already.
            self.relay_revocations();
        }
    }

    pub(super) fn relay_revocations(&mut self) {
        let is_due = |(informant, _): &(Peer, _)| deaths::has_failed(informant.global_name());
        while let Some(place) = self.faults.revocations.relays.iter().position(is_due) {
            let (_, team) = self.faults.revocations.relays.remove(place).expect("it was found");
            self.announce_revocation(&team);
        }
    }

    /// Ends what the program has under way on the team, unless that is done.
    pub(super) fn apply_revocation(&mut self, team: &Arc<Team>) {
        if !team.mark_revoked() {
            return;
        }
        let teams = &mut self.faults.revocations.teams;
        teams.retain(|team| team.strong_count() > 0);
        teams.push(Arc::downgrade(team));
        let (error, own) = (team.check_unrevoked().expect_err("it is revoked"), team.context(Space::User));
        let is_own = |context| is_programs(context) && Space::User.of(context) == own;
        let is_on_team = |entry: &&Entry| match entry.stage {
            Stage::Posted(posting) => is_own(self.matching.sought_by(posting).0),
            Stage::Kept(message) => self.messages.get(message as usize).is_some_and(|it| is_own(it.envelope.context)),
            Stage::Eager(eager) => leads_through(team, eager.peer, eager.envelope.context),
            Stage::Offered(offered) => leads_through(team, offered.peer, offered.envelope.context),
            Stage::None | Stage::Streaming(_) | Stage::Fetching(_) | Stage::Accessing(_) => false,
        };
        let requests = Vec::from_iter(self.entries.iter().filter(is_on_team).map(|entry| Request(entry.id)));
        requests.into_iter().for_each(|request| self.abort(request, &error));
        self.drop_leftovers(own);
        self.stir();
    }
}
