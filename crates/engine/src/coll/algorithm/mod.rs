//! The algorithms that use messages. Each is written once, as a function that adds steps to a schedule.
//!
//! Nothing here touches a buffer or a transport: [`plan`] makes a schedule from a rank, a size and byte counts.

mod allgather;
mod alltoall;
mod barrier;
mod bcast;
mod gather;
mod halving;
mod inter;
mod reduce;
pub mod tree;

use crate::coll::schedule::{Builder, Place, Region, Schedule, Span};
use crate::coll::select::{Algorithm, Collective};

/// How many sends, and how many receives, a rank with many partners keeps under way. It bounds the cost of a poll and
/// the unexpected messages at each partner.
const WINDOW: usize = 32;

/// The root argument of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// A rank; of the other group, on an intercommunicator.
    Rank(usize),
    /// `MPI_ROOT`: the caller is the root of an intercommunicator.
    Caller,
    /// `MPI_PROC_NULL`: another rank of the caller's group is.
    Bystander,
}

/// The packed sizes of a buffer's blocks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sizes {
    /// Blocks of one size that follow each other.
    Even(usize),
    /// A size for each block.
    Uneven(Vec<usize>),
}

impl Sizes {
    pub fn of(&self, block: usize) -> usize {
        match self {
            Self::Even(size) => *size,
            Self::Uneven(sizes) => sizes[block],
        }
    }

    /// The bytes before each of `blocks` blocks, and then their total.
    pub fn offsets(&self, blocks: usize) -> Vec<usize> {
        let ends = (0..blocks).scan(0, |end, block| {
            *end += self.of(block);
            Some(*end)
        });
        std::iter::once(0).chain(ends).collect()
    }
}

/// A rank's neighbors in a topology; `None` is `MPI_PROC_NULL`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Neighbors {
    pub sources: Vec<Option<usize>>,
    pub destinations: Vec<Option<usize>>,
    /// Whether the lists hold the lower and the upper neighbor in each dimension of a grid.
    pub cartesian: bool,
}

/// All that a schedule depends on, besides the rank's place and the algorithm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    pub collective: Collective,
    /// Rank 0 for a collective without a root.
    pub root: Root,
    /// Whether the buffer that `MPI_IN_PLACE` may replace is absent.
    pub in_place: bool,
    /// The vector of a reduction is one block.
    pub send: Sizes,
    /// A broadcast has only this. For a reduce-scatter these are the shares of all ranks.
    pub receive: Sizes,
    /// The packed size of an element of a reduction.
    pub element_size: usize,
    pub neighbors: Neighbors,
}

impl Shape {
    /// A collective without a root, neighbors or an operation.
    pub fn new(collective: Collective, send: Sizes, receive: Sizes) -> Self {
        let neighbors = Neighbors::default();
        Self { collective, root: Root::Rank(0), in_place: false, send, receive, element_size: 1, neighbors }
    }

    fn send_side(&self) -> Side<'_> {
        Side { sizes: &self.send, even: Region::Send, uneven: Region::SendBlock, sparse: self.is_sparse() }
    }

    fn receive_side(&self) -> Side<'_> {
        Side { sizes: &self.receive, even: Region::Receive, uneven: Region::ReceiveBlock, sparse: self.is_sparse() }
    }

    /// Whether a message that is shorter than its receive is an error. Blocks with counts of their own go straight to
    /// their places, and programs do give generous counts for them.
    pub fn needs_exact_sizes(&self) -> bool {
        !self.is_sparse() && !matches!(self.collective, Collective::NeighborAllgather | Collective::NeighborAlltoall)
    }

    /// The bytes that selection goes by, which are the same on all ranks of an intracommunicator.
    pub fn bytes_for_selection(&self, place: Place) -> usize {
        use Collective::*;
        let at_root = self.root == Root::Rank(place.rank);
        match self.collective {
            Gather if !at_root => self.send.of(0),
            Scatter if at_root => self.send.of(0),
            Bcast | Gather | Scatter | Allgather | Alltoall => self.receive.of(0),
            Allgatherv if place.remote_size.is_some() => 0,
            Allgatherv => (0..place.size).map(|rank| self.receive.of(rank)).sum::<usize>() / place.size,
            Reduce | Allreduce | ReduceScatter | Scan | Exscan => self.send.of(0),
            Barrier | Gatherv | Scatterv | Alltoallv | NeighborAllgather | NeighborAlltoall => 0,
        }
    }

    /// Whether empty blocks are common enough to send no message for them. Elsewhere the message finds ranks that
    /// disagree about a count.
    fn is_sparse(&self) -> bool {
        use Collective::*;
        matches!(self.collective, Gatherv | Scatterv | Allgatherv | Alltoallv)
    }
}

