//! One call of the program, as the tools see it. While a tool is on, each entry point is wrapped in an [`Observer`].
//!
//! `src/table/observe.api` says which methods a call uses. None is inlined, since hundreds of wrappers call them.

use std::sync::Arc;

use smallvec::SmallVec;

use super::check::overlap::Lease;
use super::check::{collective, leaks};
use super::record::meeting::{Meeting, Series};
use super::record::site::Anchor;
use super::record::{self, Began};
use super::requests::{Given, Record, Treatment};
use crate::base::handle::{Id, Kind, Ref};
use crate::coll::{Call, Collective, Form, Outline, Root};
use crate::datatype::{Buffer, HeldBuffer};
use crate::object::{Comm, Team};
use crate::progress::{Phase, Request, Source, Status, check};
use crate::runtime;
use crate::transport::Peer;

/// The kinds of transfer whose sizes a profile keeps apart.
#[derive(Clone, Copy)]
pub(super) enum Channel {
    Message,
    Collective,
    OneSided,
    File,
}

/// What a call does, or what its request does at each start.
#[derive(Clone, Default)]
pub(super) struct Work {
    pub comm: Option<Ref<Comm>>,
    /// The destination, source, target or root.
    pub peer: Option<usize>,
    pub tag: Option<i32>,
    /// The bytes that this rank sends, accesses or contributes.
    pub size: Option<(Channel, usize)>,
    /// From whom to whom, and the bytes.
    pub traffic: SmallVec<[(Peer, Peer, usize); 1]>,
    /// What must not change while the request is active.
    pub inputs: Vec<HeldBuffer>,
    /// What no other receive may write meanwhile.
    pub output: Option<HeldBuffer>,
    pub receipt: Option<Receipt>,
    /// That of a send or a collective, and whether another rank may have to wait for this one.
    pub series: Option<Series>,
    pub is_awaited: bool,
    /// Only the status can tell which message it got, or whether it was cancelled.
    pub needs_status: bool,
    /// These three are of the latest start. A receive with a wildcard has no meeting until it ends.
    pub meeting: Option<Meeting>,
    pub posted: Option<Meeting>,
    pub started_at: u64,
}

/// The message that a receive or a probe asks for.
#[derive(Clone, Copy)]
pub(super) struct Receipt {
    pub source: Source,
    pub tag: Option<i32>,
    pub way: Way,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    Probe,
    MatchedProbe,
    Receive,
}

/// Gives a status that the call has stored, by its place in the array.
type Statuses = Box<dyn Fn(usize) -> Option<Status>>;

pub struct Observer {
    number: u32,
    call: &'static str,
    /// Absent unless a profile or trace is being recorded.
    began: Option<Began>,
    work: Work,
    given: Option<Given>,
    made: Option<Request>,
    statuses: Option<Statuses>,
    /// Whether the program must free the handle that it gets.
    is_giving: bool,
    /// False for a matched probe, until it has found something.
    has_found: bool,
    lease: Option<Lease>,
}

fn is_checking() -> bool {
    skein_settings::get().tools.check
}

impl Observer {
    /// `number` is the call's number in [`runtime::call`].
    #[inline(never)]
    pub fn begin(number: u32, call: &'static str) -> Box<Self> {
        runtime::call::enter(number);
        let call = runtime::call::as_written(call);
        check::enter(call);
        let anchor = std::hint::black_box(0);
        let (began, work) = (record::begin(number, call, Anchor::at(&anchor)), Work::default());
        let (given, made, statuses, lease) = (None, None, None, None);
        Box::new(Self { number, call, began, work, given, made, statuses, is_giving: true, has_found: true, lease })
    }

    #[inline(never)]
    pub fn sends(&mut self, buffer: Buffer, dest: Option<usize>, tag: i32, comm: &Ref<Comm>) {
        self.sends_parts(buffer, dest, tag, comm);
        self.work.inputs.extend((is_checking() && dest.is_some()).then(|| buffer.hold()));
    }

    /// A send that copies its data before it returns.
    #[inline(never)]
    pub fn sends_copy(&mut self, buffer: Buffer, dest: Option<usize>, tag: i32, comm: &Ref<Comm>) {
        self.sends_parts(buffer, dest, tag, comm);
        check::sends_copy_of(buffer);
    }

