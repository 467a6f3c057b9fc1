//! The paths of one-sided operations. Each rank works on the window of the next, under a lock and between fences.
//!
//! Only messages are counted, since a counter would slow the other paths. For those the proof is the window's choice of
//! path, and that the data arrived although no message carried it.

use skein_engine::base::error::Result;
use skein_engine::base::handle::Ref;
use skein_engine::base::info::Info;
use skein_engine::datatype::{Buffer, Datatype, Predefined};
use skein_engine::op::{Builtin, Op};
use skein_engine::progress;
use skein_engine::rma::{Assertions, Depth, LockType, Path, Place, Window};
use skein_settings::RmaPath;

use crate::data::{self, Data, Shape, mix};
use crate::messages::cma_obstacle;
use crate::page::{Finding, Page};
use crate::site::{NO_MATE, ONE_NODE, Ring, Site};
use crate::watch::{self, OrEnd, Wait};

/// What is put, one part after another: its length, and its shape in the window.
const PARTS: [(usize, Shape); 3] = [(8, Shape::Whole), (256 << 10, Shape::Whole), (12_000, Shape::Runs(40))];

/// The window starts with a word for atomic operations, and then has the parts twice, once for each kind of epoch.
const WORD: usize = 8;
const WINDOW: usize = 1 << 20;

pub fn check(page: &mut Page, site: &Site) {
    let (node, across, hints) = (&site.node, &site.across, &Info::new());
    let forced = (skein_settings::get().rma.rma_path == RmaPath::Messages).then_some("SKEIN_RMA_PATH is messages");
    let allocate = |ring: &Ring| Window::allocate(&ring.comm.team, WINDOW, 1, hints);
    page.check("node: RMA, direct", NO_MATE, || {
        let why_not = forced.unwrap_or("the target's memory cannot be mapped; see `ulimit -v`");
        check_path(node, Path::Direct, why_not, || allocate(node))
    });
    page.check("node: RMA by CMA", NO_MATE, || {
        let mut private = vec![0u8; WINDOW];
        // SAFETY: the check frees the window.
        let create = || unsafe { Window::create(&node.comm.team, private.as_mut_ptr(), WINDOW, 1, hints) };
        check_path(node, Path::Cma, forced.or(cma_obstacle(&node.next)).unwrap_or("it took another"), create)
    });
    page.check("node: RMA by messages", NO_MATE, || {
        check_path(node, Path::Messages, "it took another", || Window::allocate_for_messages(&node.comm.team, WINDOW))
    });
    page.check("network: RMA", ONE_NODE, || check_path(across, Path::Messages, "it took another", || allocate(across)));
}

fn bytes_sent() -> u64 {
    let all = progress::counters();
    all.inline_bytes + all.eager_bytes + all.pipeline_bytes + all.rdma_bytes
}

fn check_path(ring: &Ring, path: Path, why_not: &str, make: impl FnOnce() -> Result<Ref<Window>>) -> Finding {
    if ring.size == 1 {
        return Finding::Absent;
    }
    let window = make().or_end();
    let (next, was_taken) = (&ring.next, window.path_to(ring.next.rank) == path);
    let (before, before_nic, parts) = (bytes_sent(), progress::counters().nic_bytes, PARTS.len());
    watch::note(Wait::Partner, format_args!("working under a lock on the window of {}", next.name));
    window.lock(LockType::Exclusive, Some(next.rank), Assertions::default()).or_end();
    let fetched = update_word(&window, ring).and(move_parts(&window, ring, 0..parts, true));
    window.unlock(Some(next.rank)).or_end();
    let sent = bytes_sent() - before;
    ring.barrier();

    watch::note(Wait::Everybody, format_args!("putting between fences into the window of {}", next.name));
    window.fence(Assertions::default()).or_end();
    let fetched = fetched.and(move_parts(&window, ring, parts..2 * parts, false));
    let mut expected = mix(ring.previous.rank as u64).to_ne_bytes().to_vec();
    (0..2 * parts).for_each(|index| expected.extend(part(ring.previous.rank, index).bytes));
    expected.resize(WINDOW, 0);
    // SAFETY: that is this rank's memory in the window, and the last epoch has ended.
    let arrived = data::compare(unsafe { std::slice::from_raw_parts(window.part().base, WINDOW) }, &expected);
    window.free().or_end();

    let moved: usize = PARTS.iter().map(|(len, _)| 2 * len).sum();
    let by_nic = Some(progress::counters().nic_bytes - before_nic).filter(|&bytes| bytes > 0);
    let by_nic = by_nic.map(|bytes| format!(", nic_bytes +{bytes}")).unwrap_or_default();
    // A network card may take the long parts off the messages.
    let is_borne_out = !next.peer.is_on_node() || (sent >= moved as u64 / 4) == (path == Path::Messages);
    match (arrived, fetched) {
        (Err(how), _) => Finding::Wrong(format!("wrong data in its window from {}: {how}", ring.previous.name)),
        (_, Err(how)) => Finding::Wrong(format!("wrong data from the window of {}: {how}", next.name)),
        _ if !(was_taken && is_borne_out) => Finding::Unavailable(why_not.into()),
        _ => Finding::Taken(format!("{moved} bytes moved, with {sent} in messages{by_nic}")),
    }
}

