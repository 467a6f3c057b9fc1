//! Agreements of a team's living members, which end with the same result at all of them whoever dies.
//!
//! They run inside the lane and also on a revoked team. All members hear of deaths in the same order, so a set of dead
//! members travels as a count. A member keeps a decision, for those who may still ask, until all have got past it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;

use super::consensus::{self, Consensus, Note};
use super::tag;
use crate::base::error::Result;
use crate::object::{Route, Space, Team, context};
use crate::progress::lane::Lane;
use crate::progress::request::Request;
use crate::progress::request::entry::{Extension, Owner};
use crate::progress::request::status::Status;
use crate::progress::wait::wake_threads;
use crate::runtime::deaths;
use crate::sys::sync::Mutex;
use crate::transport::Peer;

/// A parent's reads of its children's notes overlap, so up to about this many cost less than another level.
const RADIX: usize = 8;

/// Each kind of agreement has an order of its own on a team.
#[derive(Clone, Copy)]
pub enum Matter {
    /// One that the program has called.
    Program,
    /// That all members have come to the end of the team, or of the job.
    Parting,
}

/// What a member brings.
#[derive(Clone, Copy)]
pub struct Ballot {
    pub flag: u32,
    /// A word for all to have.
    pub ticket: Option<u32>,
}

pub struct Verdict {
    /// The AND of the flags: on an intercommunicator, of those of the other group.
    pub flag: u32,
    /// The members that count as dead. All whose flags are missing are among them.
    pub failed: Vec<Peer>,
    /// The first of those that some member had not acknowledged.
    pub unacknowledged: Option<Peer>,
    pub tickets: FxHashMap<Peer, u32>,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Sums {
    /// The lowest number of an agreement that some member has not finished.
    oldest: u64,
    /// For each group.
    flags: [u32; 2],
    /// The most dead members that any member knows of, and the fewest that any has acknowledged.
    known: u32,
    acknowledged: u32,
    is_revoked: u64,
}

#[derive(Clone)]
struct Vote {
    sums: Sums,
    /// Each behind its member, in order.
    tickets: Vec<[u32; 2]>,
}

impl consensus::Vote for Vote {
    fn merge(&mut self, Self { sums: other, tickets }: &Self) {
        let sums = &mut self.sums;
        (sums.oldest, sums.acknowledged) = (sums.oldest.min(other.oldest), sums.acknowledged.min(other.acknowledged));
        (sums.known, sums.is_revoked) = (sums.known.max(other.known), sums.is_revoked | other.is_revoked);
        sums.flags = [0, 1].map(|side| sums.flags[side] & other.flags[side]);
        self.tickets.extend(tickets);
        self.tickets.sort();
        self.tickets.dedup();
    }
}

/// What a message starts with. Any tickets follow.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    number: u64,
    /// The receiver's and the sender's [`key`].
    to: u32,
    from: u32,
    /// The sender's place in the [`Roster`].
    member: u32,
    kind: u32,
    sums: Sums,
}

const UP: u32 = 0;
const ASK: u32 = 1;
const DOWN: u32 = 2;

/// Names the agreements of one team on one matter, in the process that has this context.
fn key(context: u32, matter: Matter) -> u32 {
    Space::User.of(context) | matter as u32
}

/// The members of both groups, numbered alike on all of them.
struct Roster {
    team: Arc<Team>,
    /// Whether the local group comes after the remote one.
    is_second: bool,
}

struct Running {
    roster: Roster,
    consensus: Consensus<Vote>,
    request: Request,
    pending: Arc<Pending>,
}

/// The agreements of one [`key`], by number.
#[derive(Default)]
struct Series {
    started: u64,
    running: BTreeMap<u64, Running>,
    decided: BTreeMap<u64, Consensus<Vote>>,
    /// This process's place in the roster.
    member: u32,
    /// The messages for agreements that this process has yet to start.
    early: Vec<(Peer, Head, Vec<[u32; 2]>)>,
}

#[derive(Default)]
pub(super) struct Agreements(FxHashMap<u32, Series>);

type Conclude = Box<dyn FnOnce(Verdict) -> Result + Send>;

/// The extension of an agreement's request.
struct Pending(Mutex<(Option<Verdict>, Option<Conclude>, Result)>);

impl Extension for Pending {
    fn query(&self, _: &mut Status) -> Result {
        let (verdict, conclude, outcome) = &mut *self.0.lock();
        if let Some(conclude) = conclude.take() {
            *outcome = conclude(verdict.take().expect("the request is complete"));
        }
        outcome.clone()
    }
}

