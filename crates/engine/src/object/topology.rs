//! The shapes that a communicator can have (MPI 4.1 §8), and who is whose neighbor in them.

use crate::base::error::Result;
use crate::error;

#[derive(Clone, Debug)]
pub enum Topology {
    Cartesian(Cartesian),
    Graph(Graph),
    Distributed(Distributed),
}

/// A grid whose ranks are in row-major order.
#[derive(Clone, Debug)]
pub struct Cartesian {
    pub dims: Vec<usize>,
    pub periods: Vec<bool>,
}

/// A graph that every member knows whole.
#[derive(Clone, Debug)]
pub struct Graph {
    /// Where the edges of each rank end.
    pub index: Vec<usize>,
    pub edges: Vec<usize>,
}

/// This process's part of a distributed graph.
#[derive(Clone, Debug)]
pub struct Distributed {
    pub sources: Vec<usize>,
    pub destinations: Vec<usize>,
    /// Those of the sources, and those of the destinations.
    pub weights: Option<(Vec<i32>, Vec<i32>)>,
}

/// The partners of a neighborhood collective, in the order of its blocks. `None` is beyond a grid's edge.
pub struct Neighbors {
    pub sources: Vec<Option<usize>>,
    pub destinations: Vec<Option<usize>>,
}

impl Cartesian {
    /// The coordinates of `rank`, which is on the grid.
    pub fn coords(&self, mut rank: usize) -> Vec<usize> {
        let mut coords = vec![0; self.dims.len()];
        for (coord, len) in coords.iter_mut().zip(&self.dims).rev() {
            (*coord, rank) = (rank % len, rank / len);
        }
        coords
    }

    /// The rank at `coords`, which wrap around in periodic dimensions.
    pub fn rank(&self, coords: &[i32]) -> Result<usize> {
        coords.iter().enumerate().try_fold(0, |rank, (index, &coord)| {
            let len = self.dims[index] as i32;
            if !(self.periods[index] || (0..len).contains(&coord)) {
                return Err(error!(
                    Arg,
                    "coords[{index}] is {coord}, but that dimension has {len} ranks and is not periodic"
                ));
            }
            Ok(rank * len as usize + coord.rem_euclid(len) as usize)
        })
    }

    /// The rank that is `steps` away from `rank` along `dimension`, unless that is off the grid.
    pub fn shift(&self, rank: usize, dimension: usize, steps: i64) -> Option<usize> {
        let (len, stride) = (self.dims[dimension] as i64, self.dims[dimension + 1..].iter().product::<usize>() as i64);
        let from = rank as i64 / stride % len;
        let to = if self.periods[dimension] { (from + steps).rem_euclid(len) } else { from + steps };
        (0..len).contains(&to).then(|| (rank as i64 + (to - from) * stride) as usize)
    }
}

impl Graph {
    pub fn neighbors(&self, rank: usize) -> &[usize] {
        &self.edges[rank.checked_sub(1).map_or(0, |before| self.index[before])..self.index[rank]]
    }
}

impl Topology {
    /// The neighbors of this process, which has `rank`.
    pub fn neighbors(&self, rank: usize) -> Neighbors {
        let present = |ranks: &[usize]| ranks.iter().copied().map(Some).collect::<Vec<_>>();
        let mutual = |ranks: Vec<_>| Neighbors { sources: ranks.clone(), destinations: ranks };
        match self {
            Self::Cartesian(grid) => {
                let both_sides = |dimension| [-1, 1].map(|steps| grid.shift(rank, dimension, steps));
                mutual((0..grid.dims.len()).flat_map(both_sides).collect())
            }
            Self::Graph(graph) => mutual(present(graph.neighbors(rank))),
            Self::Distributed(graph) => {
                Neighbors { sources: present(&graph.sources), destinations: present(&graph.destinations) }
            }
        }
    }
}