/// The blocks of the send buffer or of the receive buffer.
#[derive(Clone, Copy)]
struct Side<'a> {
    sizes: &'a Sizes,
    even: Region,
    uneven: fn(usize) -> Region,
    sparse: bool,
}

impl Side<'_> {
    fn block(self, index: usize) -> Span {
        match *self.sizes {
            Sizes::Even(len) => Span { region: self.even, offset: index * len, len },
            Sizes::Uneven(ref sizes) => Span::new((self.uneven)(index), sizes[index]),
        }
    }

    /// The first `blocks` blocks, if they are even.
    fn whole(self, blocks: usize) -> Option<Span> {
        matches!(self.sizes, Sizes::Even(_)).then(|| self.all(blocks))
    }

    /// The first `blocks` blocks, which are even.
    fn all(self, blocks: usize) -> Span {
        Span::new(self.even, blocks * self.sizes.of(0))
    }

    /// `span`, unless no message carries it.
    fn worth_moving(self, span: Span) -> Option<Span> {
        (span.len > 0 || !self.sparse).then_some(span)
    }
}

/// The schedule of the rank at `place`. An intercommunicator has one algorithm for each collective.
pub fn plan(place: Place, shape: &Shape, algorithm: Algorithm) -> Schedule {
    let mut builder = Builder::new(place);
    match (place.remote_size, shape.root) {
        (Some(_), _) => inter::plan(&mut builder, shape),
        (None, Root::Rank(root)) if shape.collective.reduces() => plan_reduction(&mut builder, shape, root, algorithm),
        (None, Root::Rank(root)) => plan_movement(&mut builder, shape, root, algorithm),
        (None, root) => unreachable!("{root:?} is refused on an intracommunicator"),
    }
    builder.finish()
}

fn plan_movement(plan: &mut Builder, shape: &Shape, root: usize, algorithm: Algorithm) {
    use {Algorithm::*, Collective::*};
    let (rank, size) = plan.rank_and_size();
    let (send, receive) = (shape.send_side(), shape.receive_side());
    let contribution = || if shape.in_place { receive.block(rank) } else { send.block(0) };
    let share = || if shape.in_place { send.block(rank) } else { receive.block(0) };
    match (shape.collective, algorithm) {
        (Barrier, Dissemination) => barrier::dissemination(plan),
        (Barrier, Tree) => barrier::tree(plan),

        (Bcast, Tree) => bcast::tree(plan, receive.block(0), root),
        (Bcast, Direct) => bcast::direct(plan, receive.block(0), root),
        (Bcast, ScatterAllgather) => bcast::scatter_allgather(plan, receive.block(0), root),

        (Gather, Tree) => gather::gather_tree(plan, contribution(), receive.all(size), root),
        (Gather | Gatherv, Direct) if rank == root => gather::collect(plan, contribution(), receive),
        (Gather | Gatherv, Direct) => {
            send.worth_moving(contribution()).into_iter().for_each(|mine| plan.send(root, mine))
        }

        (Scatter, Tree) => {
            let block = if rank == root { send.block(0) } else { share() };
            gather::scatter_tree(plan, send.all(size), share(), root, |rank| rank * block.len);
        }
        (Scatter, Signalled) => gather::scatter_signalled(plan, send, share(), root),
        (Scatter | Scatterv, Direct) if rank == root => gather::distribute(plan, send, share()),
        (Scatter | Scatterv, Direct) => {
            receive.worth_moving(share()).into_iter().for_each(|mine| plan.receive(root, mine))
        }

        (Allgather | Allgatherv, Ring) => allgather::ring(plan, contribution(), receive),
        (Allgather | Allgatherv, Bruck) => allgather::bruck(plan, contribution(), receive),
        (Allgather | Allgatherv, Direct) => allgather::direct(plan, contribution(), receive),

        (Alltoall, Bruck) => {
            alltoall::bruck(plan, if shape.in_place { receive } else { send }.all(size), receive.all(size));
        }
        (Alltoall | Alltoallv, Pairwise | Direct) if shape.in_place => alltoall::swap(plan, receive),
        (Alltoall | Alltoallv, Pairwise) => alltoall::direct(plan, 1, send, receive),
        (Alltoall | Alltoallv, Direct) => alltoall::direct(plan, WINDOW, send, receive),

        (NeighborAllgather, Direct) => alltoall::neighbors(plan, &shape.neighbors, |_| send.block(0), receive),
        (NeighborAlltoall, Direct) => alltoall::neighbors(plan, &shape.neighbors, |to| send.block(to), receive),

        (collective, _) => unreachable!("{collective:?} has no schedule for {algorithm:?}"),
    }
}

