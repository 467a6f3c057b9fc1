//! Broadcasts, gathers and scatters on a wide board.
//!
//! Data goes up to the top and down from there. In a team that spans nodes the top is the node's leader, and trades it
//! with the others in between. Whole buffers travel in the *node order* of the ranks.

use std::ops::Range;

use super::board::Direction::{Down, Up};
use super::board::{Outcome, Round, Scratch};
use super::flow::{self, Filler, between};
use super::seat::{Link, Way};
use crate::base::error::Result;
use crate::coll::call::{Blocks, check_size, size_mismatch};
use crate::coll::nodes::leaders::Leaders;
use crate::datatype::Buffer;

/// What one member's part in a call works with.
pub struct Work<'a, 'r> {
    pub round: &'a mut Round<'r>,
    pub scratch: &'a mut Scratch,
    /// Present if the team spans nodes.
    pub leaders: Option<&'a Leaders<'a>>,
}

/// The block of `rank`, which is in the team.
pub fn block<'b>(blocks: &Blocks<'b>, rank: usize) -> Buffer<'b> {
    // SAFETY: a buffer for all ranks has a block for each.
    unsafe { blocks.block(rank) }.expect("the call has this buffer")
}

impl<'a> Work<'a, '_> {
    /// The leaders, if the caller is one.
    pub fn leading(&self) -> Option<&'a Leaders<'a>> {
        self.leaders.filter(|_| self.round.seat.parent().is_none())
    }

    /// The team's blocks in node order, in as few buffers as their kind allows.
    fn in_node_order<'b, 'c>(&self, blocks: &'c Blocks<'b>) -> impl Iterator<Item = Buffer<'b>> + use<'a, 'b, 'c> {
        let runs = self.leaders.map_or(&[][..], Leaders::runs).iter().cloned();
        let runs = runs.chain(self.leaders.is_none().then_some(0..self.round.seat.size));
        runs.flat_map(move |run: Range<usize>| {
            let together = if let Blocks::Even(_) = blocks { run.len() } else { 1 };
            run.step_by(together).map(move |rank| {
                let first = block(blocks, rank);
                // SAFETY: even blocks follow each other.
                unsafe { first.slice(0, together * first.count()) }
            })
        })
    }

    /// Gives the root's length, and whether the data has come with it: it does if the board `carries` that many bytes.
    /// Nobody waits for more than the data.
    pub fn bcast(self, buffer: Buffer, root: usize, carries: impl Fn(usize) -> bool) -> Outcome<(usize, bool)> {
        let (way, leading) = (self.round.seat.way_to(root), self.leading());
        let Self { round, scratch, .. } = self;
        // A parent in another collective may be waiting, and one in this must not wait for a member that has the data.
        if way == Way::Elsewhere {
            round.stand_aside(Up)
        } else {
            round.ignore(Down)
        }
        if !matches!(way, Way::Below(_)) {
            round.ignore(Up);
        }
        if let Some(leaders) = leading {
            return lead_bcast(round, scratch, leaders, (buffer, root), carries);
        }
        let (source, directions) = match way {
            Way::Here => {
                let size = if carries(buffer.bytes()) { buffer.bytes() } else { 0 };
                round.adopt(buffer.bytes());
                send_both_ways(round, buffer, size)?;
                return Ok((buffer.bytes(), size == buffer.bytes()));
            }
            Way::Below(link) => (link, &[Up, Down][..]),
            Way::Elsewhere => (round.seat.parent().expect("the root is on this node"), &[Down][..]),
        };
        let (size, mut filler) = (round.follow(source)?, Filler::new(std::iter::once(buffer)));
        directions.iter().for_each(|&direction| round.start(direction, size));
        // SAFETY: the stream has what it gives, and the buffer is one for receiving.
        round.relay(source, directions, size, |from, _, len| unsafe { filler.put(from, len) })?;
        Ok((round.notice.length(), size == round.notice.length()))
    }

    /// Only the root has `all`, and only it waits for the others. `mine` is as long as each block of that.
    pub fn gather(self, mine: Buffer, all: &Blocks, root: usize) -> Outcome {
        let (seat, length) = (self.round.seat, mine.bytes());
        let (way, leading, buffers) = (seat.way_to(root), self.leading(), self.in_node_order(all));
        let Self { round, scratch, .. } = self;
        let (before, held) = match (way, seat.parent()) {
            (_, Some(_)) => (0, 0),
            (Way::Elsewhere, None) => (0, seat.ranks.len() * length),
            (_, None) => (leading.map_or(0, Leaders::ranks_before) * length, seat.size * length),
        };
        let start = scratch.room(held);
        // SAFETY: the top has room for its node's blocks there.
        let collected = unsafe { flow::collect(round, &mut scratch.bounds, mine, |_| length, start.add(before)) };
        match leading {
            Some(leaders) => {
                // SAFETY: the scratch is that long.
                between(collected, |spoilt| unsafe { leaders.gather(root, length, (start, held), spoilt) })
            }
            None => collected,
        }?;
        if let Some(len) = flow::lower(round, scratch, way, held)? {
            // SAFETY: the scratch is that long, and the buffer is one for receiving.
            unsafe { Filler::new(buffers).put(scratch.room(len), len) };
        }
        Ok(())
    }

    /// The caller's block is in its place in `all`, whose blocks have `total` bytes. `checked` is what the caller has
    /// found in its own arguments.
    pub fn allgather(self, all: &Blocks, total: usize, checked: Result) -> Outcome {
        let (seat, leading, mut filler) = (self.round.seat, self.leading(), Filler::new(self.in_node_order(all)));
        let Self { round, scratch, .. } = self;
        let size = |rank| block(all, rank).bytes();
        let held = scratch.room(if seat.parent().is_none() { total } else { 0 });
        let before = leading.map_or(0, |leaders| leaders.bytes_before(all));
        // SAFETY: the top has room for all blocks, and its node's come after those of the lower nodes.
        let collected = checked.map_err(Into::into).and_then(|()| unsafe {
            flow::collect(round, &mut scratch.bounds, block(all, seat.rank()), size, held.add(before))
        });
        match leading {
            // SAFETY: the scratch is that long.
            Some(leaders) => between(collected, |spoilt| unsafe { leaders.allgather(all, (held, total), spoilt) }),
            None => collected,
        }?;
        // SAFETY: the top holds all blocks, and the buffer is one for receiving.
        unsafe { flow::spread(round, (held, total), |from, _, len| filler.put(from, len)) }
    }

    /// A scatter on one node. Only the root has `all`, and it deals that if it `is_carried`: then the deal must fit a
    /// ring, since the root takes nothing from above while it writes. The result is the length of the caller's block,
    /// unless the call goes on by messages.
    pub fn scatter(self, all: &Blocks, into: Option<Buffer>, root: usize, is_carried: bool) -> Outcome<Option<usize>> {
        let Self { round, scratch, .. } = self;
        let (seat, way) = (round.seat, round.seat.way_to(root));
        if way == Way::Here {
            let (direction, members) = if seat.parent().is_some() { (Up, 0) } else { (Down, 1) };
            if is_carried {
                flow::deal(round, direction, &seat.order[members..], |member| block(all, seat.ranks[member]))?;
            } else {
                round.start(direction, 0);
            }
            if seat.parent().is_none() || seat.children.is_empty() {
                return Ok(is_carried.then(|| keep(block(all, root), into)));
            }
        }
        match lift(round, way)? {
            Some(link) => flow::take_share(round, &mut scratch.bounds, (link, 0..seat.size), into),
            None => flow::take_share_of_parent(round, &mut scratch.bounds, into),
        }
    }

    /// Like [`Work::scatter`], across nodes and with blocks of `length` bytes as far as the caller knows.
    pub fn scatter_across(
        self,
        all: &Blocks,
        into: Option<Buffer>,
        root: usize,
        length: usize,
    ) -> Outcome<Option<usize>> {
        let (seat, leading, mut buffers) = (self.round.seat, self.leading(), self.in_node_order(all));
        let Self { round, scratch, .. } = self;
        let way = seat.way_to(root);
        let Some(leaders) = leading else {
            if way == Way::Here {
                round.start(Up, seat.size * length);
                buffers.try_for_each(|buffer| round.write_buffer(Up, buffer))?;
                if seat.children.is_empty() {
                    return Ok(Some(keep(block(all, root), into)));
                }
            }
            lift(round, way)?;
            return flow::take_share_of_parent(round, &mut scratch.bounds, into);
        };
        let (before, ranks) =
            if way == Way::Elsewhere { (0, seat.ranks.len()) } else { (leaders.ranks_before(), seat.size) };
        let (held, len) = (scratch.room(ranks * length), ranks * length);
        let lifted =
            lift(round, way).and_then(|link| match link.map(|link| (link, round.ledger.inlets[link].left())) {
                // SAFETY: the scratch is that long.
                Some((link, size)) if size == len => unsafe { round.read(link, held, len) },
                Some((_, size)) => Err(size_mismatch(format_args!("the root"), size / ranks, length).into()),
                None => Ok(()),
            });
        if way == Way::Here {
            // SAFETY: the scratch has room for all blocks.
            buffers.fold(held, |into, buffer| unsafe {
                buffer.pack(0, into, buffer.bytes());
                into.add(buffer.bytes())
            });
        }
        // SAFETY: the scratch is that long.
        between(lifted, |spoilt| unsafe { leaders.scatter(root, length, (held, len), spoilt) })?;
        // SAFETY: the scratch has the blocks of this node's members there.
        let block = |member: usize| unsafe { Buffer::bytes_at(held.add((before + member) * length), length) };
        flow::deal(round, Down, &seat.order[1..], block)?;
        Ok(Some(keep(block(0), into)))
    }
}

