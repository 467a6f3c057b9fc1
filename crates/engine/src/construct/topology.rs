//! Making communicators with topologies (MPI 4.1 §8.5). Ranks are never reordered.

use std::fmt::Display;
use std::sync::Arc;

use super::comm::require_intra;
use super::team;
use crate::base::error::{Error, Result};
use crate::base::handle::Ref;
use crate::coll::Purpose;
use crate::coll::plain;
use crate::error;
use crate::object::topology::{Cartesian, Distributed, Graph};
use crate::object::{Comm, Team, Topology};

fn shaped(parent: &Comm, team: Arc<Team>, topology: Topology) -> Ref<Comm> {
    Ref::new(Comm { topology: Some(Arc::new(topology)), ..super::comm::new(team, parent.errhandler.clone()) })
}

/// The communicator of the first `nodes` ranks.
fn prefix(parent: &Comm, nodes: usize, topology: Topology) -> Result<Option<Ref<Comm>>> {
    let team = match &parent.team {
        all if all.size() == nodes => Some(team::duplicate(all)?),
        all => team::split(all, place(parent, nodes).map(drop), 0)?,
    };
    Ok(team.map(|team| shaped(parent, team, topology)))
}

/// This process's rank in a topology of so many nodes.
fn place(comm: &Comm, nodes: usize) -> Option<usize> {
    Some(comm.team.rank()).filter(|&rank| rank < nodes)
}

fn lacks(comm: &Comm, shape: &str) -> Error {
    error!(Topology, "{comm} has no {shape} topology")
}

pub fn cartesian(comm: &Comm) -> Result<&Cartesian> {
    if let Some(Topology::Cartesian(grid)) = comm.topology.as_deref() {
        Ok(grid)
    } else {
        Err(lacks(comm, "Cartesian"))
    }
}

pub fn graph(comm: &Comm) -> Result<&Graph> {
    if let Some(Topology::Graph(graph)) = comm.topology.as_deref() { Ok(graph) } else { Err(lacks(comm, "graph")) }
}

pub fn distributed(comm: &Comm) -> Result<&Distributed> {
    match comm.topology.as_deref() {
        Some(Topology::Distributed(graph)) => Ok(graph),
        _ => Err(lacks(comm, "distributed graph")),
    }
}

/// Checks a list of the user's whose numbers must not be negative.
fn naturals(name: &str, list: &[i32]) -> Result<Vec<usize>> {
    let natural = |(index, &number): (usize, &i32)| {
        usize::try_from(number).map_err(|_| error!(Arg, "{name}[{index}] is {number}, but must not be negative"))
    };
    list.iter().enumerate().map(natural).collect()
}

/// Checks a list of ranks, which must be below the `size` of `whole`.
fn ranks(name: &str, list: &[i32], whole: impl Display, size: usize) -> Result<Vec<usize>> {
    let rank = |(index, &rank): (usize, &i32)| {
        let checked = usize::try_from(rank).ok().filter(|&rank| rank < size);
        checked.ok_or_else(|| error!(Rank, "{name}[{index}] is {rank}, but {whole} has ranks 0 to {}", size - 1))
    };
    list.iter().enumerate().map(rank).collect()
}

/// How many nodes a grid has, if they fit in `comm`.
fn grid_size(comm: &Comm, dims: &[i32]) -> Result<usize> {
    let size = require_intra(comm)?.size();
    if let Some(index) = dims.iter().position(|&len| len < 0) {
        return Err(error!(Dims, "dims[{index}] is {}, but must not be negative", dims[index]));
    }
    match dims.iter().fold(1, |nodes: usize, &len| nodes.saturating_mul(len as usize)) {
        nodes if nodes <= size => Ok(nodes),
        _ => Err(error!(Arg, "dims is {dims:?}, which takes more than the {size} ranks of {comm}")),
    }
}

/// `MPI_Cart_create`
pub fn cart_create(comm: &Comm, dims: &[i32], periods: &[i32]) -> Result<Option<Ref<Comm>>> {
    let _pursuit = Purpose::Cart.pursue();
    let nodes = grid_size(comm, dims)?;
    let grid = Cartesian { dims: naturals("dims", dims)?, periods: periods.iter().map(|&flag| flag != 0).collect() };
    prefix(comm, nodes, Topology::Cartesian(grid))
}

/// `MPI_Cart_map`
pub fn cart_map(comm: &Comm, dims: &[i32]) -> Result<Option<usize>> {
    Ok(place(comm, grid_size(comm, dims)?))
}

/// `MPI_Cart_sub`. There is a flag for each dimension.
pub fn cart_sub(comm: &Comm, remain: &[i32]) -> Result<Ref<Comm>> {
    let _pursuit = Purpose::CartSub.pursue();
    let grid = cartesian(comm)?;
    let (kept, dropped): (Vec<_>, Vec<_>) = (0..grid.dims.len()).partition(|&dimension| remain[dimension] != 0);
    let coords = grid.coords(comm.team.rank());
    let color = dropped.iter().fold(0, |color, &dimension| color * grid.dims[dimension] + coords[dimension]);
    let (dims, periods) = kept.iter().map(|&dimension| (grid.dims[dimension], grid.periods[dimension])).unzip();
    let team = team::split(&comm.team, Some(color), 0)?.expect("a process with a color gets a team");
    Ok(shaped(comm, team, Topology::Cartesian(Cartesian { dims, periods })))
}