/// A part as it lies in the window.
fn part(origin: usize, index: usize) -> Data {
    let (len, shape) = PARTS[index % PARTS.len()];
    Data::new([origin, index], len, shape)
}

/// Puts some parts. Under a lock it then gets them back, and otherwise it ends the epoch with a fence.
fn move_parts(
    window: &Window,
    ring: &Ring,
    indices: std::ops::Range<usize>,
    is_locked: bool,
) -> std::result::Result<(), String> {
    let target = Some(ring.next.rank);
    let layouts = Vec::from_iter((0..indices.end).map(|index| part(ring.rank, index)));
    let place = |index: usize| {
        let start = WORD + layouts[..index].iter().map(|earlier| earlier.bytes.len()).sum::<usize>();
        Place::new(target, start as isize, 1, &layouts[index].datatype)
    };
    let packed = |make: fn([usize; 2], usize, Shape) -> Data| {
        Vec::from_iter(
            indices.clone().map(|index| make([ring.rank, index], PARTS[index % PARTS.len()].0, Shape::Whole)),
        )
    };
    let (mut given, mut fetched) = (packed(Data::new), packed(Data::room_for));
    for (index, data) in indices.clone().zip(&mut given) {
        // SAFETY: the data outlives the flush or fence below.
        unsafe { window.put(data.buffer(), place(index)) }.or_end();
    }
    if !is_locked {
        window.fence(Assertions { no_succeed: true, ..Assertions::default() }).or_end();
        return Ok(());
    }
    window.flush(target, Depth::Target).or_end();
    for (index, room) in indices.clone().zip(&mut fetched) {
        // SAFETY: the room outlives the flush below.
        unsafe { window.get(room.buffer(), place(index)) }.or_end();
    }
    window.flush(target, Depth::Target).or_end();
    fetched.iter().zip(&given).try_for_each(|(fetched, given)| data::compare(&fetched.bytes, &given.bytes))
}

/// Adds to the target's word twice, and then swaps it for one that this rank's number gives.
fn update_word(window: &Window, ring: &Ring) -> std::result::Result<(), String> {
    const STEP: u64 = 0x0123_4567_89ab_cdef;
    let (target, datatype) = (Some(ring.next.rank), Datatype::predefined(Predefined::Uint64));
    let (place, sum) = (Place::new(target, 0, 1, datatype), Op::predefined(Builtin::Sum));
    let (mut given, mut fetched) = ([STEP, 2 * STEP, mix(ring.rank as u64)], [!0u64; 2]);
    // SAFETY: each buffer is one word, and outlives the flush.
    unsafe {
        let word = |word: &mut u64| Buffer::new(std::ptr::from_mut(word).cast(), 1, datatype);
        let ([step, expected, new], [first, second]) = (given.each_mut().map(word), fetched.each_mut().map(word));
        window.accumulate(Some(step), None, place, sum).or_end();
        window.accumulate(Some(step), Some(first), place, sum).or_end();
        window.compare_and_swap(new, expected, second, place).or_end();
    }
    window.flush(target, Depth::Target).or_end();
    data::compare(bytemuck::bytes_of(&fetched), bytemuck::bytes_of(&[STEP, 2 * STEP]))
        .map_err(|how| format!("in what atomic operations fetched, {how}"))
}