    /// A send whose buffer the program may go on filling.
    #[inline(never)]
    pub fn sends_parts(&mut self, buffer: Buffer, dest: Option<usize>, tag: i32, comm: &Ref<Comm>) {
        self.work = Work { comm: Some(comm.clone()), peer: dest, tag: Some(tag), ..Work::default() };
        if let Some(dest) = dest {
            self.work.size = Some((Channel::Message, buffer.bytes()));
            self.work.traffic.push((Peer::me(), comm.team.remote_group().peer(dest), buffer.bytes()));
            (self.work.series, self.work.is_awaited) = (Some(Series::to(&comm.team, dest, tag)), true);
        }
    }

    /// The same for partitions, which no ordinary receive takes.
    #[inline(never)]
    pub fn sends_partitions(&mut self, buffer: Buffer, dest: Option<usize>, tag: i32, comm: &Ref<Comm>) {
        self.sends_parts(buffer, dest, tag, comm);
        self.work.series = None;
    }

    /// It may follow a send of the same call.
    #[inline(never)]
    pub fn receives(&mut self, buffer: Buffer, source: Source, tag: Option<i32>, comm: &Ref<Comm>, form: Form) {
        self.probes(source, tag, comm);
        self.work.receipt.iter_mut().for_each(|receipt| receipt.way = Way::Receive);
        if source != Source::Null {
            self.fills(buffer, form);
        }
    }

    /// A receive, whose message may have been matched already.
    #[inline(never)]
    pub fn fills(&mut self, buffer: Buffer, form: Form) {
        if is_checking() && skein_settings::get().tools.check_receives {
            self.work.output = Some(buffer.hold());
            self.lease = (form != Form::Persistent).then(|| self.work.lease(self.call, self.call)).flatten();
        }
    }

    #[inline(never)]
    pub fn probes(&mut self, source: Source, tag: Option<i32>, comm: &Ref<Comm>) {
        if self.work.comm.is_none() {
            let peer = if let Source::Rank(rank) = source { Some(rank) } else { None };
            self.work = Work { comm: Some(comm.clone()), peer, tag, ..Work::default() };
        }
        self.work.needs_status = self.began.is_some() && (source == Source::Any || tag.is_none());
        self.work.receipt = Some(Receipt { source, tag, way: Way::Probe });
    }

    /// A probe that takes the message that it finds.
    #[inline(never)]
    pub fn matches(&mut self, source: Source, tag: Option<i32>, comm: &Ref<Comm>) {
        self.probes(source, tag, comm);
        self.work.receipt.iter_mut().for_each(|receipt| receipt.way = Way::MatchedProbe);
        self.has_found = false;
    }

    /// Whether [`Observer::reads_statuses`] should be called, even if the program ignores them.
    pub fn needs_statuses(&self) -> bool {
        self.work.needs_status || self.given.as_ref().is_some_and(Given::needs_statuses)
    }

    pub fn reads_statuses(&mut self, read: Statuses) {
        self.statuses = Some(read);
    }

    /// A collective call on a window or a file.
    #[inline(never)]
    pub fn joins(&mut self, team: &Team) {
        (self.work.series, self.work.is_awaited) = (Series::among(team, ()), true);
    }

    #[inline(never)]
    pub fn collective(&mut self, comm: &Ref<Comm>, call: Call, form: Form) {
        let outline = Outline::new(&comm.team, call);
        self.work.comm = Some(comm.clone());
        if self.began.is_some() {
            self.work.note_collective(&comm.team, &outline);
        }
        if is_checking() {
            if form != Form::Blocking {
                self.work.inputs = outline.inputs().into_iter().map(Buffer::hold).collect();
            }
            collective::compare(self.call, comm, Some(&outline), form);
        }
    }

    /// A collective call that makes or ends an object.
    #[inline(never)]
    pub fn meets(&mut self, comm: &Ref<Comm>, form: Form) {
        self.work.comm = Some(comm.clone());
        self.joins(&comm.team);
        if is_checking() {
            collective::compare(self.call, comm, None, form);
        }
    }

    /// A one-sided operation that takes data to its target.
    #[inline(never)]
    pub fn puts(&mut self, bytes: usize, target: Option<usize>, team: &Arc<Team>) {
        if let Some(rank) = target {
            (self.work.peer, self.work.size) = (target, Some((Channel::OneSided, bytes)));
            self.work.traffic.push((Peer::me(), team.group().peer(rank), bytes));
        }
    }

    /// One that brings data back.
    #[inline(never)]
    pub fn gets(&mut self, bytes: usize, target: Option<usize>, team: &Arc<Team>) {
        self.puts(bytes, target, team);
        self.work.traffic.iter_mut().for_each(|(from, to, _)| std::mem::swap(from, to));
    }

    #[inline(never)]
    pub fn accesses_file(&mut self, buffer: Buffer) {
        self.work.size = Some((Channel::File, buffer.bytes()));
    }