/// Checks a graph. Its `edges` are asked for once it is known how many there are.
fn read_graph<'a>(comm: &Comm, index: &[i32], edges: impl FnOnce(usize) -> Result<&'a [i32]>) -> Result<Graph> {
    let (nodes, size) = (index.len(), require_intra(comm)?.size());
    if nodes > size {
        return Err(error!(Arg, "nnodes is {nodes}, but {comm} has only {size} ranks"));
    }
    let index = naturals("indx", index)?;
    if let Some(node) = (1..nodes).find(|&node| index[node] < index[node - 1]) {
        return Err(error!(Arg, "indx[{node}] is {}, which is less than the entry before it", index[node]));
    }
    let edges = ranks("edges", edges(index.last().copied().unwrap_or(0))?, "the graph", nodes)?;
    Ok(Graph { index, edges })
}

/// `MPI_Graph_create`
pub fn graph_create<'a>(
    comm: &Comm,
    index: &[i32],
    edges: impl FnOnce(usize) -> Result<&'a [i32]>,
) -> Result<Option<Ref<Comm>>> {
    let _pursuit = Purpose::Graph.pursue();
    prefix(comm, index.len(), Topology::Graph(read_graph(comm, index, edges)?))
}

/// `MPI_Graph_map`
pub fn graph_map<'a>(
    comm: &Comm,
    index: &[i32],
    edges: impl FnOnce(usize) -> Result<&'a [i32]>,
) -> Result<Option<usize>> {
    Ok(place(comm, read_graph(comm, index, edges)?.index.len()))
}

/// The far ends of some edges, and their weights unless those are `MPI_UNWEIGHTED`.
#[derive(Clone, Copy)]
pub struct Ends<'a> {
    pub ranks: &'a [i32],
    pub weights: Option<&'a [i32]>,
}

/// `MPI_Dist_graph_create_adjacent`
pub fn dist_graph_create_adjacent(comm: &Comm, sources: Ends, destinations: Ends) -> Result<Ref<Comm>> {
    let _pursuit = Purpose::DistGraphAdjacent.pursue();
    let team = require_intra(comm)?;
    // Programs pass any marker for a list that is empty, so only a list with edges must have the other's form.
    let weights = |name: &str, ends: Ends| match ends.weights {
        Some(weights) => naturals(name, weights).and(Ok(weights.to_vec())),
        None if ends.ranks.is_empty() => Ok(Vec::new()),
        None => Err(error!(Arg, "{name} is MPI_UNWEIGHTED, but the other list of weights is not")),
    };
    let with_edges = [sources, destinations].into_iter().filter(|ends| !ends.ranks.is_empty());
    let is_weighted = with_edges.map(|ends| ends.weights.is_some()).max().unwrap_or(sources.weights.is_some());
    let both = || Ok((weights("sourceweights", sources)?, weights("destweights", destinations)?));
    let graph = Distributed {
        sources: ranks("sources", sources.ranks, comm, team.size())?,
        destinations: ranks("destinations", destinations.ranks, comm, team.size())?,
        weights: is_weighted.then(both).transpose()?,
    };
    Ok(shaped(comm, team::duplicate(team)?, Topology::Distributed(graph)))
}

/// `MPI_Dist_graph_create`. The `destinations` are asked for once it is known how many there are.
pub fn dist_graph_create<'a>(
    comm: &Comm,
    sources: &[i32],
    degrees: &[i32],
    destinations: impl FnOnce(usize) -> Result<Ends<'a>>,
) -> Result<Ref<Comm>> {
    let _pursuit = Purpose::DistGraph.pursue();
    /// An edge, as one of its two ends hears of it.
    #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C)]
    struct Edge {
        other: usize,
        is_incoming: u32,
        weight: i32,
    }

    let team = require_intra(comm)?;
    let (sources, degrees) = (ranks("sources", sources, comm, team.size())?, naturals("degrees", degrees)?);
    let Ends { ranks: destinations, weights } = destinations(degrees.iter().sum())?;
    let destinations = ranks("destinations", destinations, comm, team.size())?;
    naturals("weights", weights.unwrap_or_default())?;

    let sources = sources.into_iter().zip(degrees).flat_map(|(source, degree)| std::iter::repeat_n(source, degree));
    let news = sources.zip(destinations).enumerate().flat_map(|(index, (source, destination))| {
        let weight = weights.map_or(1, |weights| weights[index]);
        [
            (source, Edge { is_incoming: 0, other: destination, weight }),
            (destination, Edge { is_incoming: 1, other: source, weight }),
        ]
    });
    let mine = plain::deliver(team, news)?;
    let side = |is_incoming| mine.iter().filter(move |edge| edge.is_incoming == is_incoming);
    let [(sources, incoming), (destinations, outgoing)] =
        [1, 0].map(|is_incoming| side(is_incoming).map(|edge| (edge.other, edge.weight)).unzip());
    let graph = Distributed { sources, destinations, weights: weights.and(Some((incoming, outgoing))) };
    Ok(shaped(comm, team::duplicate(team)?, Topology::Distributed(graph)))
}
