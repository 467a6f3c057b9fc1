//! The objects that the program still holds at `MPI_Finalize`. Info objects and error handlers may outlive that.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use crate::base::error::Result;
use crate::base::handle::{Id, Kind, Object, Ref};
use crate::datatype::Datatype;
use crate::diagnosis::{Frame, Lines};
use crate::io::File;
use crate::object::{Comm, Group, Session, Team};
use crate::op::Op;
use crate::pt2pt::Message;
use crate::rma::Window;
use crate::runtime;
use crate::sys::sync::Mutex;
use crate::tool::record::site::{Anchor, Path, Paths};
use crate::tool::{collect, requests};

/// The most lines of a report, and the most ranges of ranks in a line.
const MOST_LINES: usize = 20;
const MOST_RANGES: usize = 8;

/// By kind and slot: who last gave out the handle.
static MAKERS: Mutex<BTreeMap<(u8, usize), Maker>> = Mutex::new(BTreeMap::new());

/// The places that have made objects.
static PLACES: LazyLock<Mutex<(Paths, Vec<Option<Frame>>)>> = LazyLock::new(Mutex::default);

/// A call, the index of its place, and what it made.
#[derive(Clone, Copy)]
struct Maker(&'static str, u32, Id);

/// By wording and place.
type Leaks = HashMap<(String, Option<Frame>), u32>;

/// Notes that `call`, whose number is given too, gave the program a handle. With `None` it need not free it.
#[inline(never)]
pub fn note(kind: Kind, id: Id, call: Option<(u32, &'static str)>) {
    let anchor = std::hint::black_box(0);
    // Finding the line of a script takes too long to do for every request.
    let script =
        || (!matches!(kind, Kind::Request)).then(Frame::of_script)?.map(|it| index_of(&mut PLACES.lock().1, &Some(it)));
    let mut maker = None;
    if let Some((number, call)) = call {
        let native = place(number, Anchor::at(&anchor));
        maker = Some(Maker(call, script().unwrap_or(native), id));
    }
    match maker {
        Some(maker) => MAKERS.lock().insert((kind as u8, id.slot()), maker),
        None => MAKERS.lock().remove(&(kind as u8, id.slot())),
    };
}

pub fn maker_of_request(id: Id) -> Option<Frame> {
    let Maker(_, place, made) = *MAKERS.lock().get(&(Kind::Request as u8, id.slot()))?;
    PLACES.lock().1[place as usize].clone().filter(|_| made == id)
}

fn place(number: u32, anchor: Anchor) -> u32 {
    let known = PLACES.lock().0.find(number, anchor);
    known.unwrap_or_else(|| {
        let path = Path::unwind(anchor);
        let (paths, frames) = &mut *PLACES.lock();
        let index = index_of(frames, &path.frame);
        paths.learn(number, &path, index);
        index
    })
}

fn index_of(frames: &mut Vec<Option<Frame>>, frame: &Option<Frame>) -> u32 {
    let index = frames.iter().position(|known| known == frame).unwrap_or(frames.len());
    frames.resize(frames.len().max(index + 1), frame.clone());
    index as u32
}

/// Counts `handles` for a slot, if a call gave them out.
fn add(leaks: &mut Leaks, (kind, id): (Kind, Id), what: &str, handles: u32) {
    if let Some(&Maker(call, place, _)) = MAKERS.lock().get(&(kind as u8, id.slot())) {
        *leaks.entry((format!("{what} from {call}"), PLACES.lock().1[place as usize].clone())).or_default() += handles;
    }
}

/// Counts this rank's handles of one kind by their wording. `name` gives `None` for an object that needs no freeing.
fn count<T: Object>(leaks: &mut Leaks, noun: &str, name: impl Fn(&T) -> Option<Vec<u8>>) {
    for object in Ref::<T>::published() {
        if let Some((id, name)) = object.id().zip(name(&object)) {
            let name = if name.is_empty() { String::new() } else { format!(" {:?}", String::from_utf8_lossy(&name)) };
            add(leaks, (T::KIND, id), &format!("{noun}{name}"), object.handles());
        }
    }
}

fn own_leaks() -> Leaks {
    let mut leaks = Leaks::new();
    // What belongs to an open session may be freed later.
    if Ref::<Session>::published().is_empty() {
        count::<Comm>(&mut leaks, "communicator", |comm| Some(comm.name.lock().clone()));
        count::<Datatype>(&mut leaks, "datatype", |datatype| datatype.is_derived().then(|| datatype.name()));
        count::<Window>(&mut leaks, "window", |window| Some(window.name.lock().clone()));
        count::<File>(&mut leaks, "file", |_| Some(Vec::new()));
        count::<Group>(&mut leaks, "group", |_| Some(Vec::new()));
        count::<Op>(&mut leaks, "operation", |_| Some(Vec::new()));
        count::<Message>(&mut leaks, "message", |_| Some(Vec::new()));
        requests::held().into_iter().for_each(|id| add(&mut leaks, (Kind::Request, id), "request", 1));
    }
    leaks
}

/// Has rank 0 list the leaks of all.
pub fn report(world: &Arc<Team>) -> Result {
    if world.rank() > 0 {
        return collect::send(world, 0, &own_leaks());
    }
    let mut by_frame: HashMap<_, Vec<usize>> = HashMap::new();
    for rank in 0..world.size() {
        let leaks = if rank == 0 { own_leaks() } else { collect::receive(world, rank)? };
        leaks.into_iter().for_each(|leak| by_frame.entry(leak).or_default().push(rank));
    }
    let lines = Lines::find(by_frame.keys().flat_map(|((_, frame), _)| frame));
    let worded = by_frame.iter().map(|(((what, frame), count), ranks)| {
        let place = lines.place(frame.as_slice()).map(|place| format!(" at {}", place.line)).unwrap_or_default();
        ((format!("{what}{place}"), count), ranks)
    });
    let mut all = Vec::from_iter(worded);
    all.sort();
    for ((what, count), ranks) in all.iter().take(MOST_LINES) {
        let (ranks, times) = (list(ranks), if **count > 1 { format!(", {count} times") } else { String::new() });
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
