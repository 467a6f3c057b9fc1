//! The paths of collectives: a node's shared memory, messages, and the levels of a job that spans nodes.

use skein_engine::coll::select::{self, Algorithm, Collective};
use skein_engine::coll::{self, timing};
use skein_engine::datatype::{Buffer, Datatype, Predefined};
use skein_settings::kind::Shown;

use crate::data::{self, mix};
use crate::page::{Finding, Page};
use crate::site::{NO_MATE, ONE_NODE, Ring, Site};
use crate::watch::{self, OrEnd, Wait};

const CHECKED: [Collective; 9] = {
    use Collective::*;
    [Barrier, Bcast, Reduce, Allreduce, Scan, Gather, Scatter, Allgather, Alltoall]
};

/// In words of 8 bytes. They reach different algorithms.
const COUNTS: [usize; 3] = [1, 500, 40_000];

/// The most words in a buffer that has a block for each rank.
const MOST_WORDS: usize = 1 << 17;

/// An all-to-all among more ranks than this could connect each to all, which takes long and much memory.
const MOST_CONNECTED: usize = 64;

/// A team that waits longer than this to claim its shared memory is meant never to.
const MOST_WARM_UP: usize = 1000;

pub fn check(page: &mut Page, site: &Site) {
    page.check("node: shared collectives", NO_MATE, || {
        (0..=skein_settings::get().coll.coll_shared_after.min(MOST_WARM_UP)).for_each(|_| site.node.barrier());
        let why_not = "they used messages; see SKEIN_COLL_SELECTION, SKEIN_COLL_SHARED_MEMORY and `skein info`";
        check_all(&site.node, true, Algorithm::is_shared, why_not)
    });
    page.check("node: collectives by messages", NO_MATE, || {
        check_all(&site.node, false, |algorithm| !algorithm.is_shared(), "they used shared memory")
    });
    page.check("network: collectives", ONE_NODE, || match site.spans_nodes() {
        true => check_all(&site.world, true, |_| true, "no algorithm was counted"),
        false => Finding::Absent,
    });
}

/// How often each algorithm that `counts` has run.
fn uses(counts: fn(Algorithm) -> bool) -> Vec<(Algorithm, u64)> {
    let of = |collective: Collective| {
        let algorithms = collective.all_algorithms().into_iter().filter(move |&algorithm| counts(algorithm));
        algorithms.map(move |algorithm| (algorithm, select::uses(collective, algorithm)))
    };
    CHECKED.into_iter().flat_map(of).collect()
}

/// Only blocking collectives use shared memory.
fn check_all(ring: &Ring, is_blocking: bool, counts: fn(Algorithm) -> bool, why_not: &str) -> Finding {
    if ring.size == 1 {
        return Finding::Absent;
    }
    let is_on_node = ring.comm.team.group().peers().all(|peer| peer.is_on_node());
    let (before, mut outcome) = (uses(counts), Ok(()));
    for collective in CHECKED {
        if collective != Collective::Alltoall || is_on_node || ring.size <= MOST_CONNECTED {
            COUNTS
                .into_iter()
                .for_each(|count| outcome = outcome.clone().and(run(ring, collective, count, is_blocking)));
        }
    }
    let risen = uses(counts).into_iter().zip(before).filter(|(after, before)| after.1 > before.1);
    let names = std::collections::BTreeSet::from_iter(risen.map(|((algorithm, _), _)| algorithm.name()));
    match outcome {
        Err(how) => Finding::Wrong(how),
        Ok(()) if names.is_empty() => Finding::Unavailable(why_not.into()),
        Ok(()) => Finding::Taken(format!("counted {}", Vec::from_iter(names).join(", "))),
    }
}

fn run(ring: &Ring, collective: Collective, count: usize, is_blocking: bool) -> Result<(), String> {
    use Collective::*;
    let (rank, size, root) = (ring.rank, ring.size, ring.size - 1);
    let has_blocks = matches!(collective, Gather | Scatter | Allgather | Alltoall);
    let count = if has_blocks { count.min(MOST_WORDS / size).max(1) } else { count };
    // A rank's block for a place is a multiple of the first rank's, so a sum takes no loop over the ranks.
    let multiple = |factor: usize, place: usize| {
        let seed = mix(mix(place as u64) ^ count as u64);
        (0..count as u64).map(move |index| mix(seed ^ index).wrapping_mul(factor as u64))
    };
    let block = |rank: usize, place| multiple(rank + 1, place);
    let sum = |ranks: usize| Vec::from_iter(multiple(ranks * (ranks + 1) / 2, 0));
    let mut send = Vec::from_iter((0..if has_blocks { size } else { 1 }).flat_map(|place| block(rank, place)));
    let expected = match collective {
        Barrier => Vec::new(),
        Reduce | Gather if rank != root => Vec::new(),
        Bcast => block(root, 0).collect(),
        Reduce | Allreduce => sum(size),
        Scan => sum(rank + 1),
        Scatter => block(root, rank).collect(),
        Gather | Allgather => (0..size).flat_map(|from| block(from, 0)).collect(),
        _ => (0..size).flat_map(|from| block(from, rank)).collect(),
    };
    let mask = if collective == Bcast && rank == root { 0 } else { !0 };
    let mut found = Vec::from_iter(expected.iter().map(|word| word ^ mask));
    found.resize(send.len(), 0);

    let (name, bytes) = (collective.name(), Shown::Bytes(8 * count));
    watch::note(Wait::Everybody, format_args!("in {name} of {bytes} among {size} ranks"));
    // SAFETY: each has a block for every rank if the collective needs that, and outlives it.
    let [from, into] = [&mut send, &mut found].map(|words| unsafe {
        Buffer::new(words.as_mut_ptr().cast(), count, Datatype::predefined(Predefined::Uint64))
    });
    let call = timing::call(&ring.comm.team, collective, from, into, root);
    match is_blocking {
        true => coll::run(&ring.comm.team, call).or_end(),
        false => coll::start(&ring.comm, call).or_end().wait().1.or_end(),
    }
    data::compare(bytemuck::cast_slice(&found[..expected.len()]), bytemuck::cast_slice(&expected))
        .map_err(|how| format!("wrong data from {name} of {bytes} among {size} ranks: {how}"))
}
