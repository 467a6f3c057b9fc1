//! Collectives on buffers in a GPU's memory.
//!
//! Ranks do not know what memory the others pass, so they must all choose as they would for the host's. A rank therefore
//! runs the usual algorithm on copies in host memory, and a reduction gives the same bits as it does there. Long blocks
//! are left where they are if they travel as messages, which can go from GPU to GPU. That is so by the usual choice, or
//! where a member can tell the others in a turn on the board that they take anyway.

use std::sync::Arc;

use super::algorithm::{Neighbors, Root};
use super::call::{Blocks, Call};
use super::messages::operation;
use super::select::Collective::*;
use super::shm;
use super::state::State;
use crate::base::error::Result;
use crate::datatype::{Buffer, Shadow};
use crate::object::Team;
use crate::progress;
use crate::sys::gpu;

/// The copies of one call's buffers.
pub struct Shadows {
    send: Option<Shadow>,
    receive: Option<Shadow>,
    /// Whether the call reads the receive buffer or may leave parts of it alone, and whether it writes there.
    loads_receive: bool,
    stores_receive: bool,
}

impl Blocks<'_> {
    #[inline(always)]
    fn is_on_device(&self) -> bool {
        match self {
            Self::Absent => false,
            Self::Even(first) => first.is_on_device(),
            Self::Uneven(blocks) => blocks.iter().any(|block| block.is_on_device()),
        }
    }

    /// All blocks, or the first of equal ones.
    fn distinct(&self) -> &[Buffer<'_>] {
        match self {
            Self::Absent => &[],
            Self::Even(first) => std::slice::from_ref(first),
            Self::Uneven(blocks) => blocks,
        }
    }

    /// Lists the blocks one by one, with none for `MPI_PROC_NULL`, since the program may be using that memory.
    ///
    /// # Safety
    /// There is a block for each neighbor.
    unsafe fn keep_for(&mut self, neighbors: &[Option<usize>]) {
        // SAFETY: the caller's promise.
        let block = |(index, rank): (usize, &Option<usize>)| rank.and_then(|_| unsafe { self.block(index) });
        *self = Self::Uneven(neighbors.iter().enumerate().map(block).map(|it| it.unwrap_or(Buffer::empty())).collect());
    }

    /// Puts a copy in the place of a buffer on a GPU, which has `count` blocks if they are equal.
    ///
    /// # Safety
    /// The result outlives the operation that is given these blocks.
    unsafe fn shadow(&mut self, count: usize, keeps_layout: bool) -> Result<Option<Shadow>> {
        // SAFETY: the caller's promise, and a shadow has the blocks end to end.
        unsafe {
            Ok(match self {
                _ if !self.is_on_device() => None,
                Self::Absent => None,
                Self::Even(whole) if keeps_layout => Some(Shadow::like(*whole).inspect(|it| *whole = it.of(*whole))?),
                Self::Even(first) => {
                    let shadow = Shadow::packed(&[first.slice(0, count.wrapping_mul(first.count()))])?;
                    *first = shadow.bytes(0, first.bytes());
                    Some(shadow)
                }
                Self::Uneven(blocks) => {
                    let (shadow, mut offset) = (Shadow::packed(blocks)?, 0);
                    for block in blocks {
                        (*block, offset) = (shadow.bytes(offset, block.bytes()), offset + block.bytes());
                    }
                    Some(shadow)
                }
            })
        }
    }
}

impl Call<'_> {
    #[inline(always)]
    pub(super) fn is_on_device(&self) -> bool {
        self.send.is_on_device() || self.receive.is_on_device()
    }

    /// Whether a call on a GPU should work on copies even if it goes by messages.
    pub(super) fn needs_shadows(&self) -> bool {
        let mut blocks = self.send.distinct().iter().chain(self.receive.distinct());
        self.collective.reduces() || blocks.all(|block| block.bytes() < skein_settings::get().gpu.gpu_ipc_least)
    }
}

impl Shadows {
    /// Makes the call work on copies of the buffers that are on a GPU.
    ///
    /// # Safety
    /// The result outlives the call's operation.
    pub unsafe fn substitute(team: &Team, call: &mut Call) -> Result<Self> {
        let (collective, ranks) = (call.collective, team.remote_size());
        if let Some(Neighbors { sources, destinations, .. }) = call.neighbors().cloned() {
            // SAFETY: a buffer has a block for each of its neighbors.
            unsafe {
                call.receive.keep_for(&sources);
                if collective == NeighborAlltoall {
                    call.send.keep_for(&destinations);
                }
            }
        }
        let (sent, received) = match collective {
            Scatter => (ranks, 1),
            Gather | Allgather => (1, ranks),
            Alltoall => (ranks, ranks),
            _ => (1, 1),
        };
        let is_root = call.root == Root::Caller || (call.root == Root::Rank(team.rank()) && !team.is_inter());
        let loads_receive = match collective {
            Bcast => is_root,
            Scatter => false,
            _ => matches!(call.send, Blocks::Absent) || !collective.needs_exact_sizes(),
        };
        // SAFETY: the caller's promise.
        let (send, receive) = unsafe {
            (call.send.shadow(sent, collective.reduces())?, call.receive.shadow(received, collective.reduces())?)
        };
        Ok(Self { send, receive, loads_receive, stores_receive: !(collective == Bcast && is_root) })
    }

    /// Comes before each run.
    pub fn load(&mut self) -> Result {
        let receive = self.receive.as_mut().filter(|_| self.loads_receive);
        // SAFETY: the user has given the buffers up for the run, which has not begun.
        self.send.iter_mut().chain(receive).try_for_each(|shadow| unsafe { shadow.load() })
    }

    /// Comes after each run that has gone well.
    pub fn store(&mut self) -> Result {
        // SAFETY: the call has not yet told the user that the run is over.
        self.receive.as_mut().filter(|_| self.stores_receive).map_or(Ok(()), |shadow| unsafe { shadow.store() })
    }
}

/// `MPI_Barrier` in a process that may use a GPU.
#[cold]
#[inline(never)]
pub fn barrier(team: &Arc<Team>) -> Result {
    let barrier =
        || super::shm::run(team, &Call::barrier()).unwrap_or_else(|| super::run_otherwise(team, Call::barrier()));
    if gpu::has_driver() { progress::release_freed_gpu_memory(team, barrier) } else { barrier() }
}

/// Runs a blocking collective that has a buffer on a GPU.
#[cold]
#[inline(never)]
pub fn run(team: &Arc<Team>, mut call: Call) -> Result {
    let state = State::of(team);
    let is_flat = state.shares[call.collective as usize];
    if !call.needs_shadows() && state.wide.is_none() && (!is_flat || shm::takes_gpu_buffers(&call, team.rank())) {
        // Another thread may free the datatypes while this one waits.
        let _held = (call.send.first().map(Buffer::hold), call.receive.first().map(Buffer::hold));
        return is_flat.then(|| shm::run(team, &call)).flatten().unwrap_or_else(|| operation::run(team, call));
    }
    // SAFETY: the call blocks.
    let mut shadows = unsafe { Shadows::substitute(team, &mut call) }?;
    shadows.load()?;
    super::run(team, call)?;
    shadows.store()
}
