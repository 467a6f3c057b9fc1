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
pub mod layout;
pub mod leaders;
mod partials;
mod reduce;
mod scan;
mod striped;
pub mod tree;
mod two_level;
mod uneven;

use std::sync::Arc;

pub use alltoall::digest;
pub use two_level::UNCUT_BYTES;
#[cfg(test)]
pub use uneven::BUNDLED_BYTES;

use self::layout::Layout;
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
    /// The vector of a reduction is one block. A Gatherv or Scatterv of two levels has the [lengths](uneven::Rooted) here.
    pub send: Sizes,
    /// A broadcast has only this. For a reduce-scatter these are the shares of all ranks.
    pub receive: Sizes,
    /// The packed size of an element of a reduction.
    pub element_size: usize,
    pub neighbors: Neighbors,
    /// Present for an algorithm of two levels.
    pub layout: Option<Arc<Layout>>,
}

impl Shape {
    /// A collective without a root, neighbors or an operation.
    pub fn new(collective: Collective, send: Sizes, receive: Sizes) -> Self {
        let neighbors = Neighbors::default();
        Self {
            collective,
            root: Root::Rank(0),
            in_place: false,
            send,
            receive,
            element_size: 1,
            neighbors,
            layout: None,
        }
    }

    fn send_side(&self) -> Side<'_> {
        Side { sizes: &self.send, even: Region::Send, uneven: Region::SendBlock }
    }

    fn receive_side(&self) -> Side<'_> {
        Side { sizes: &self.receive, even: Region::Receive, uneven: Region::ReceiveBlock }
    }

    /// The block that `rank`, the caller, gives to a gather.
    fn contribution(&self, rank: usize) -> Span {
        if self.in_place { self.receive_side().block(rank) } else { self.send_side().block(0) }
    }

    /// Where `rank`, the caller, has its block after a scatter.
    fn share(&self, rank: usize) -> Span {
        if self.in_place { self.send_side().block(rank) } else { self.receive_side().block(0) }
    }

    /// The input and the output of a reduction.
    fn vectors(&self) -> (Span, Span) {
        let output = Span::new(Region::Receive, self.send.of(0));
        (if self.in_place { output } else { Span::new(Region::Send, output.len) }, output)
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
}

/// The blocks of the send buffer or of the receive buffer.
#[derive(Clone, Copy)]
struct Side<'a> {
    sizes: &'a Sizes,
    even: Region,
    uneven: fn(usize) -> Region,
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
}

/// The schedule of the rank at `place`. An intercommunicator has one algorithm for each collective.
pub fn plan(place: Place, shape: &Shape, algorithm: Algorithm) -> Schedule {
    let mut builder = Builder::new(place);
    match (place.remote_size, shape.root) {
        (Some(_), _) => inter::plan(&mut builder, shape),
        (None, Root::Rank(root)) if algorithm.is_shared() => leaders::plan(&mut builder, shape, root),
        (None, Root::Rank(root)) if algorithm.has_levels() => plan_levels(&mut builder, shape, root, algorithm),
        (None, Root::Rank(root)) if shape.collective.reduces() => plan_reduction(&mut builder, shape, root, algorithm),
        (None, Root::Rank(root)) => plan_movement(&mut builder, shape, root, algorithm),
        (None, root) => unreachable!("{root:?} is refused on an intracommunicator"),
    }
    builder.finish()
}

/// Whether a broadcast of `len` bytes may be cut at any byte, so that its buffer must be contiguous.
pub fn cuts_broadcast(algorithm: Algorithm, len: usize) -> bool {
    matches!(algorithm, Algorithm::ScatterAllgather | Algorithm::Striped)
        || (algorithm.has_levels() && len > UNCUT_BYTES)
}