    /// `read` gives each of the `count` requests, now and again after the call.
    #[inline(never)]
    pub fn treats(&mut self, treatment: Treatment, count: usize, read: Box<dyn Fn(usize) -> Option<Request>>) {
        self.given = Given::take(treatment, count, read);
    }

    /// The handle that the call returns need not be freed.
    pub fn lends(&mut self) {
        self.is_giving = false;
    }

    /// The call has returned a handle with this code.
    #[inline(never)]
    pub fn made(&mut self, kind: Kind, code: u32) {
        let (id, request) = (Id(code), Request(Id(code)));
        if kind == Kind::Request {
            self.made =
                (id.is(kind) && request != Request::COMPLETE && request != Request::FROM_NULL).then_some(request);
        }
        self.has_found |= id.is(kind);
        if id.is(kind) && is_checking() {
            leaks::note(kind, id, self.is_giving.then_some((self.number, self.call)));
        }
    }

    #[inline(never)]
    pub fn end(self: Box<Self>, has_succeeded: bool) {
        let Self { call, began, mut work, mut given, made, statuses, has_found, lease, .. } = *self;
        given.iter_mut().for_each(|given| given.review(call, has_succeeded));
        let is_persistent = made.is_some_and(|request| matches!(request.phase(), Ok(Phase::Inactive)));
        // A receive with sound arguments has taken its message even if that did not fit.
        if !has_succeeded && work.receipt.is_none_or(|receipt| receipt.way != Way::Receive) {
            work = Work::default();
        }
        if let Some(began) = began {
            let status = |place| statuses.as_ref().filter(|_| has_succeeded).and_then(|read| read(place));
            record::end(began, call, &mut work, |entry, work| {
                if !is_persistent {
                    entry.starts(work);
                }
                if made.is_none() && has_found {
                    entry.finishes(work, status(0));
                }
                given.iter_mut().for_each(|given| given.record(entry, status));
            });
        }
        given.into_iter().for_each(Given::put_back);
        let is_awaited = work.meeting.is_some() || work.receipt.is_some();
        if let Some(request) = made.filter(|_| is_persistent || is_awaited || is_checking()) {
            let mut record = Record::new(call, work, lease);
            if !is_persistent {
                record.seal();
            }
            record.keep(request);
        }
    }
}

impl Work {
    /// The series of the message that it takes or finds, if its arguments or its status tell.
    pub fn incoming(&self, status: Option<Status>) -> Option<Series> {
        let (Receipt { source, tag, .. }, team) = (self.receipt?, &self.comm.as_ref()?.team);
        match status.filter(|_| self.needs_status).map_or((source, tag), |status| (status.source, status.tag)) {
            (Source::Rank(source), Some(tag)) if source < team.remote_size() => Some(Series::from(team, source, tag)),
            _ => None,
        }
    }

    /// Reserves the buffer of a receive that `call` starts, and that `maker` has made.
    pub fn lease(&self, call: &str, maker: &str) -> Option<Lease> {
        let (output, maker) = (self.output.as_ref()?.get(), maker.trim_end_matches("_c"));
        let envelope = self.receipt.zip(self.comm.as_ref()).map(|(Receipt { source, tag, .. }, comm)| {
            let source = if let Source::Rank(rank) = source { format!("rank {rank}") } else { "any rank".into() };
            let tag = tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
            format!(" from {source} with {tag} on {}", check::name_of(comm))
        });
        Lease::take(call, output, format!("{maker}{}", envelope.unwrap_or_default()))
    }

    fn note_collective(&mut self, team: &Team, outline: &Outline) {
        let blocks =
            (0..outline.destinations()).filter_map(|partner| Some((partner, outline.outgoing(partner)?.bytes())));
        let bytes = if outline.is_personal() {
            let route =
                |(partner, bytes)| Some((Peer::me(), team.remote_group().peer(outline.destination(partner)?), bytes));
            self.traffic = blocks.filter(|block| block.1 > 0).filter_map(route).collect();
            (!self.traffic.is_empty()).then(|| self.traffic.iter().map(|transfer| transfer.2).sum())
        } else {
            outline.outgoing(0).map(Buffer::bytes)
        };
        self.size = bytes.map(|bytes| (Channel::Collective, bytes));
        self.peer = if let Some(Root::Rank(root)) = outline.root { Some(root) } else { None };
        self.series = Series::among(team, (outline.collective as u8, self.peer));
        let spreads = matches!(outline.collective, Collective::Bcast | Collective::Scatter | Collective::Scatterv);
        self.is_awaited = !spreads || self.peer == Some(team.rank());
    }
}
