//! What the tools remember of the program's requests.
//!
//! A call that may end a request takes its record out first. Another thread may get the same id as soon as it has ended.

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::check::overlap::Lease;
use super::check::seal::Seal;
use super::observer::Work;
use super::record::{self, Entry};
use crate::base::handle::Id;
use crate::progress::{Phase, Request, Status, check};
use crate::sys::sync::Mutex;

static RECORDS: Mutex<FxHashMap<u32, Record>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

/// What a call does to the requests that it is given.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    Start,
    /// A wait or a test that has a status for each request that it completes.
    Complete,
    /// One that has a status for each that it is given.
    CompleteAll,
    /// `MPI_Request_get_status` and its kin.
    Peek,
    Cancel,
    Free,
}

pub struct Record {
    /// The call that made the request.
    call: &'static str,
    id: Option<Id>,
    work: Work,
    /// These two are present from the start of a checked transfer until the program learns of its end.
    seal: Option<Seal>,
    lease: Option<Lease>,
}

/// The requests that a call is given.
pub struct Given {
    treatment: Treatment,
    /// Reads the program's array, where an ended request becomes null.
    read: Box<dyn Fn(usize) -> Option<Request>>,
    /// Those that have a record or were active.
    items: Vec<Item>,
}

struct Item {
    index: usize,
    record: Option<Record>,
    was_active: bool,
    /// Whether the call has started or completed it.
    has_changed: bool,
}

fn phase(request: Option<Request>) -> Option<Phase> {
    request?.phase().ok()
}

impl Given {
    /// Gives `None` if the tools know none of the requests.
    pub fn take(treatment: Treatment, count: usize, read: Box<dyn Fn(usize) -> Option<Request>>) -> Option<Self> {
        let mut records = RECORDS.lock();
        let item = |index| {
            Some(Item { index, record: records.remove(&read(index)?.0.0), was_active: true, has_changed: false })
        };
        let mut items = Vec::from_iter((0..count).filter_map(item));
        drop(records);
        // Each persistent request has a record.
        for item in items.iter_mut().filter(|item| item.record.is_some()) {
            item.was_active = phase(read(item.index)) != Some(Phase::Inactive);
        }
        items.iter().any(|item| item.record.is_some()).then_some(Self { treatment, read, items })
    }

    pub fn needs_statuses(&self) -> bool {
        matches!(self.treatment, Treatment::Complete | Treatment::CompleteAll)
            && self.items.iter().flat_map(|item| &item.record).any(|record| record.work.needs_status)
    }

    /// Finds out what `call` has done to each, and checks their buffers.
    pub fn review(&mut self, call: &str, has_succeeded: bool) {
        use Treatment::*;
        for Item { index, record, was_active, has_changed } in &mut self.items {
            let phase = phase((self.read)(*index));
            *has_changed = match self.treatment {
                Start => has_succeeded,
                Complete | CompleteAll => *was_active && matches!(phase, None | Some(Phase::Inactive)),
                Peek | Cancel | Free => false,
            };
            let Some(record) = record else { continue };
            match self.treatment {
                Start if *has_changed => {
                    record.seal();
                    record.lease = record.work.lease(call, record.call);
                }
                Complete | CompleteAll if *has_changed => record.release(call),
                Peek if phase == Some(Phase::Complete) => record.release(call),
                Cancel => record.work.needs_status = record::is_on(),
                _ => {}
            }
        }
    }

    /// `status` gives a status of the call's by its place.
    pub fn record(&mut self, entry: &mut Entry, status: impl Fn(usize) -> Option<Status>) {
        for (earlier, item) in self.items.iter_mut().filter(|item| item.has_changed).enumerate() {
            let Some(Record { work, .. }) = &mut item.record else { continue };
            match self.treatment {
                Treatment::Start => entry.starts(work),
                Treatment::CompleteAll => entry.finishes(work, status(item.index)),
                _ => entry.finishes(work, status(earlier)),
            }
        }
    }

    /// Keeps the records of the requests that remain.
    pub fn put_back(self) {
        let remaining = self.items.into_iter().filter_map(|item| Some((item.record?, (self.read)(item.index)?)));
        remaining.for_each(|(record, request)| record.keep(request));
    }
}

impl Record {
    pub fn new(call: &'static str, work: Work, lease: Option<Lease>) -> Self {
        Self { call, id: None, work, seal: None, lease }
    }

    pub fn keep(self, request: Request) {
        let _earlier = RECORDS.lock().insert(request.0.0, Self { id: Some(request.0), ..self });
    }

    /// Notes what the send's buffers hold now.
    pub fn seal(&mut self) {
        if !self.work.inputs.is_empty() && skein_settings::get().tools.check_sends {
            self.seal = Seal::of(&self.work.inputs);
        }
    }

    /// Makes sure that they still do, and frees a receive's, now that `call` has found the request complete.
    fn release(&mut self, call: &str) {
        self.lease = None;
        let Some(before) = self.seal.take() else { return };
        let Work { comm, peer, tag, inputs, .. } = &self.work;
        let what = match Seal::of(inputs) {
            Some(now) if now == before => return,
            Some(_) => "changed",
            None => "freed",
        };
        let comm = comm.as_ref().expect("a send has a communicator");
        let (address, bytes) =
            (inputs[0].get().address(), inputs.iter().map(|input| input.get().bytes()).sum::<usize>());
        let envelope = peer.zip(*tag).map(|(peer, tag)| format!(" to rank {peer} with tag {tag}")).unwrap_or_default();
        check::finding_about(
            self.id,
            format_args!(
                "{call}: rank {} {what} the send buffer of a pending {} on {}: {bytes} bytes at {address:#x}{envelope}",
                comm.team.rank(),
                self.call,
                check::name_of(comm),
            ),
        );
    }
}

/// The requests that the program still holds.
pub fn held() -> Vec<Id> {
    RECORDS.lock().keys().copied().map(Id).collect()
}
