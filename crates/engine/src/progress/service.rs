//! Messages that go to a handler at their target, and need no receive there.

use std::sync::Arc;

use super::lane::Lane;
use super::matching::Pattern;
use super::protocol::outgoing::Mode;
use super::request::Request;
use super::request::entry::{Extension, Owner, Phase};
use super::task::Task;
use super::{fault, reclaim};
use crate::base::error::Result;
use crate::datatype::Buffer;
use crate::object::{Route, Space, Team};
use crate::transport::Peer;
use crate::transport::packet::Envelope;

/// Handles the messages of a team's [`Space::Service`], each sender's in order. It runs inside the lane.
pub trait Service: Send + Sync {
    fn serve(&self, lane: &mut Lane, source: usize, tag: i32, data: &[u8]);

    /// Follows each death and revocation, and the end of a death's grace.
    fn heed_faults(&self, _lane: &mut Lane) {}
}

/// Keeps a copy of a message that could not be sent at once.
struct Parcel(Vec<u8>);

impl Extension for Parcel {}

impl Lane {
    /// Hands the team's service messages to `service` from now on. Until then they are dropped.
    pub fn listen(&mut self, team: &Team, service: Arc<dyn Service>) {
        self.services.insert(team.context(Space::Service), service);
    }

    pub fn stop_listening(&mut self, team: &Team) {
        self.services.remove(&team.context(Space::Service));
    }

    /// Sends `data` to a service of another process, and never waits. The target buffers a message whole, whatever
    /// its length, so keep it to tens of KiB. What is for a dead process is dropped.
    pub fn send_to_service(&mut self, route: Route, tag: i32, data: &[u8]) -> Result {
        debug_assert!(Space::Service.contains(route.context));
        // SAFETY: sending only reads, and the data that is used after this call lives in the request's parcel.
        let buffer = |data: &[u8]| unsafe { Buffer::bytes_at(data.as_ptr().cast_mut(), data.len()) };
        if let Err(error) = self.endpoint.connect(route.peer) {
            return if error.is_fault() { Ok(()) } else { Err(error) };
        }
        let Some(rest) = self.start_eager(route, tag, buffer(data)) else { return Ok(()) };
        let parcel = Arc::new(Parcel(data.into()));
        let request = self.create_request(Owner::Nobody, Some(parcel.clone()));
        self.queue_eager(request, rest, buffer(&parcel.0)).and_then(|request| self.abandon(request)).map(drop)
    }

    pub(super) fn serve(&mut self, peer: Peer, envelope: Envelope, data: &[u8]) {
        if envelope.context == reclaim::context() && envelope.tag >= fault::FIRST_TAG {
            self.on_fault_message(peer, envelope, data);
        } else if envelope.context == reclaim::context() {
            self.on_reclaim(peer, envelope.tag, data);
        } else if let Some(service) = self.services.get(&envelope.context).cloned() {
            service.serve(self, envelope.source as usize, envelope.tag, data);
        }
    }
}

/// What a service may do besides, since it cannot leave the lane.
impl Lane {
    /// Like [`spawn`](super::spawn), but the task's first turn is at the next poll.
    pub fn spawn(&mut self, task: impl Task + 'static) {
        self.tasks.push(Box::new(task));
        self.signals.doorbell.ring();
    }

    /// Starts an ordinary send to another process.
    pub fn start_send(&mut self, route: Route, tag: i32, buffer: Buffer) -> Result<Request> {
        self.send(route, tag, buffer, Mode::Standard, true, |lane| lane.entries.create(Owner::Nobody))
    }

    pub fn start_receive(&mut self, pattern: Pattern, buffer: Buffer) -> Result<Request> {
        let request = self.entries.create(Owner::Nobody)?;
        self.entries[request.index()].buffer = Some(buffer.hold());
        self.receive(request.index(), pattern);
        Ok(request)
    }

    /// Ends the request of one of those two, if it is complete, and gives the bytes received and its outcome.
    pub fn end_transfer(&mut self, request: Request) -> Option<(usize, Result)> {
        let entry = &mut self.entries[request.index()];
        let (bytes, error) = (entry.phase == Phase::Complete).then(|| (entry.status.bytes, entry.error.take()))?;
        Some((bytes, self.abandon(request).and(error.map_or(Ok(()), Err))))
    }
}
