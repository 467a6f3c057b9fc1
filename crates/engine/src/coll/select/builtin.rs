//! The table that applies where no tuned one does.
//!
//! Limits in bytes come from `skein tune` on two AMD EPYC cores, with 2 and with 8 ranks. Limits in ranks come from
//! counting rounds and cache lines, as no wider machine was at hand.

use super::{Algorithm, Collective, Rule};

const ANY: usize = usize::MAX;
const KIB: usize = 1 << 10;

/// In the shared-memory algorithms every rank reads a line of every other. The reads overlap, so up to about this many
/// they take no longer than the five rounds of a logarithmic algorithm.
const FLAT_RANKS: usize = 32;

/// All ranks update one line in the sense-reversing barrier, which beats messages up to about this many.
const SENSE_RANKS: usize = 64;

/// Up to here a round to each rank costs little more than forwarding through a tree.
const FEW_RANKS: usize = 8;

/// A collective's rules. The last takes every call, and needs no shared memory.
pub fn rules(collective: Collective) -> Vec<Rule> {
    use {Algorithm::*, Collective::*};
    let rules: &[(usize, usize, Algorithm)] = match collective {
        Barrier => &[(FLAT_RANKS, ANY, Shared), (SENSE_RANKS, ANY, Sense), (ANY, ANY, Dissemination)],
        Bcast => &[(FLAT_RANKS, ANY, Shared), (3, ANY, Direct), (ANY, 128 * KIB, Tree), (ANY, ANY, ScatterAllgather)],
        Gather => &[(FEW_RANKS, ANY, Direct), (ANY, 2 * KIB, Tree), (ANY, ANY, Direct)],
        Scatter => &[(FEW_RANKS, ANY, Direct), (ANY, 2 * KIB, Tree), (ANY, 8 * KIB, Direct), (ANY, ANY, Signalled)],
        Allgather => &[(FLAT_RANKS, ANY, Shared), (FEW_RANKS, ANY, Direct), (ANY, 32 * KIB, Bruck), (ANY, ANY, Ring)],
        Allgatherv => &[(FEW_RANKS, ANY, Direct), (ANY, 8 * KIB, Bruck), (ANY, ANY, Ring)],
        Alltoall => &[(FLAT_RANKS, ANY, Shared), (FEW_RANKS, ANY, Direct), (ANY, 256, Bruck), (ANY, ANY, Direct)],
        Reduce => &[(FLAT_RANKS, ANY, Shared), (2, ANY, Tree), (ANY, 64 * KIB, Tree), (ANY, ANY, Halving)],
        Allreduce => &[(FLAT_RANKS, ANY, Shared), (ANY, 8 * KIB, Doubling), (ANY, ANY, Halving)],
        ReduceScatter => &[(FEW_RANKS, ANY, Direct), (ANY, 8 * KIB, Tree), (ANY, ANY, Halving)],
        Gatherv | Scatterv | Alltoallv | NeighborAllgather | NeighborAlltoall => &[(ANY, ANY, Direct)],
        Scan | Exscan => &[(ANY, ANY, Doubling)],
    };
    rules.iter().map(|&(max_ranks, max_bytes, algorithm)| Rule { max_ranks, max_bytes, algorithm }).collect()
}
