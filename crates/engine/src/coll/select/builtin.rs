//! The table that applies where no tuned one does.
//!
//! Shared memory was measured against messages on two AMD EPYC cores. On 2 ranks it wins or is close at every size. On 8
//! it wins a broadcast of 64 KiB, but loses an all-to-all of 16 KiB blocks and an allreduce of 1 MiB by a quarter or
//! more. Its exact limits, and all those in ranks, are estimates from counting rounds and cache lines. The choices
//! among messages are modelled: `simulation/rules.rs` fails on one that is clearly worse than another. `skein tune`
//! replaces both with measurements on one node.

use super::{Algorithm, Collective, Rule};

const ANY: usize = usize::MAX;
const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// On the flat board every rank reads a line of every other. The reads overlap, so up to about this many they take no
/// longer than the hand-overs of a tree. More ranks have a wide board, whose heads handle all the data of those below.
pub const FLAT_RANKS: usize = 32;

/// In the sense-reversing barrier the last rank to arrive releases the others, so none that shares its CPU waits for a
/// head to have its turn. But each rank maps the memory of every other, so it is for no more than this many.
const SENSE_RANKS: usize = 64;

/// Up to here a round to each rank costs little more than forwarding through a tree.
const FEW_RANKS: usize = 8;

/// Up to here a message to every rank costs about as much as finding out which of them can be left out.
const DENSE_RANKS: usize = 32;

/// A collective's rules. The last takes every call, and needs no shared memory.
pub fn rules(collective: Collective) -> Vec<Rule> {
    use {Algorithm::*, Collective::*};
    let rules: &[(usize, usize, Algorithm)] = match collective {
        Barrier => &[(ANY, ANY, Shared), (ANY, ANY, Dissemination)],
        Bcast => &[(ANY, ANY, Shared), (3, ANY, Direct), (ANY, 128 * KIB, Tree), (ANY, ANY, ScatterAllgather)],
        Gather => &[
            (FLAT_RANKS, 32 * KIB, Shared),
            (ANY, 2 * KIB, Shared),
            (FEW_RANKS, ANY, Direct),
            (ANY, 2 * KIB, Tree),
            (ANY, ANY, Direct),
        ],
        Scatter => &[
            (FLAT_RANKS, ANY, Shared),
            (ANY, 2 * KIB, Shared),
            (FEW_RANKS, ANY, Direct),
            (ANY, 2 * KIB, Tree),
            (ANY, 8 * KIB, Direct),
            (ANY, ANY, Signalled),
        ],
        Allgather => &[
            (2, ANY, Shared),
            (FLAT_RANKS, 32 * KIB, Shared),
            (ANY, 2 * KIB, Shared),
            (FEW_RANKS, ANY, Direct),
            (ANY, 32 * KIB, Bruck),
            (ANY, ANY, Ring),
        ],
        Allgatherv => &[
            (FLAT_RANKS, ANY, Shared),
            (ANY, 2 * KIB, Shared),
            (FEW_RANKS, ANY, Direct),
            (ANY, 8 * KIB, Bruck),
            (ANY, ANY, Ring),
        ],
        Alltoall => &[
            (2, ANY, Shared),
            (FLAT_RANKS, 4 * KIB, Shared),
            (FEW_RANKS, ANY, Direct),
            (ANY, 256, Bruck),
            (ANY, ANY, Direct),
        ],
        Reduce => &[
            (2, ANY, Shared),
            (FLAT_RANKS, 64 * KIB, Shared),
            (ANY, 16 * KIB, Shared),
            (2, ANY, Tree),
            (ANY, 64 * KIB, Tree),
            (ANY, ANY, Halving),
        ],
        Allreduce => &[
            (2, ANY, Shared),
            (FLAT_RANKS, 128 * KIB, Shared),
            (ANY, 16 * KIB, Shared),
            (FLAT_RANKS, 8 * KIB, Doubling),
            (ANY, 2 * KIB, Doubling),
            (ANY, ANY, Halving),
        ],
        ReduceScatter => &[
            (FLAT_RANKS, 32 * KIB, Shared),
            (ANY, 16 * KIB, Shared),
            (FEW_RANKS, ANY, Direct),
            (ANY, 512, Doubling),
            (ANY, ANY, Halving),
        ],
        Scatterv => &[(FLAT_RANKS, ANY, Shared), (ANY, 2 * KIB, Shared), (ANY, ANY, Direct)],
        Alltoallv => &[(FLAT_RANKS, ANY, Shared), (DENSE_RANKS, ANY, Direct), (ANY, ANY, Checked)],
        Gatherv => &[(FLAT_RANKS, ANY, Direct), (ANY, 2 * KIB, Shared), (ANY, ANY, Direct)],
        NeighborAllgather | NeighborAlltoall => &[(ANY, ANY, Direct)],
        Scan | Exscan => &[(FEW_RANKS, 32 * KIB, Shared), (ANY, 2 * KIB, Shared), (ANY, ANY, Doubling)],
    };
    as_rules(rules)
}

