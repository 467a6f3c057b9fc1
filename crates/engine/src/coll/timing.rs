//! Times collectives for `skein tune` and `skein selftest`, through the same calls that a program's take.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Blocks, Call, Collective, Root, Sizes, plain};
use crate::base::error::Result;
use crate::datatype::{Buffer, Datatype, Predefined};
use crate::object::Team;
use crate::op::{Builtin, Op};

/// The median of so many batches is the result.
const BATCHES: usize = 3;

/// Calls that are not timed first touch all the shared memory that the others will use: this many, or this much data.
const WARM_UP_CALLS: usize = 64;
const WARM_UP_BYTES: usize = 8 << 20;

/// The collectives whose choice of algorithm depends on nothing but ranks and bytes.
pub fn tunable() -> impl Iterator<Item = Collective> {
    let has_choice = |collective: &Collective| {
        collective.algorithms().len() > 1
            && !matches!(collective, Collective::Alltoallv | Collective::Gatherv | Collective::Scatterv)
    };
    Collective::ALL.into_iter().filter(has_choice)
}

/// The time of one call of a [`tunable`] collective on `bytes` bytes of doubles, from batches that last about `batch`.
/// It is collective over `team`, and the same on all ranks.
pub fn time(team: &Arc<Team>, collective: Collective, bytes: usize, batch: Duration) -> Result<Duration> {
    let count = bytes / size_of::<f64>();
    let is_one_block = matches!(collective, Collective::Barrier | Collective::Bcast | Collective::Allreduce);
    let len = if is_one_block { count } else { count * team.size() };
    let (mut send, mut receive) = (vec![1f64; len], vec![1f64; len]);
    let doubles = Datatype::predefined(Predefined::Double);
    // SAFETY: each has a block for every rank if the collective needs that, and outlives the blocking calls.
    let [send, receive] =
        [&mut send, &mut receive].map(|data| unsafe { Buffer::new(data.as_mut_ptr().cast(), count, doubles) });

    let run_batch = |calls: u32| -> Result<Duration> {
        plain::barrier(team)?;
        let start = Instant::now();
        // The root moves on, so that no rank can run ahead.
        (0..calls as usize)
            .try_for_each(|turn| super::run(team, call(team, collective, send, receive, turn % team.size())))?;
        let mut slowest = [start.elapsed().as_nanos() as u64];
        plain::allreduce(team, &mut slowest, Builtin::Max)?;
        Ok(Duration::from_nanos(slowest[0]))
    };
    run_batch((WARM_UP_BYTES / bytes).clamp(2, WARM_UP_CALLS) as u32)?;
    let mut calls = 2;
    while run_batch(calls)? < batch / 2 {
        calls *= 2;
    }
    let mut times = (0..BATCHES).map(|_| run_batch(calls)).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(times[BATCHES / 2] / calls)
}

/// A [`tunable`] collective, with the sum as its operation. Where it has a block for every rank, each buffer is the first.
pub fn call<'a>(team: &Team, collective: Collective, send: Buffer<'a>, receive: Buffer<'a>, root: usize) -> Call<'a> {
    let (rank, size, sum) = (team.rank(), team.size(), Op::predefined(Builtin::Sum));
    let at_root = |buffer| (rank == root).then_some(buffer);
    let rooted = |call: Call<'a>| call.with_root(Root::Rank(root));
    match collective {
        Collective::Barrier => Call::barrier(),
        Collective::Bcast => rooted(Call::new(collective, Blocks::Absent, Blocks::Even(receive))),
        Collective::Gather => rooted(Call::new(collective, Blocks::Even(send), at_root(receive).into())),
        Collective::Scatter => rooted(Call::new(collective, at_root(send).into(), Blocks::Even(receive))),
        Collective::Allgatherv => {
            // SAFETY: it has a block for every rank.
            let blocks = (0..size).filter_map(|rank| unsafe { Blocks::Even(receive).block(rank) }).collect();
            Call::new(collective, Blocks::Even(send), Blocks::Uneven(blocks))
        }
        Collective::Reduce => rooted(Call::reduction(collective, Some(send), at_root(receive), sum)),
        Collective::Allreduce | Collective::Scan | Collective::Exscan => {
            Call::reduction(collective, Some(send), Some(receive), sum)
        }
        Collective::ReduceScatter => {
            let share = send.count().div_ceil(size);
            // SAFETY: each has a block for every rank, and a share is no longer than a block.
            let (send, receive) = unsafe { (send.slice(0, share * size), receive.slice(0, share)) };
            Call::reduce_scatter(Some(send), receive, Sizes::Even(receive.bytes()), sum)
        }
        _ => Call::new(collective, Blocks::Even(send), Blocks::Even(receive)),
    }
}
