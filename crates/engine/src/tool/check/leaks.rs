//! The objects that the program still holds at `MPI_Finalize`. Info objects and error handlers may outlive that.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::error::Result;
use crate::base::handle::{Id, Kind, Object, Ref};
use crate::datatype::Datatype;
use crate::io::File;
use crate::object::{Comm, Group, Session, Team};
use crate::op::Op;
use crate::pt2pt::Message;
use crate::rma::Window;
use crate::runtime;
use crate::sys::sync::Mutex;
use crate::tool::{collect, requests};

/// The most lines of a report, and the most ranges of ranks in a line.
const MOST_LINES: usize = 20;
const MOST_RANGES: usize = 8;

/// By kind and slot: the call that last gave out the handle.
static MAKERS: Mutex<BTreeMap<(u8, usize), &'static str>> = Mutex::new(BTreeMap::new());

/// Notes that `call` gave the program a handle, or with `None` one that it need not free.
pub fn note(kind: Kind, id: Id, call: Option<&'static str>) {
    let mut makers = MAKERS.lock();
    match call {
        Some(call) => makers.insert((kind as u8, id.index()), call),
        None => makers.remove(&(kind as u8, id.index())),
    };
}

/// Counts this rank's handles of one kind by their wording. `name` gives `None` for an object that needs no freeing.
fn count<T: Object>(leaks: &mut BTreeMap<String, u32>, noun: &str, name: impl Fn(&T) -> Option<Vec<u8>>) {
    for object in Ref::<T>::published() {
        let maker = object.id().and_then(|id| MAKERS.lock().get(&(T::KIND as u8, id.index())).copied());
        if let Some((maker, name)) = maker.zip(name(&object)) {
            let name = if name.is_empty() { String::new() } else { format!(" {:?}", String::from_utf8_lossy(&name)) };
            *leaks.entry(format!("{noun}{name} from {maker}")).or_default() += object.handles();
        }
    }
}

fn own_leaks() -> BTreeMap<String, u32> {
    let mut leaks = BTreeMap::new();
    // What belongs to an open session may be freed later.
    if Ref::<Session>::published().is_empty() {
        count::<Comm>(&mut leaks, "communicator", |comm| Some(comm.name.lock().clone()));
        count::<Datatype>(&mut leaks, "datatype", |datatype| datatype.is_derived().then(|| datatype.name()));
        count::<Window>(&mut leaks, "window", |window| Some(window.name.lock().clone()));
        count::<File>(&mut leaks, "file", |_| Some(Vec::new()));
        count::<Group>(&mut leaks, "group", |_| Some(Vec::new()));
        count::<Op>(&mut leaks, "operation", |_| Some(Vec::new()));
        count::<Message>(&mut leaks, "message", |_| Some(Vec::new()));
        requests::makers().iter().for_each(|call| *leaks.entry(format!("request from {call}")).or_default() += 1);
    }
    leaks
}

/// Has rank 0 list the leaks of all.
pub fn report(world: &Arc<Team>) -> Result {
    if world.rank() > 0 {
        return collect::send(world, &own_leaks());
    }
    let mut all: BTreeMap<(String, u32), Vec<usize>> = BTreeMap::new();
    for rank in 0..world.size() {
        let leaks = if rank == 0 { own_leaks() } else { collect::receive(world, rank)? };
        leaks.into_iter().for_each(|leak| all.entry(leak).or_default().push(rank));
    }
    for ((what, count), ranks) in all.iter().take(MOST_LINES) {
        let (ranks, times) = (list(ranks), if *count > 1 { format!(", {count} times") } else { String::new() });
        runtime::report(format_args!("check: MPI_Finalize: not freed on {ranks}: {what}{times}"));
    }
    if all.len() > MOST_LINES {
        runtime::report(format_args!("check: MPI_Finalize: and {} more leaks", all.len() - MOST_LINES));
    }
    Ok(())
}

/// Words ascending ranks, as in `ranks 0-3, 7`.
fn list(ranks: &[usize]) -> String {
    let mut ranges = ranks.chunk_by(|rank, next| rank + 1 == *next).map(|range| match range {
        [first, .., last] => format!("{first}-{last}"),
        _ => range[0].to_string(),
    });
    let shown = ranges.by_ref().take(MOST_RANGES).collect::<Vec<_>>().join(", ");
    match ranges.next() {
        Some(_) => format!("{} ranks ({shown}, ...)", ranks.len()),
        None if ranks.len() == 1 => format!("rank {shown}"),
        None => format!("ranks {shown}"),
    }
}
