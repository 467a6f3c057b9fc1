//! One collective call on its way through messages.

use std::sync::Arc;

use bytemuck::Pod;

use super::broadcast::Broadcast;
use super::execution::{Channel, Execution, Form, Operands};
use super::survey::Surveyed;
use crate::base::error::Result;
use crate::coll::algorithm::Neighbors;
use crate::coll::call::Call;
use crate::coll::device::Shadows;
use crate::coll::purpose::Purpose;
use crate::coll::select::{self, Algorithm, Collective};
use crate::datatype::Buffer;
use crate::object::Team;
use crate::progress::{self, Request};

pub enum Operation {
    Scheduled(Execution),
    Broadcast(Broadcast),
    Surveyed(Box<Surveyed>),
    Shadowed(Box<Shadowed>),
}

/// An operation on copies of buffers that are on a GPU.
pub struct Shadowed {
    operation: Operation,
    shadows: Shadows,
    is_running: bool,
}

impl Shadowed {
    #[cold]
    fn new(team: &Arc<Team>, mut call: Call, form: Form) -> Result<Box<Self>> {
        // SAFETY: the operation is dropped first, and only once it is over.
        let shadows = unsafe { Shadows::substitute(team, &mut call) }?;
        Ok(Box::new(Self { operation: Operation::new(team, call, form)?, shadows, is_running: false }))
    }

    #[cold]
    fn advance(&mut self) -> Option<Result> {
        if !self.is_running
            && let Err(error) = self.shadows.load()
        {
            return Some(Err(error));
        }
        let outcome = self.operation.advance();
        self.is_running = outcome.is_none();
        outcome.map(|outcome| outcome.and_then(|()| self.shadows.store()))
    }
}

impl Operation {
    /// Takes the call's place in the order of the team's collectives. Nothing is sent yet.
    pub fn new(team: &Arc<Team>, mut call: Call, form: Form) -> Result<Self> {
        if call.is_on_device() && call.needs_shadows() {
            return Shadowed::new(team, call, form).map(Self::Shadowed);
        }
        let reducer = call.op.zip(call.vector()).map(|(op, vector)| op.reducer(vector.datatype())).transpose()?;
        let channel = Channel::new(team, form, call.purpose);
        match call.collective {
            Collective::Bcast => {
                let buffer = call.receive.first().unwrap_or(Buffer::empty());
                return Ok(Self::Broadcast(Broadcast::new(channel, buffer, call.root)));
            }
            Collective::Gatherv | Collective::Scatterv | Collective::Alltoallv => return Self::uneven(channel, call),
            _ => {}
        }
        let shape = call.take_shape();
        let algorithm = channel.choose(call.collective, shape.bytes_for_selection(channel.place()));
        Execution::new(channel, shape, algorithm, Operands::new(&call.send, &call.receive, reducer))
            .map(Self::Scheduled)
    }

    /// For the calls in which no rank knows all counts.
    #[inline(never)]
    fn uneven(channel: Channel, mut call: Call) -> Result<Self> {
        let algorithm = if call.has_agreed_counts() {
            select::count_use(call.collective, Algorithm::Sparse);
            Algorithm::Sparse
        } else {
            channel.choose(call.collective, 0)
        };
        let (shape, operands) = (call.take_shape(), Operands::new(&call.send, &call.receive, None));
        if Surveyed::is_needed(call.collective, algorithm) {
            return Ok(Self::Surveyed(Box::new(Surveyed::new(channel, shape, operands)?)));
        }
        Execution::new(channel, shape, algorithm, operands).map(Self::Scheduled)
    }

    /// Comes before each run of a user's call. See [`Channel::pace`].
    pub fn pace(&mut self) {
        match self {
            Self::Scheduled(execution) => execution.channel.pace(execution.collective()),
            Self::Broadcast(broadcast) => broadcast.channel.pace(Collective::Bcast),
            Self::Surveyed(surveyed) => surveyed.execution.channel.pace(surveyed.execution.collective()),
            Self::Shadowed(shadowed) => shadowed.operation.pace(),
        }
    }

    /// Does all that can be done without waiting. At the end it gives the outcome, and is ready to run again.
    pub fn advance(&mut self) -> Option<Result> {
        match self {
            Self::Scheduled(execution) => execution.advance(),
            Self::Broadcast(broadcast) => broadcast.advance(),
            Self::Surveyed(surveyed) => surveyed.advance(),
            Self::Shadowed(shadowed) => shadowed.advance(),
        }
    }

    /// After an [`Operation::advance`] that did not finish: the requests of which one must complete for another to get
    /// further.
    pub fn blockers(&self) -> impl Iterator<Item = Request> {
        self.execution().blockers()
    }

    fn execution(&self) -> &Execution {
        match self {
            Self::Scheduled(execution) => execution,
            Self::Broadcast(broadcast) => broadcast.execution().expect("it has not finished"),
            Self::Surveyed(surveyed) => &surveyed.execution,
            Self::Shadowed(shadowed) => shadowed.operation.execution(),
        }
    }

    /// Whether one of the [`Operation::blockers`] is complete, or a fault has to be dealt with.
    ///
    /// In a loop, the compiler would test the fields of all variants ahead of it, which valgrind reports.
    #[inline(never)]
    pub fn can_advance(&self) -> bool {
        self.blockers().any(Request::is_complete) || self.execution().fault().is_some()
    }

    /// Whether it may call the user's reduction function.
    pub fn calls_back(&self) -> bool {
        match self {
            Self::Scheduled(execution) => execution.calls_back(),
            Self::Shadowed(shadowed) => shadowed.operation.calls_back(),
            Self::Broadcast(_) | Self::Surveyed(_) => false,
        }
    }

    /// Runs to the end, even after a fault, since its transfers use the workspace and the user's buffers.
    pub fn finish(mut self) -> Result {
        loop {
            if let Some(outcome) = self.advance() {
                return outcome;
            }
            progress::wait_out(|| self.can_advance());
        }
    }
}

/// Runs a blocking collective by messages.
#[inline(always)]
pub fn run(team: &Arc<Team>, call: Call) -> Result {
    let mut operation = Operation::new(team, call, Form::Blocking)?;
    operation.pace();
    operation.finish()
}

/// Every rank's value, by rank. It is for setting up the shared memory and counters that other collectives use.
pub fn allgather_by_messages<T: Pod>(team: &Arc<Team>, mine: T) -> Result<Vec<T>> {
    let mut all = bytemuck::zeroed_vec(team.remote_size());
    // SAFETY: there is room for each rank's value, and the call blocks.
    let call = unsafe { Call::allgather_of(&mine, all.as_mut_ptr()) };
    run(team, call.with_purpose(Purpose::Preparation)).and(Ok(all))
}

/// Like [`allgather_by_messages`], but it gives only the values of `partners`, which have the caller among theirs.
pub fn swap_by_messages<T: Pod>(team: &Arc<Team>, mine: T, partners: &[usize]) -> Result<Vec<T>> {
    let mut theirs = bytemuck::zeroed_vec(partners.len());
    let ranks = Vec::from_iter(partners.iter().copied().map(Some));
    let neighbors = Neighbors { sources: ranks.clone(), destinations: ranks, cartesian: false };
    // SAFETY: there is room for each partner's value, and the call blocks.
    let mut call = unsafe { Call::allgather_of(&mine, theirs.as_mut_ptr()) };
    call.collective = Collective::NeighborAllgather;
    run(team, call.with_neighbors(neighbors).with_purpose(Purpose::Preparation)).and(Ok(theirs))
}