fn plan_levels(plan: &mut Builder, shape: &Shape, root: usize, algorithm: Algorithm) {
    use Collective::*;
    let (rank, size) = plan.rank_and_size();
    let levels = two_level::Levels::new(shape.layout.as_ref().expect("the team spans nodes"), rank, root);
    let (send, receive) = (shape.send_side(), shape.receive_side());
    let at_root = |side: Side| (rank == root).then(|| side.all(size));
    let rooted = uneven::Rooted { levels: &levels, lengths: &shape.send, root };
    match shape.collective {
        _ if algorithm == Algorithm::Striped => plan_stripes(plan, shape, &levels, root),
        _ if algorithm == Algorithm::Lengths => uneven::lengths(&levels, plan, root, shape.collective == Gatherv),
        Barrier if algorithm == Algorithm::Triggered => levels.barrier(plan, Builder::meet),
        Barrier => levels.barrier(plan, barrier::twin_trees),
        Bcast => levels.bcast(plan, receive.block(0)),
        Gather => levels.gather(plan, shape.contribution(rank), at_root(receive)),
        Scatter => levels.scatter(plan, at_root(send), shape.share(rank)),
        Allgather => levels.allgather(plan, shape.contribution(rank), receive.all(size)),
        Alltoall => levels.alltoall(plan, if shape.in_place { receive } else { send }.all(size), receive.all(size)),
        Reduce | Allreduce => {
            let (input, output) = shape.vectors();
            let partials = partials::Partials::of_node(plan, &levels, input, output);
            if shape.collective == Reduce { partials.reduce(plan) } else { partials.allreduce(plan) }
        }
        Gatherv if rank == root => {
            let own = receive.block(rank);
            plan.copy(if shape.in_place { own } else { Span::new(Region::Send, shape.send.of(rank)) }, own);
            rooted.collect(plan, receive);
        }
        Gatherv => rooted.contribute(plan),
        Scatterv if rank == root => {
            rooted.distribute(plan, send);
            plan.copy(send.block(rank), shape.share(rank));
        }
        Scatterv => rooted.take(plan, receive.block(0)),
        Allgatherv => uneven::allgather(&levels, plan, shape.contribution(rank), receive),
        ReduceScatter => with_share(plan, shape, |plan, input, result, offsets| {
            let whole = if levels.leads { plan.scratch(input.len) } else { Span::EMPTY };
            partials::Partials::of_node(plan, &levels, input, whole).double(plan);
            levels.share_out(plan, whole, result, offsets);
        }),
        Scan | Exscan => scan::Scan::new(shape.vectors(), shape.collective == Scan).two_level(plan, levels.layout),
        collective => unreachable!("{collective:?} has no schedule of two levels"),
    }
}

fn plan_stripes(plan: &mut Builder, shape: &Shape, levels: &two_level::Levels, root: usize) {
    if shape.collective == Collective::Bcast {
        let data = shape.receive_side().block(0);
        return striped::Stripes::new(plan, levels, data.len, 1).bcast(plan, data, root);
    }
    let (input, output) = shape.vectors();
    let stripes = striped::Stripes::new(plan, levels, input.len, shape.element_size);
    match shape.collective {
        Collective::Reduce => stripes.reduce(plan, input, (plan.place.rank == root).then_some(output), root),
        Collective::Allreduce => stripes.allreduce(plan, input, output),
        Collective::ReduceScatter => {
            with_share(plan, shape, |plan, input, result, offsets| stripes.reduce_scatter(plan, input, result, offsets))
        }
        collective => unreachable!("{collective:?} has no striped schedule"),
    }
}