/// Starts an agreement. The first call that finds its request complete runs `conclude`, for the request's outcome.
pub fn start(
    team: &Arc<Team>,
    (matter, ballot): (Matter, Ballot),
    owner: Owner,
    conclude: impl FnOnce(Verdict) -> Result + Send + 'static,
) -> Result<Request> {
    begin(team, (matter, ballot), owner, Some(Box::new(conclude))).map(|(request, _)| request)
}

/// A blocking agreement.
pub fn run(team: &Arc<Team>, matter: Matter, ballot: Ballot) -> Result<Verdict> {
    let (request, pending) = begin(team, (matter, ballot), Owner::Nobody, None)?;
    request.wait().1.map(|()| pending.0.lock().0.take().expect("the request was complete"))
}

fn begin(
    team: &Arc<Team>,
    (matter, ballot): (Matter, Ballot),
    owner: Owner,
    conclude: Option<Conclude>,
) -> Result<(Request, Arc<Pending>)> {
    let name = |team: &Team| team.remote_group().peer(0).global_name();
    let roster = Roster { team: team.clone(), is_second: team.local().is_some_and(|local| name(local) > name(team)) };
    let pending = Arc::new(Pending(Mutex::new((None, conclude, Ok(())))));
    let request = team.lane().with(|lane| {
        let request = lane.create_request(owner, Some(pending.clone()))?;
        lane.enter_agreement(key(team.context(Space::User), matter), roster, ballot, (request, pending.clone()));
        Result::Ok(request)
    })?;
    wake_threads();
    Ok((request, pending))
}

impl Roster {
    fn size(&self) -> usize {
        self.team.remote_size() + self.team.local().map_or(0, |local| local.size())
    }

    fn me(&self) -> usize {
        self.team.rank() + if self.is_second { self.team.remote_size() } else { 0 }
    }

    fn route(&self, member: usize) -> Route {
        let local = self.team.local().unwrap_or(&self.team);
        let [first, second] = if self.is_second { [&self.team, local] } else { [local, &self.team] };
        match member.checked_sub(first.remote_size()) {
            None => first.route(Space::User, member),
            Some(rank) => second.route(Space::User, rank),
        }
    }
}

impl Running {
    /// What the program gets, once this process too has heard of all the deaths in the decision.
    fn verdict(&self, mut failed: Vec<Peer>) -> Option<Verdict> {
        let Vote { sums, tickets } = &self.consensus.value;
        if !self.consensus.is_decided() || failed.len() < sums.known as usize {
            return None;
        }
        failed.truncate(sums.known as usize);
        Some(Verdict {
            flag: sums.flags[usize::from(self.roster.team.is_inter() && !self.roster.is_second)],
            unacknowledged: failed.get(sums.acknowledged as usize).copied(),
            tickets: tickets.iter().map(|&[member, it]| (self.roster.route(member as usize).peer, it)).collect(),
            failed,
        })
    }
}

impl Lane {
    /// Forgets the agreements of the last team that had this context, which no process can ask about any more.
    pub(in crate::progress) fn forget_agreements(&mut self, context: u32) {
        let all = &mut self.faults.agreements.0;
        if !all.is_empty() {
            [Matter::Program, Matter::Parting].into_iter().for_each(|matter| drop(all.remove(&key(context, matter))));
        }
    }

    fn series(&mut self, key: u32) -> &mut Series {
        self.faults.agreements.0.entry(key).or_default()
    }

    fn enter_agreement(
        &mut self,
        key: u32,
        roster: Roster,
        ballot: Ballot,
        (request, pending): (Request, Arc<Pending>),
    ) {
        let (series, me) = (self.series(key), roster.me());
        let (number, mut flags) = (series.started, [u32::MAX; 2]);
        flags[usize::from(roster.is_second)] = ballot.flag;
        let sums = Sums {
            oldest: series.running.keys().next().copied().unwrap_or(number),
            flags,
            acknowledged: roster.team.acknowledge(0) as u32,
            ..Sums::default()
        };
        let vote = Vote { sums, tickets: Vec::from_iter(ballot.ticket.map(|ticket| [me as u32, ticket])) };
        let consensus = Consensus::new((me, roster.size()), RADIX, vote);
        series.running.insert(number, Running { roster, consensus, request, pending });
        (series.started, series.member) = (number + 1, me as u32);
        for (peer, head, tickets) in Vec::from_iter(series.early.extract_if(.., |(_, head, _)| head.number == number)) {
            self.hear(peer, head, tickets);
        }
        self.advance_agreement(key, number);
    }

