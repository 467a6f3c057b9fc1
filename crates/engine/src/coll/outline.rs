//! What a collective's arguments say that this rank gives to and gets from each other, for checking and profiling.

use super::algorithm::{Neighbors, Root, Sizes};
use super::call::{Blocks, Call};
use super::select::Collective::{self, *};
use crate::base::handle::Ref;
use crate::datatype::Buffer;
use crate::object::Team;
use crate::op::Op;

pub struct Outline<'a> {
    pub collective: Collective,
    /// Absent if the collective has none.
    pub root: Option<Root>,
    pub op: Option<&'a Ref<Op>>,
    /// Each rank's bytes of a reduce-scatter.
    pub shares: Option<Sizes>,
    /// The lists of a neighborhood collective. Its partners are indices into them, and not ranks.
    pub neighbors: Option<Neighbors>,
    call: Call<'a>,
    rank: usize,
    ranks: usize,
    is_root: bool,
}

impl<'a> Outline<'a> {
    pub fn new(team: &Team, mut call: Call<'a>) -> Self {
        let (shape, collective) = (call.take_shape(), call.collective);
        Self {
            collective,
            root: matches!(collective, Bcast | Gather | Gatherv | Scatter | Scatterv | Reduce).then_some(call.root),
            op: call.op.filter(|_| call.root != Root::Bystander),
            shares: (collective == ReduceScatter).then_some(shape.receive),
            neighbors: matches!(collective, NeighborAllgather | NeighborAlltoall).then_some(shape.neighbors),
            is_root: call.root == if team.is_inter() { Root::Caller } else { Root::Rank(team.rank()) },
            call,
            rank: team.rank(),
            ranks: team.remote_size(),
        }
    }

    /// How many partners there are for [`Outline::outgoing`].
    pub fn destinations(&self) -> usize {
        self.neighbors.as_ref().map_or(self.ranks, |neighbors| neighbors.destinations.len())
    }

    /// How many partners there are for [`Outline::incoming`].
    pub fn sources(&self) -> usize {
        self.neighbors.as_ref().map_or(self.ranks, |neighbors| neighbors.sources.len())
    }

    /// The rank of a partner of [`Outline::outgoing`], unless it is `MPI_PROC_NULL`.
    pub fn destination(&self, partner: usize) -> Option<usize> {
        self.neighbors.as_ref().map_or(Some(partner), |neighbors| neighbors.destinations[partner])
    }

    /// The same for [`Outline::incoming`].
    pub fn source(&self, partner: usize) -> Option<usize> {
        self.neighbors.as_ref().map_or(Some(partner), |neighbors| neighbors.sources[partner])
    }

    /// The data for a partner. In a reduction it is the whole vector.
    pub fn outgoing(&self, partner: usize) -> Option<Buffer<'a>> {
        let Call { send, receive, root, .. } = &self.call;
        self.destination(partner)?;
        // SAFETY: in the calls that use this, the buffer has a block for each destination.
        let block =
            |blocks: &Blocks<'a>, index| (index < self.destinations()).then(|| unsafe { blocks.block(index) })?;
        match self.collective {
            Barrier => None,
            Bcast => receive.first().filter(|_| self.is_root),
            Gather | Gatherv => send.first().filter(|_| *root == Root::Rank(partner)),
            Scatter | Scatterv | NeighborAlltoall => block(send, partner),
            Allgather | Allgatherv | NeighborAllgather => send.first().or_else(|| block(receive, self.rank)),
            Alltoall | Alltoallv => block(send, partner).or_else(|| block(receive, partner)),
            Reduce | Allreduce | ReduceScatter | Scan | Exscan => self.call.vector(),
        }
    }

    /// What must match a partner's [`Outline::outgoing`].
    pub fn incoming(&self, partner: usize) -> Option<Buffer<'a>> {
        let Call { receive, root, .. } = &self.call;
        self.source(partner)?;
        match self.collective {
            Barrier => None,
            Bcast | Scatter | Scatterv => receive.first().filter(|_| *root == Root::Rank(partner)),
            Reduce | Allreduce | ReduceScatter | Scan | Exscan => self.call.vector(),
            // SAFETY: in the other calls the buffer has a block for each source.
            _ => (partner < self.sources()).then(|| unsafe { receive.block(partner) })?,
        }
    }

    /// Whether each block goes from one rank to one other.
    pub fn is_personal(&self) -> bool {
        self.neighbors.is_some()
            || matches!(self.collective, Gather | Gatherv | Scatter | Scatterv | Alltoall | Alltoallv)
    }

    /// The memory that the collective only reads.
    pub fn inputs(&self) -> Vec<Buffer<'a>> {
        match &self.call.send {
            _ if self.collective == Bcast => self.outgoing(0).into_iter().collect(),
            Blocks::Absent => Vec::new(),
            Blocks::Even(only) if !self.is_personal() || self.collective == NeighborAllgather => {
                Vec::from_iter((self.destinations() > 0).then_some(*only))
            }
            _ => (0..self.destinations()).filter_map(|partner| self.outgoing(partner)).collect(),
        }
    }
}
