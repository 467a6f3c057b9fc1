//! One call of the program, as the tools see it. While a tool is on, each entry point is wrapped in an [`Observer`].
//!
//! `src/table/observe.api` says which methods a call uses. None is inlined, since hundreds of wrappers call them.

use std::sync::Arc;

use smallvec::SmallVec;

use super::check::{collective, leaks};
use super::recorder::{self, Began};
use super::requests::Record;
use crate::base::handle::{Id, Kind, Ref};
use crate::coll::{Call, Form, Outline, Root};
use crate::datatype::{Buffer, HeldBuffer};
use crate::object::{Comm, Team};
use crate::progress::{Phase, Request, Source, check};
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
}

/// What a call does to the requests that it is given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    Start,
    /// A wait or a test.
    Complete,
    /// `MPI_Request_get_status` and its kin.
    Peek,
    Free,
}

/// The requests that a call is given.
struct Given {
    treatment: Treatment,
    /// Reads the program's array, where an ended request becomes null.
    read: Box<dyn Fn(usize) -> Option<Request>>,
    records: Vec<(usize, Record)>,
}

pub struct Observer {
    call: &'static str,
    /// Absent unless a profile or trace is being recorded.
    began: Option<Began>,
    work: Work,
    given: Option<Given>,
    made: Option<Request>,
    /// Whether the program must free the handle that it gets.
    is_giving: bool,
}

fn is_checking() -> bool {
    skein_settings::get().tools.check
}

impl Observer {
    /// `number` is the call's number in [`runtime::call`].
    #[inline(never)]
    pub fn begin(number: u32, call: &'static str) -> Box<Self> {
        runtime::call::enter(number);
        check::enter(call);
        let (began, work) = (recorder::begin(number), Work::default());
        Box::new(Self { call, began, work, given: None, made: None, is_giving: true })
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
        }
    }

    /// A receive or a probe.
    #[inline(never)]
    pub fn receives(&mut self, source: Source, tag: Option<i32>, comm: &Ref<Comm>) {
        let peer = if let Source::Rank(rank) = source { Some(rank) } else { None };
        self.work = Work { comm: Some(comm.clone()), peer, tag, ..Work::default() };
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
        if is_checking() || matches!(treatment, Treatment::Start | Treatment::Free) {
            let records = (0..count).filter_map(|index| Some((index, Record::take(read(index)?)?))).collect();
            self.given = Some(Given { treatment, read, records });
        }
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
        } else if id.is(kind) && is_checking() {
            leaks::note(kind, id, self.is_giving.then_some(self.call));
        }
    }

    #[inline(never)]
    pub fn end(self: Box<Self>, has_succeeded: bool) {
        let Self { call, began, mut work, given, made, .. } = *self;
        let started = given.map(|given| given.put_back(call, has_succeeded)).unwrap_or_default();
        let is_persistent = made.is_some_and(|request| matches!(request.phase(), Ok(Phase::Inactive)));
        if !has_succeeded {
            work = Work::default();
        }
        if let Some(began) = began {
            recorder::end(began, call, &work, if is_persistent { &[] } else { std::slice::from_ref(&work) }, &started);
        }
        if let Some(request) = made.filter(|_| is_persistent || is_checking()) {
            let mut record = Record::new(call, work);
            if !is_persistent {
                record.seal();
            }
            record.keep(request);
        }
    }
}

impl Given {
    /// Keeps the records of the requests that remain, and gives the work of those that were started.
    fn put_back(self, call: &str, has_succeeded: bool) -> Vec<Work> {
        let mut started = Vec::new();
        for (index, mut record) in self.records {
            let request = (self.read)(index);
            match (self.treatment, request.and_then(|request| request.phase().ok())) {
                (Treatment::Start, _) if has_succeeded => {
                    record.seal();
                    started.push(Work { inputs: Vec::new(), ..record.work.clone() });
                }
                (Treatment::Complete, None | Some(Phase::Inactive)) | (Treatment::Peek, Some(Phase::Complete)) => {
                    record.unseal(call)
                }
                _ => {}
            }
            if let Some(request) = request {
                record.keep(request);
            }
        }
        started
    }
}

impl Work {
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
    }
}