fn plan_reduction(plan: &mut Builder, shape: &Shape, root: usize, algorithm: Algorithm) {
    use {Algorithm::*, Collective::*};
    let bytes = shape.send.of(0);
    let output = Span::new(Region::Receive, bytes);
    let input = if shape.in_place { output } else { Span::new(Region::Send, bytes) };
    let halving = halving::Halving::new(plan, bytes, shape.element_size);
    let at_root = (plan.place.rank == root).then_some(output);
    match (shape.collective, algorithm) {
        (Reduce, Tree) => reduce::tree(plan, input, at_root, root),
        (Reduce, Halving) => {
            let work = at_root.unwrap_or_else(|| plan.scratch(bytes));
            halving.reduce_scatter(plan, (input, work, work), |rank| if rank == root { 0..bytes } else { 0..0 });
        }
        (Allreduce, Tree) => {
            reduce::tree(plan, input, Some(output), 0);
            plan.await_all();
            bcast::tree(plan, output, 0);
        }
        (Allreduce, Doubling) => reduce::doubling(plan, input, output),
        (Allreduce, Halving) => halving.allreduce(plan, input, output),
        (Scan | Exscan, Doubling) => reduce::scan(plan, input, output, shape.collective == Scan),
        (ReduceScatter, _) => plan_reduce_scatter(plan, shape, input, algorithm),
        (collective, _) => unreachable!("{collective:?} has no schedule for {algorithm:?}"),
    }
}

fn plan_reduce_scatter(plan: &mut Builder, shape: &Shape, input: Span, algorithm: Algorithm) {
    let (rank, size) = plan.rank_and_size();
    let offsets = shape.receive.offsets(size);
    let output = Span::new(Region::Receive, shape.receive.of(rank));
    // In place, the result replaces input that may still be on its way out.
    let result = if shape.in_place { plan.scratch(output.len) } else { output };
    match algorithm {
        Algorithm::Tree => {
            let whole = (rank == 0).then(|| plan.scratch(input.len));
            reduce::tree(plan, input, whole, 0);
            gather::scatter_tree(plan, whole.unwrap_or(Span::EMPTY), result, 0, |rank| offsets[rank]);
        }
        Algorithm::Halving => {
            let work = plan.scratch(input.len);
            let share = |rank: usize| offsets[rank]..offsets[rank + 1];
            halving::Halving::new(plan, input.len, shape.element_size).reduce_scatter(
                plan,
                (input, work, result),
                share,
            );
        }
        Algorithm::Direct => reduce::scatter_direct(plan, input, result, &offsets),
        _ => unreachable!("a reduce-scatter has no schedule for {algorithm:?}"),
    }
    plan.await_all();
    plan.copy(result, output);
}