/// The rules that come first for a team that spans nodes. Its layout `is_compact` if each node has many consecutive ranks.
///
/// One leader pays while latency counts, and longer data is better moved by several ranks at once. A gather or scatter
/// on few ranks takes one round without leaders.
pub fn rules_across_nodes(collective: Collective, is_compact: bool) -> Vec<Rule> {
    use {Algorithm::*, Collective::*};
    as_rules(match (collective, is_compact) {
        (Barrier, _) => &[(ANY, ANY, Triggered)],
        (Bcast, _) => &[(FEW_RANKS, ANY, TwoLevel), (ANY, 32 * KIB, TwoLevel), (ANY, ANY, Striped)],
        (Reduce, true) => &[(ANY, 16 * KIB, TwoLevel), (ANY, ANY, Striped)],
        (Allreduce, true) => &[(ANY, 8 * KIB, TwoLevel), (ANY, ANY, Striped)],
        (Reduce | Allreduce, false) => &[(FEW_RANKS, 64 * KIB, TwoLevel), (ANY, 4 * KIB, TwoLevel)],
        (ReduceScatter, true) => &[(ANY, 4 * KIB, TwoLevel), (ANY, ANY, Striped)],
        (ReduceScatter, false) => &[(FEW_RANKS, ANY, Direct), (ANY, 2 * KIB, TwoLevel)],
        (Scan | Exscan, true) => &[(ANY, MIB, TwoLevel)],
        (Gather | Scatter, _) => &[(FEW_RANKS, ANY, Direct), (ANY, 512 * KIB, TwoLevel), (ANY, 64 * KIB, Tree)],
        (Gatherv | Scatterv, _) => &[(DENSE_RANKS, ANY, Direct), (ANY, 0, TwoLevel)],
        (Allgather, true) => &[(ANY, 32 * KIB, TwoLevel), (ANY, ANY, Ring)],
        (Allgather, false) => &[(FEW_RANKS, 256 * KIB, TwoLevel), (ANY, KIB, TwoLevel)],
        (Allgatherv, true) => &[(ANY, 12 * KIB, TwoLevel), (ANY, ANY, Ring)],
        (Allgatherv, false) => &[(FEW_RANKS, ANY, Direct), (ANY, KIB, TwoLevel)],
        (Alltoall, _) => &[(FEW_RANKS, 32 * KIB, TwoLevel), (1024, 256, TwoLevel)],
        _ => &[],
    })
}

/// The rules that come first for many ranks that share their CPUs. There the number of messages sets
/// the time, not that of rounds: on 200 ranks and two cores a tree's allreduce takes a third as long as doubling.
pub fn rules_when_crowded(collective: Collective) -> Vec<Rule> {
    use {Algorithm::*, Collective::*};
    as_rules(match collective {
        Barrier => &[(SENSE_RANKS, ANY, Sense), (ANY, ANY, Shared), (ANY, ANY, Tree)],
        Allreduce | ReduceScatter => &[(ANY, 8 * KIB, Tree)],
        _ => &[],
    })
}

fn as_rules(rules: &[(usize, usize, Algorithm)]) -> Vec<Rule> {
    rules.iter().map(|&(max_ranks, max_bytes, algorithm)| Rule { max_ranks, max_bytes, algorithm }).collect()
}
