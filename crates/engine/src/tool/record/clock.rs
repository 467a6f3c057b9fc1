//! Lining up the clocks of a job's nodes, which may differ by more than a message takes.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::SystemTime;

use crate::base::error::Result;
use crate::coll::plain;
use crate::object::Team;
use crate::runtime::Layout;
use crate::tool::collect;

const ROUND_TRIPS: usize = 8;

/// Nanoseconds of the calendar.
pub fn calendar() -> u64 {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

/// All ranks call this. The first of each node asks rank 0 for the time, and gets what to add to its own. That is zero
/// for the other ranks, and where the clocks agree as well as a round trip can show.
pub fn correction(world: &Arc<Team>, layout: &Layout) -> Result<i64> {
    let (mut nodes, mut correction) = (HashSet::new(), 0);
    let mut askers = (0..world.size()).filter(|&rank| nodes.insert(layout.node(rank))).skip(1);
    if world.rank() == 0 {
        for asker in askers.flat_map(|asker| [asker; ROUND_TRIPS]) {
            collect::receive::<()>(world, asker)?;
            collect::send(world, asker, &calendar())?;
        }
    } else if askers.any(|asker| asker == world.rank()) {
        let (mut least, mut most) = (i64::MIN, i64::MAX);
        for _ in 0..ROUND_TRIPS {
            let before = calendar();
            let theirs: u64 = collect::send(world, 0, &()).and_then(|()| collect::receive(world, 0))?;
            (least, most) = (least.max(theirs as i64 - calendar() as i64), most.min(theirs as i64 - before as i64));
        }
        correction = if (least..=most).contains(&0) { 0 } else { least.midpoint(most) };
    }
    // Otherwise the askers would be late for the program's first call.
    plain::barrier(world).and(Ok(correction))
}