/// Passes the root's message towards the top. There it is left open, and the result is its link.
pub fn lift(round: &mut Round, way: Way) -> Outcome<Option<Link>> {
    let Way::Below(link) = way else {
        round.stand_aside(Up);
        round.ignore(Up);
        return Ok(None);
    };
    let size = round.open(link)?;
    if round.seat.parent().is_none() {
        return Ok(Some(link));
    }
    round.start(Up, size);
    round.relay(link, &[Up], size, |_, _, _| {}).map(|()| None)
}

/// Copies as much of the caller's own block as fits, unless it stays in place, and gives its length.
pub fn keep(block: Buffer, into: Option<Buffer>) -> usize {
    // SAFETY: the buffer is one for receiving.
    into.inspect(|into| unsafe { into.copy_from(block) });
    block.bytes()
}

/// The error, if any, of a rank that has got a block of `length` bytes from the root.
pub fn check_share(is_exact: bool, length: usize, into: Option<Buffer>) -> Result {
    into.map_or(Ok(()), |into| check_size(is_exact, format_args!("the block from the root"), length, into.bytes()))
}

/// Sends the first `size` bytes of the root's buffer, a piece each way in turn so that neither way waits for the other.
fn send_both_ways(round: &mut Round, buffer: Buffer, size: usize) -> Outcome {
    const PIECE: usize = 8 << 10;
    round.start(Up, size);
    round.start(Down, size);
    for offset in (0..size).step_by(PIECE) {
        round.write_part(Up, buffer, offset, PIECE.min(size - offset))?;
        round.write_part(Down, buffer, offset, PIECE.min(size - offset))?;
    }
    Ok(())
}

