//! The ways in which data flows along the tree, of which the collectives are made.

use std::ops::Range;

use super::board::Direction::{self, Down, Up};
use super::board::{Outcome, Round, Scratch};
use super::seat::{Link, Way};
use super::stream::copy_bytes;
use crate::base::error::Result;
use crate::datatype::Buffer;

/// The top's step between the nodes. It is taken even after a fault on this node, of which it is told, so that no other
/// node waits for ever or gets a wrong result.
pub fn between<T>(so_far: Outcome, step: impl FnOnce(bool) -> Result<T>) -> Outcome<T> {
    let stepped = step(so_far.is_err());
    so_far.and(stepped.map_err(Into::into))
}

/// All members wait for each other, and fail if their calls differ. The top runs `at_top` before it releases them.
#[inline]
pub fn meet(round: &mut Round, at_top: impl FnOnce() -> Result) -> Outcome {
    let arrived = round.open_children(|_| 0);
    if let Some(parent) = round.seat.parent() {
        arrived?;
        round.start(Up, 0);
        round.open_exactly(parent, 0)?;
    } else {
        between(arrived, |_| at_top())?;
    }
    round.start(Down, 0);
    Ok(())
}

/// Hands `len` bytes from the top, which has them at `held`, to all members. `keep` is given where some are, how many
/// came before them, and their number.
///
/// # Safety
/// At the top, `held` has `len` bytes.
#[inline]
pub unsafe fn spread(
    round: &mut Round,
    (held, len): (*const u8, usize),
    mut keep: impl FnMut(*const u8, usize, usize),
) -> Outcome {
    let Some(parent) = round.seat.parent() else {
        // SAFETY: the caller's promise.
        unsafe { round.send(Down, held, len) }?;
        keep(held, 0, len);
        return Ok(());
    };
    round.open_exactly(parent, len)?;
    round.start(Down, len);
    round.relay(parent, &[Down], len, keep)
}

/// Hands what the top holds to the member that `way` leads to, and to nobody else. The top has it in the first `held`
/// bytes of its scratch. So has that member afterwards, which is given their number.
pub fn lower(round: &mut Round, scratch: &mut Scratch, way: Way, held: usize) -> Outcome<Option<usize>> {
    match (way, round.seat.parent()) {
        (Way::Elsewhere, _) => {}
        (Way::Here, None) => return Ok(Some(held)),
        // SAFETY: the scratch is that long.
        (Way::Below(_), None) => unsafe { round.send(Down, scratch.room(held), held) }?,
        (Way::Below(_), Some(parent)) => {
            let len = round.open(parent)?;
            round.start(Down, len);
            round.relay(parent, &[Down], len, |_, _, _| {})?;
        }
        (Way::Here, Some(parent)) => {
            let len = round.open(parent)?;
            // SAFETY: the scratch is that long.
            unsafe { round.read(parent, scratch.room(len), len) }?;
            return Ok(Some(len));
        }
    }
    Ok(None)
}

/// Appends the messages of the children, which are open, to the one that goes up.
pub fn relay_children(round: &mut Round) -> Outcome {
    round.readers(Down).try_for_each(|link| round.relay(link, &[Up], round.ledger.inlets[link].left(), |_, _, _| {}))
}

/// Gathers each member's block, whose bytes `size` tells by its rank. The top gets them at `held`, in the order of the
/// ranks.
///
/// # Safety
/// `mine` has the bytes that `size` says, and at the top `held` has room for all.
pub unsafe fn collect(
    round: &mut Round,
    bounds: &mut Vec<usize>,
    mine: Buffer,
    size: impl Fn(usize) -> usize,
    held: *mut u8,
) -> Outcome {
    let seat = round.seat;
    let sum = |span: &Range<usize>| seat.order[span.clone()].iter().map(|&member| size(seat.ranks[member])).sum();
    round.open_children(|link| sum(&seat.children[link].span))?;
    if seat.parent().is_some() {
        round.start(Up, sum(&seat.span));
        round.write_buffer(Up, mine)?;
        return relay_children(round);
    }
    fill_bounds(bounds, seat.ranks.iter().map(|&rank| size(rank)));
    // SAFETY: the caller's promise, and the top is the first member.
    unsafe { mine.pack(0, held, mine.bytes()) };
    for (link, child) in seat.children.iter().enumerate() {
        for run in seat.order[child.span.clone()].chunk_by(|a, b| a + 1 == *b) {
            let (start, end) = (bounds[run[0]], bounds[run[0] + run.len()]);
            // SAFETY: the caller's promise.
            unsafe { round.read(link, held.add(start), end - start) }?;
        }
    }
    Ok(())
}

/// Sets `bounds` to where each of some blocks starts, and then to where the last ends.
pub fn fill_bounds(bounds: &mut Vec<usize>, sizes: impl Iterator<Item = usize>) {
    bounds.clear();
    bounds.push(0);
    bounds.extend(sizes.scan(0, |end, size| {
        *end += size;
        Some(*end)
    }));
}

