//! What the tools remember of the program's requests.
//!
//! A call that may end a request takes its record out first. Another thread may get the same id as soon as it has ended.

use std::collections::BTreeMap;

use super::check::seal::Seal;
use super::observer::Work;
use crate::progress::{Request, check};
use crate::sys::sync::Mutex;

static RECORDS: Mutex<BTreeMap<u32, Record>> = Mutex::new(BTreeMap::new());

pub struct Record {
    /// The call that made the request.
    call: &'static str,
    pub work: Work,
    /// Present from the start of a checked send until the program learns of its end.
    seal: Option<Seal>,
}

impl Record {
    pub fn new(call: &'static str, work: Work) -> Self {
        Self { call, work, seal: None }
    }

    pub fn take(request: Request) -> Option<Self> {
        RECORDS.lock().remove(&request.0.0)
    }

    pub fn keep(self, request: Request) {
        let _earlier = RECORDS.lock().insert(request.0.0, self);
    }

    /// Notes what the send's buffers hold now.
    pub fn seal(&mut self) {
        if !self.work.inputs.is_empty() {
            self.seal = Seal::of(&self.work.inputs);
        }
    }

    /// Makes sure that they still do, now that `call` has found the request complete.
    pub fn unseal(&mut self, call: &str) {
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
        check::fault(format_args!(
            "{call}: rank {} {what} the send buffer of a pending {} on {}: {bytes} bytes at {address:#x}{envelope}",
            comm.team.rank(),
            self.call,
            check::name_of(comm),
        ));
    }
}

/// The call that made each request which the program still holds.
pub fn makers() -> Vec<&'static str> {
    RECORDS.lock().values().map(|record| record.call).collect()
}