/// A leader's part in a broadcast across nodes.
fn lead_bcast(
    round: &mut Round,
    scratch: &mut Scratch,
    leaders: &Leaders,
    (buffer, root): (Buffer, usize),
    carries: impl Fn(usize) -> bool,
) -> Outcome<(usize, bool)> {
    let size = |length| if carries(length) { length } else { 0 };
    let (way, mut length) = (round.seat.way_to(root), 0);
    let lifted = match way {
        Way::Here => {
            length = buffer.bytes();
            // SAFETY: the buffer and the scratch are that long.
            unsafe { buffer.pack(0, scratch.room(size(length)), size(length)) };
            Ok(())
        }
        Way::Below(link) => round.follow(link).and_then(|size| {
            length = round.notice.length();
            // SAFETY: the scratch is that long.
            unsafe { round.read(link, scratch.room(size), size) }
        }),
        Way::Elsewhere => Ok(()),
    };
    let room = |length| (scratch.room(size(length)), size(length));
    // SAFETY: the scratch is as long as `room` says.
    let length = between(lifted, |spoilt| unsafe { leaders.bcast(root, length, room, spoilt) })?;
    let (held, size) = (scratch.room(size(length)), size(length));
    round.adopt(length);
    // SAFETY: the scratch is that long, and on a rank other than the root the buffer is one for receiving.
    unsafe {
        round.send(Down, held, size)?;
        Filler::new((way != Way::Here).then_some(buffer).into_iter()).put(held, size);
    }
    Ok((length, size == length))
}
