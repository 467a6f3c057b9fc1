//! The calls on topologies that have several results.

use std::ffi::c_int;

use skein_engine::base::error::Result;
use skein_engine::construct::topology;
use skein_engine::object::{Comm, Topology};

use crate::args::out::Encode;
use crate::args::{Lazy, Out, OutArray};
use crate::flavor::*;

pub fn kind(comm: &Comm) -> c_int {
    match comm.topology.as_deref() {
        Some(Topology::Cartesian(_)) => MPI_CART,
        Some(Topology::Graph(_)) => MPI_GRAPH,
        Some(Topology::Distributed(_)) => MPI_DIST_GRAPH,
        None => MPI_UNDEFINED,
    }
}

/// Programs try a grid that may be too large, and then look at the handle, so a failure leaves it null.
pub fn cart_create(comm: &Comm, dims: &[c_int], periods: &[c_int], made: Out<MPI_Comm>) -> Result {
    made.put(topology::cart_create(comm, dims, periods).inspect_err(|_| made.set(MPI_Comm::null()))?)
}

pub fn cart_get(comm: &Comm, dims: OutArray<c_int>, periods: OutArray<c_int>, coords: OutArray<c_int>) -> Result {
    let grid = topology::cartesian(comm)?;
    dims.put(grid.dims.iter().copied())?;
    periods.put(grid.periods.iter().copied())?;
    coords.put(grid.coords(comm.team.rank()))
}

/// The source and the destination.
pub fn cart_shift(comm: &Comm, direction: usize, steps: c_int) -> Result<(c_int, c_int)> {
    let grid = topology::cartesian(comm)?;
    let shift = |steps| grid.shift(comm.team.rank(), direction, steps).map_or(MPI_PROC_NULL, |rank| rank as c_int);
    Ok((shift(-i64::from(steps)), shift(steps.into())))
}

pub fn graph_get(comm: &Comm, index: OutArray<c_int>, edges: OutArray<c_int>) -> Result {
    let graph = topology::graph(comm)?;
    index.put(graph.index.iter().copied())?;
    edges.put(graph.edges.iter().copied())
}

/// Stores as many of the values as there is room for.
pub fn put_first(array: OutArray<c_int>, values: &[impl Encode<c_int> + Copy]) -> Result {
    array.put(values.iter().copied().take(array.capacity()))
}

/// # Safety
/// Each array of weights is a marker, or as long as the array of ranks beside it.
pub unsafe fn dist_graph_neighbors(
    comm: &Comm,
    sources: OutArray<c_int>,
    source_weights: Lazy<*mut c_int>,
    destinations: OutArray<c_int>,
    destination_weights: Lazy<*mut c_int>,
) -> Result {
    let graph = topology::distributed(comm)?;
    put_first(sources, &graph.sources)?;
    put_first(destinations, &graph.destinations)?;
    let Some((incoming, outgoing)) = &graph.weights else { return Ok(()) };
    for (ranks, place, weights) in [(sources, source_weights, incoming), (destinations, destination_weights, outgoing)]
    {
        if ![unweighted(), weights_empty()].contains(&place.raw.addr()) {
            // SAFETY: the caller's promise.
            put_first(unsafe { OutArray::new(place.name, place.raw, ranks.capacity().min(weights.len())) }?, weights)?;
        }
    }
    Ok(())
}