    pub(super) fn on_agreement(&mut self, peer: Peer, data: &[u8]) {
        let (head, tickets) = data.split_at(size_of::<Head>());
        let head: Head = bytemuck::pod_read_unaligned(head);
        if self.faults.agreements.0.contains_key(&head.to) || context::is_live(head.to) {
            self.hear(peer, head, bytemuck::pod_collect_to_vec(tickets));
            self.advance_agreement(head.to, head.number);
        }
    }

    fn hear(&mut self, peer: Peer, head: Head, tickets: Vec<[u32; 2]>) {
        let is_dead =
            deaths::failures() > 0 && deaths::has_failed(peer.global_name()) || has_exited(peer, self.faults.news);
        let series = self.series(head.to);
        if head.number >= series.started {
            return series.early.push((peer, head, tickets));
        }
        let running = series.running.get_mut(&head.number).map(|running| &mut running.consensus);
        let Some(consensus) = running.or(series.decided.get_mut(&head.number)).filter(|_| !is_dead) else { return };
        let note = match head.kind {
            UP => Note::Up(Vote { sums: head.sums, tickets }),
            DOWN => Note::Down(Vote { sums: head.sums, tickets }),
            _ => Note::Ask,
        };
        if let Some(answer) = consensus.hear(head.member as usize, note) {
            let head = Head { to: head.from, from: head.to, member: series.member, ..head };
            self.send_note(peer, head, answer);
        }
    }

    fn send_note(&mut self, peer: Peer, head: Head, note: Note<Vote>) {
        let (kind, Vote { sums, tickets }) = match note {
            Note::Up(vote) => (UP, vote),
            Note::Ask => (ASK, Vote { sums: Sums::default(), tickets: Vec::new() }),
            Note::Down(vote) => (DOWN, vote),
        };
        let head = Head { kind, sums, ..head };
        match &tickets[..] {
            [] => self.tell(peer, tag::AGREE, bytemuck::bytes_of(&head)),
            tickets => {
                self.tell(peer, tag::AGREE, &[bytemuck::bytes_of(&head), bytemuck::cast_slice(tickets)].concat())
            }
        }
    }

    /// Follows news of deaths.
    pub(super) fn advance_agreements(&mut self) {
        let all = self.faults.agreements.0.iter();
        let running = all.flat_map(|(&key, series)| series.running.keys().map(move |&number| (key, number)));
        Vec::from_iter(running).into_iter().for_each(|(key, number)| self.advance_agreement(key, number));
    }

    fn advance_agreement(&mut self, key: u32, number: u64) {
        let Some(mut running) = self.series(key).running.remove(&number) else { return };
        let Running { roster, consensus, .. } = &mut running;
        let (failed, news) = (roster.team.failed(), self.faults.news);
        consensus.amend(|Vote { sums, .. }| {
            sums.known = sums.known.max(failed.len() as u32);
            sums.is_revoked |= u64::from(roster.team.is_revoked());
        });
        let is_dead = |member| {
            let peer = roster.route(member).peer;
            failed.contains(&peer) || has_exited(peer, news)
        };
        consensus.advance(&is_dead, |member, note| {
            let (route, matter) = (roster.route(member), key - Space::User.of(key));
            let head =
                Head { number, to: route.context | matter, from: key, member: roster.me() as u32, ..Head::zeroed() };
            self.send_note(route.peer, head, note);
        });
        let Some(verdict) = running.verdict(failed) else {
            self.series(key).running.insert(number, running);
            return;
        };
        let (Running { roster, consensus, request, pending }, series) = (running, self.series(key));
        let Sums { oldest, is_revoked, .. } = consensus.value.sums;
        series.decided.retain(|&number, _| number >= oldest);
        series.decided.extend(deaths::are_expected().then_some((number, consensus)));
        if is_revoked != 0 {
            self.apply_revocation(&roster.team);
            self.faults.revocations.settle(&roster.team);
        }
        pending.0.lock().0 = Some(verdict);
        self.complete(request, Status::EMPTY, Ok(()));
    }
}

/// Such a member answers no more, like a dead one. It counts only once the lane has taken in its last words.
fn has_exited(peer: Peer, news: u64) -> bool {
    news > 0 && deaths::has_exited(peer.global_name(), news)
}
