//! `MPI_Ibarrier` (MPI 4.1 §6.12.1): by messages at first, and later on the board or by the provider.
//!
//! A blocking call sets those up, and members may have started different numbers of nonblocking barriers by then. So
//! they agree on the first that takes the new way: one that none of them has started.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use super::call::Call;
use super::messages::execution::Form;
use super::messages::operation::{Operation, allgather_by_messages};
use super::select::{self, Algorithm, Collective};
use super::waitlist::Waitlist;
use super::{State, request, shm};
use crate::base::error::Result;
use crate::base::handle::Ref;
use crate::object::{Comm, Team};
use crate::progress::{self, Owner, Request};

/// A board with a barrier under way is read in every poll, so only this many teams of a process use theirs for that.
const MOST_SEATS: usize = 64;

static SEATS: AtomicUsize = AtomicUsize::new(0);

/// One of the [`MOST_SEATS`].
struct Seat;

impl Seat {
    fn take() -> Option<Self> {
        SEATS.fetch_update(Relaxed, Relaxed, |seats| (seats < MOST_SEATS).then_some(seats + 1)).ok().map(|_| Self)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        SEATS.fetch_sub(1, Relaxed);
    }
}

/// A team's nonblocking barriers, which are numbered from 1.
#[derive(Default)]
pub struct Series {
    /// The number of the latest. Calls on one team are never concurrent.
    latest: AtomicU64,
    on_board: OnceLock<OnBoard>,
}

struct OnBoard {
    first: u64,
    waitlist: Waitlist,
    _seat: Seat,
}

impl Series {
    pub fn latest(&self) -> u64 {
        self.latest.load(Relaxed)
    }

    /// The first barrier that no member has started, if all are `willing`. It is collective.
    pub fn agree_on_first(&self, team: &Arc<Team>, willing: bool) -> Option<u64> {
        let latest = allgather_by_messages(team, if willing { self.latest() } else { u64::MAX }).ok()?;
        latest.into_iter().max()?.checked_add(1)
    }

    /// Part of claiming the board, and so collective.
    pub fn move_to_board(&self, team: &Arc<Team>) {
        if select::current().best(Collective::Barrier, team.size(), 0).is_shared() {
            let seat = Seat::take();
            if let Some((first, _seat)) = self.agree_on_first(team, seat.is_some()).zip(seat) {
                _ = self.on_board.set(OnBoard { first, waitlist: Waitlist::default(), _seat });
            }
        }
    }
}

pub fn start(comm: &Ref<Comm>) -> Result<Request> {
    let (team, state) = (&comm.team, State::of(&comm.team));
    let number = state.ibarriers.latest() + 1;
    state.ibarriers.latest.store(number, Relaxed);
    // By messages, a fault becomes the outcome of the request.
    let on_board = state.ibarriers.on_board.get().filter(|on_board| number >= on_board.first && team.check().is_ok());
    let Some(on_board) = on_board else {
        let operation = Operation::new(team, Call::barrier(), Form::Nonblocking)?;
        return request::launch(comm, operation, progress::guarded_barrier(comm, number)?);
    };
    let guarded = progress::guarded_barrier(comm, number)?;
    select::count_use(Collective::Barrier, Algorithm::Shared);
    let turn = shm::enter_barrier(team);
    let request = match guarded {
        Some(request) => request,
        None if shm::has_barrier_ended(team, turn) => return Ok(Request::COMPLETE),
        None => Request::new(Owner::Comm(comm.clone()), None)?,
    };
    let team = team.clone();
    on_board.waitlist.add(turn, request, move |turn| {
        Ok(shm::has_barrier_ended(&team, turn) || team.check_ongoing().map(|()| false)?)
    });
    Ok(request)
}