/// A *deal* has a block for each of some members, in tree order. It starts with where each starts and the last ends.
type Bound = u32;

const BOUND: usize = size_of::<Bound>();

/// The bytes of a deal to so many members, whose blocks have `data` bytes together.
pub fn deal_bytes(members: usize, data: usize) -> usize {
    data.saturating_add((members + 1) * BOUND)
}

/// Writes a deal to `members`, whose blocks have less than 4 GiB together. `block` gives a member's.
pub fn deal<'a>(
    round: &mut Round,
    direction: Direction,
    members: &[usize],
    block: impl Fn(usize) -> Buffer<'a>,
) -> Outcome {
    let blocks = members.iter().map(|&member| block(member));
    round.start(direction, deal_bytes(members.len(), blocks.clone().map(Buffer::bytes).sum()));
    let mut end = 0;
    write_bound(round, direction, end)?;
    for block in blocks.clone() {
        end += block.bytes();
        write_bound(round, direction, end)?;
    }
    blocks.into_iter().try_for_each(|block| round.write_buffer(direction, block))
}

#[inline]
fn write_bound(round: &mut Round, direction: Direction, bound: usize) -> Outcome {
    // SAFETY: the array is that long.
    unsafe { round.write(direction, (bound as Bound).to_ne_bytes().as_ptr(), BOUND) }
}

/// Takes the blocks of the caller's subtree out of an open deal to the members in `span`, and deals its children theirs.
/// As much of its own as fits goes to `into`, and the result is its length. An empty message in place of the deal
/// says that the call goes on by messages.
pub fn take_share(
    round: &mut Round,
    bounds: &mut Vec<usize>,
    (link, span): (Link, Range<usize>),
    into: Option<Buffer>,
) -> Outcome<Option<usize>> {
    if round.ledger.inlets[link].left() == 0 {
        round.start(Down, 0);
        return Ok(None);
    }
    let ours = round.seat.span.clone();
    round.skip(link, (ours.start - span.start) * BOUND);
    bounds.clear();
    for _ in 0..=ours.len() {
        let mut bound = [0; BOUND];
        // SAFETY: the array is that long.
        unsafe { round.read(link, bound.as_mut_ptr(), BOUND) }?;
        bounds.push(Bound::from_ne_bytes(bound) as usize);
    }
    round.skip(link, (span.end - ours.end) * BOUND + bounds[0]);
    let (own, below) = (bounds[1] - bounds[0], bounds[ours.len()] - bounds[1]);
    let mut filler = Filler::new(into.into_iter());
    // SAFETY: the stream has what it gives, and the buffer is one for receiving.
    round.relay(link, &[], own, |from, _, len| unsafe { filler.put(from, len) })?;
    round.start(Down, deal_bytes(ours.len() - 1, below));
    bounds[1..].iter().try_for_each(|bound| write_bound(round, Down, bound - bounds[1]))?;
    round.relay(link, &[Down], below, |_, _, _| {})?;
    Ok(Some(own))
}

/// Like [`take_share`], for the deal that the parent posts to its children.
pub fn take_share_of_parent(
    round: &mut Round,
    bounds: &mut Vec<usize>,
    into: Option<Buffer>,
) -> Outcome<Option<usize>> {
    let (parent, span) = (round.seat.parent().expect("it is not the top"), &round.seat.parent_span);
    round.open(parent)?;
    take_share(round, bounds, (parent, span.start + 1..span.end), into)
}

/// Fills receive buffers one after another, and drops what they have no room for.
pub struct Filler<'a, I> {
    buffers: I,
    current: Buffer<'a>,
    offset: usize,
}

impl<'a, I: Iterator<Item = Buffer<'a>>> Filler<'a, I> {
    #[inline]
    pub fn new(mut buffers: I) -> Self {
        Self { current: buffers.next().unwrap_or(Buffer::empty()), buffers, offset: 0 }
    }

    /// # Safety
    /// `from` has `len` bytes, and the buffers are writable.
    #[inline]
    pub unsafe fn put(&mut self, mut from: *const u8, mut len: usize) {
        while len > 0 {
            let piece = len.min(self.current.bytes() - self.offset);
            // SAFETY: the caller's promise, and the piece is within the buffer.
            unsafe {
                match self.current.host_bytes() {
                    Some(start) => copy_bytes(from, start.wrapping_add(self.offset), piece),
                    None => self.current.unpack(self.offset, from, piece),
                }
            }
            (from, len, self.offset) = (from.wrapping_add(piece), len - piece, self.offset + piece);
            if len > 0 {
                let Some(next) = self.buffers.next() else { return };
                (self.current, self.offset) = (next, 0);
            }
        }
    }
}
