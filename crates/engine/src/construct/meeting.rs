//! Making a team of processes that have only a group and a name in common (MPI 4.1 §7.4.2, §7.6.2).
//!
//! Their contexts are gathered up a binomial tree and handed down again. A tag is too short to tell all names apart, so
//! each message carries the whole name, and one that a thread receives for another's meeting is put aside for it.

use std::sync::Arc;

use super::team::{self, Ticket};
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::datatype::Buffer;
use crate::error;
use crate::object::{Group, Members, Space, Team};
use crate::progress::{self, Awaited, Mode, Owner, Pattern, Probed};
use crate::sys::sync::Mutex;
use crate::transport::Peer;

/// Which of a call's meetings it is. Different ones never mix, whatever their string tags.
#[derive(Clone, Copy)]
pub(super) enum Occasion {
    Communicator,
    OneSide,
    Leaders,
}

/// A process has at most one message in each direction of a meeting on its way to another, so order does not matter.
#[derive(Clone, Copy)]
enum Direction {
    Up,
    Down,
}

/// All meetings have the same.
const TAG: i32 = 0;

/// Messages that have been received, with their senders, until their meetings take them.
static PUT_ASIDE: Mutex<Vec<(Peer, Vec<u8>)>> = Mutex::new(Vec::new());

struct Meeting<'a> {
    founders: Arc<Team>,
    occasion: Occasion,
    name: &'a [u8],
    /// See [`team::fingerprint`].
    fingerprint: u64,
}

/// The team of `group`, of which this process is a member. It is collective over the group.
pub(super) fn meet(group: &Ref<Group>, occasion: Occasion, name: &[u8]) -> Result<Arc<Team>> {
    let meeting = Meeting {
        founders: Team::founding(None, group.clone(), TAG),
        occasion,
        name,
        fingerprint: team::fingerprint(group),
    };
    meeting.founders.check()?;
    let context = team::reserve(&meeting.founders);
    let tickets = meeting.allgather(Ticket::of(&context).0)?;
    let group = group.derive_as(false, group.peers());
    Ok(Team::new(context?, Members::new(group, Ticket::ids(tickets.into_iter().map(Ticket))?)))
}

impl Meeting<'_> {
    fn allgather(&self, mine: u32) -> Result<Vec<u32>> {
        let (rank, size) = (self.founders.rank(), self.founders.size());
        // A rank's subtree is the ranks that differ from it only below its lowest bit.
        let span = if rank == 0 { size.next_power_of_two() } else { 1 << rank.trailing_zeros() };
        let children = (0..span.ilog2()).map(|bit| rank + (1 << bit)).filter(|&child| child < size);
        let mut values = vec![mine];
        for child in children.clone() {
            values.extend(self.receive(child, Direction::Up)?);
        }
        if rank > 0 {
            self.send(rank - span, Direction::Up, &values)?;
            values = self.receive(rank - span, Direction::Down)?;
        }
        children.rev().try_for_each(|child| self.send(child, Direction::Down, &values))?;
        if values.len() != size {
            return Err(error!(Group, "the processes that gave this stringtag did not all give the same group"));
        }
        Ok(values)
    }

    /// What a message starts with. A name has no zero in it.
    fn heading(&self, direction: Direction) -> Vec<u8> {
        [&[self.occasion as u8, direction as u8], &self.fingerprint.to_le_bytes()[..], self.name, &[0]].concat()
    }

    fn send(&self, rank: usize, direction: Direction, values: &[u32]) -> Result {
        let message = [&self.heading(direction), bytemuck::cast_slice(values)].concat();
        // SAFETY: the send blocks, and only reads.
        let buffer = unsafe { Buffer::bytes_at(message.as_ptr().cast_mut(), message.len()) };
        let sending = progress::send(self.founders.route(Space::Collective, rank), TAG, buffer, Mode::Standard)?;
        progress::wait_out(|| sending.is_complete() || self.founders.check_ongoing().is_err());
        self.founders.check_ongoing().unwrap_or_else(|error| sending.abort(&error));
        sending.wait().1
    }

    fn receive(&self, rank: usize, direction: Direction) -> Result<Vec<u32>> {
        let (peer, heading) = (self.founders.group().peer(rank), self.heading(direction));
        let pattern = Pattern::new(&self.founders, Space::Collective, Some(rank), Some(TAG));
        let is_ours = |(sender, message): &mut (Peer, Vec<u8>)| *sender == peer && message.starts_with(&heading);
        loop {
            let (mut ours, mut arrived) = (None, None);
            let look = || {
                ours = PUT_ASIDE.lock().extract_if(.., is_ours).next();
                arrived = if ours.is_none() { progress::take_probed(pattern) } else { None };
                ours.is_some() || arrived.is_some() || self.founders.check_ongoing().is_err()
            };
            progress::wait_for(|| Awaited::Message(pattern), look)?;
            if let Some((_, message)) = ours {
                return Ok(bytemuck::pod_collect_to_vec(&message[heading.len()..]));
            }
            let Some((message, status)) = arrived else { return self.founders.check_ongoing().map(|()| Vec::new()) };
            let message = receive_whole(message, status.bytes)?;
            PUT_ASIDE.lock().push((peer, message));
            progress::wake_threads();
        }
    }
}

/// Receives a message of `len` bytes that a probe has taken.
pub(super) fn receive_whole(message: Probed, len: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    // SAFETY: the receive is waited for.
    let room = unsafe { Buffer::bytes_at(bytes.as_mut_ptr(), len) };
    progress::receive_probed(message, room, Owner::Nobody)?.wait().1.and(Ok(bytes))
}