fn plan_movement(plan: &mut Builder, shape: &Shape, root: usize, algorithm: Algorithm) {
    use {Algorithm::*, Collective::*};
    let (rank, size) = plan.rank_and_size();
    let (send, receive) = (shape.send_side(), shape.receive_side());
    let (contribution, share) = (|| shape.contribution(rank), || shape.share(rank));
    match (shape.collective, algorithm) {
        (Barrier, Dissemination) => barrier::dissemination(plan),
        (Barrier, Tree) => barrier::tree(plan),

        (Bcast, Tree) => bcast::tree(plan, receive.block(0), root),
        (Bcast, Direct) => bcast::direct(plan, receive.block(0), root),
        (Bcast, ScatterAllgather) => bcast::scatter_allgather(plan, receive.block(0), root),

        (Gather, Tree) => {
            let block = if rank == root { receive.block(0) } else { contribution() };
            gather::gather_tree(plan, contribution(), receive.all(size), root, |rank| rank * block.len);
        }
        (Gather | Gatherv, Direct) if rank == root => gather::collect(plan, contribution(), receive),
        (Gather | Gatherv, Direct) => plan.send(root, contribution()),

        (Scatter, Tree) => {
            let block = if rank == root { send.block(0) } else { share() };
            gather::scatter_tree(plan, send.all(size), share(), root, |rank| rank * block.len);
        }
        (Scatter, Signalled) => gather::scatter_signalled(plan, send, share(), root),
        (Scatter | Scatterv, Direct) if rank == root => gather::distribute(plan, send, share()),
        (Scatter | Scatterv, Direct) => plan.receive(root, share()),

        (Allgather | Allgatherv, Ring) => allgather::ring(plan, contribution(), receive),
        (Allgather | Allgatherv, Bruck) => allgather::bruck(plan, contribution(), receive),
        (Allgather | Allgatherv, Direct) => allgather::direct(plan, contribution(), receive),

        (Alltoall, Bruck) => {
            alltoall::bruck(plan, if shape.in_place { receive } else { send }.all(size), receive.all(size));
        }
        (Alltoall | Alltoallv, Pairwise | Direct) if shape.in_place => alltoall::swap(plan, receive, 0),
        (Alltoall | Alltoallv, Pairwise) => alltoall::direct(plan, 1, send, receive),
        (Alltoall | Alltoallv, Direct) => alltoall::direct(plan, WINDOW, send, receive),
        (Alltoallv, Sparse | Checked) if shape.in_place => alltoall::swap(plan, receive, 1),
        (Alltoallv, Sparse | Checked) => alltoall::sparse(plan, send, receive),

        (NeighborAllgather, Direct) => alltoall::neighbors(plan, &shape.neighbors, |_| send.block(0), receive),
        (NeighborAlltoall, Direct) => alltoall::neighbors(plan, &shape.neighbors, |to| send.block(to), receive),

        (collective, _) => unreachable!("{collective:?} has no schedule for {algorithm:?}"),
    }
}

fn plan_reduction(plan: &mut Builder, shape: &Shape, root: usize, algorithm: Algorithm) {
    use {Algorithm::*, Collective::*};
    let (input, output) = shape.vectors();
    let bytes = input.len;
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
        (Scan | Exscan, Doubling) => scan::Scan::new((input, output), shape.collective == Scan).doubling(plan),
        (ReduceScatter, _) => plan_reduce_scatter(plan, shape, algorithm),
        (collective, _) => unreachable!("{collective:?} has no schedule for {algorithm:?}"),
    }
}

/// Gives the phases of a reduce-scatter the input, a place for the caller's share, and the bytes before each share.
fn with_share(plan: &mut Builder, shape: &Shape, phases: impl FnOnce(&mut Builder, Span, Span, &[usize])) {
    let (rank, size) = plan.rank_and_size();
    let output = Span::new(Region::Receive, shape.receive.of(rank));
    // In place, the result replaces input that may still be on its way out.
    let result = if shape.in_place { plan.scratch(output.len) } else { output };
    phases(plan, shape.vectors().0, result, &shape.receive.offsets(size));
    plan.await_all();
    plan.copy(result, output);
}

fn plan_reduce_scatter(plan: &mut Builder, shape: &Shape, algorithm: Algorithm) {
    let rank = plan.place.rank;
    with_share(plan, shape, |plan, input, result, offsets| match algorithm {
        Algorithm::Tree => {
            let whole = (rank == 0).then(|| plan.scratch(input.len));
            reduce::tree(plan, input, whole, 0);
            gather::scatter_tree(plan, whole.unwrap_or(Span::EMPTY), result, 0, |rank| offsets[rank]);
        }
        Algorithm::Doubling => {
            let whole = plan.scratch(input.len);
            reduce::doubling(plan, input, whole);
            plan.copy(whole.part(offsets[rank]..offsets[rank + 1]), result);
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
        Algorithm::Direct => reduce::scatter_direct(plan, input, result, offsets),
        _ => unreachable!("a reduce-scatter has no schedule for {algorithm:?}"),
    });
}
