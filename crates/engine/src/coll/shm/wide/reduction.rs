//! Reductions and scans with predefined operations on a wide board, by the members' [recipes](super::recipe).
//!
//! A vector goes up in tiles, each with that part of all the member's partials. So a head combines one tile while its
//! children write the next, and needs memory for only a few.

use super::board::Direction::{Down, Up};
use super::board::{Outcome, Round, Scratch};
use super::flow::{self, Filler, between};
use super::movement::{Work, keep};
use super::recipe::{Recipe, Step};
use super::stream::copy_bytes;
use crate::coll::algorithm::Sizes;
use crate::coll::shm::reduction::TILE;
use crate::coll::shm::stream::pieces;
use crate::datatype::Buffer;
use crate::op::{Kernel, Reducer};
use crate::sys::copy::LINE;

/// One member's operand, and how to combine it.
#[derive(Clone, Copy)]
pub struct Reduction<'a> {
    pub reducer: &'a Reducer,
    pub kernel: Kernel,
    /// It may be the output.
    pub input: Buffer<'a>,
    /// Whether each head joins all its operands into one, blocks or not. That is only for a team on one node.
    pub is_pooled: bool,
}

/// Runs recipes on values of `len` bytes.
#[derive(Clone, Copy)]
struct Machine {
    kernel: Kernel,
    stack: *mut u8,
    len: usize,
}

impl Machine {
    /// The room that a value of `len` bytes takes on the stack.
    fn stride(len: usize) -> usize {
        len.next_multiple_of(LINE)
    }

    /// `load` is given the number of a value and where it goes, and `emit` that of a result and where it is.
    ///
    /// # Safety
    /// The stack is as deep as the recipe needs, and `load` writes a whole value.
    #[inline]
    unsafe fn run(
        self,
        round: &mut Round,
        recipe: &Recipe,
        mut load: impl FnMut(&mut Round, usize, *mut u8) -> Outcome,
        mut emit: impl FnMut(&mut Round, usize, *const u8) -> Outcome,
    ) -> Outcome {
        let (mut depth, mut results) = (0, 0);
        let value = |depth: usize| self.stack.wrapping_add(depth * Self::stride(self.len));
        for step in &recipe.steps {
            match *step {
                Step::Load(number) => {
                    load(round, number as usize, value(depth))?;
                    depth += 1;
                }
                Step::Join => {
                    depth -= 1;
                    // SAFETY: the caller's promise.
                    unsafe { self.kernel.combine(value(depth - 1), value(depth), value(depth - 1), self.len) };
                }
                Step::Emit => {
                    emit(round, results, value(0))?;
                    (depth, results) = (0, results + 1);
                }
            }
        }
        Ok(())
    }
}

impl Reduction<'_> {
    /// Combines all members' operands on their way up. The top ends with its node's partials at the start of its scratch,
    /// one after another.
    fn climb(self, round: &mut Round, scratch: &mut Scratch) -> Outcome {
        let (seat, length) = (round.seat, self.input.bytes());
        let (recipe, is_top) = (if self.is_pooled { &seat.pool } else { &seat.reduction }, seat.parent().is_none());
        if !is_top && seat.children.is_empty() {
            round.start(Up, length);
            return round.write_buffer(Up, self.input);
        }
        let kept = if is_top { (recipe.results * length).next_multiple_of(LINE) } else { 0 };
        let held = scratch.room(kept + recipe.depth * Machine::stride(length.min(TILE)));
        round.open_children(|link| if self.is_pooled { length } else { seat.children[link].partials * length })?;
        round.start(Up, recipe.results * length);
        for (offset, len) in pieces(length, TILE) {
            // SAFETY: the tile is within the input, and the scratch has room for the partials and the stack.
            unsafe {
                let load = |round: &mut Round, source: usize, into| self.load(round, source, (offset, len), into);
                let emit = |round: &mut Round, partial: usize, from| {
                    if is_top {
                        copy_bytes(from, held.add(partial * length + offset), len);
                    }
                    round.write(Up, from, len)
                };
                Machine { kernel: self.kernel, stack: held.add(kept), len }.run(round, recipe, load, emit)?;
            }
        }
        Ok(())
    }

    /// Fetches a tile of the next partial of a child, or of the caller's own operand.
    ///
    /// # Safety
    /// The tile is within the input, and `into` has room for it.
    #[inline]
    unsafe fn load(self, round: &mut Round, source: usize, (offset, len): (usize, usize), into: *mut u8) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe {
            if source < round.seat.children.len() {
                return round.read(source, into, len);
            }
            self.input.pack(offset, into, len);
        }
        Ok(())
    }

    /// Leaves the result at the start of the scratch of every top, or only of that on the node of `root`.
    fn reduce_to_top(self, work: &mut Work, root: Option<usize>) -> Outcome {
        let climbed = self.climb(work.round, work.scratch);
        let Some(leaders) = work.leading() else { return climbed };
        let (length, partials) = (self.input.bytes(), work.round.seat.reduction.results);
        let held = (work.scratch.room(partials * length), partials * length);
        // SAFETY: the scratch is that long.
        between(climbed, |spoilt| unsafe { leaders.reduce(root, self.reducer, held, spoilt) })
    }

    /// Only the root has `output`, and only it waits for all the others.
    pub fn reduce(self, mut work: Work, output: Option<Buffer>, root: usize) -> Outcome {
        self.reduce_to_top(&mut work, Some(root))?;
        let way = work.round.seat.way_to(root);
        if let Some(len) = flow::lower(work.round, work.scratch, way, self.input.bytes())? {
            // SAFETY: the scratch is that long, and the buffer is one for receiving.
            unsafe { Filler::new(output.into_iter()).put(work.scratch.room(len), len) };
        }
        Ok(())
    }

    pub fn allreduce(self, mut work: Work, output: Buffer) -> Outcome {
        self.reduce_to_top(&mut work, None)?;
        let (held, mut filler) =
            ((work.scratch.room(0).cast_const(), output.bytes()), Filler::new([output].into_iter()));
        // SAFETY: the top holds the result, and the buffer is one for receiving.
        unsafe { flow::spread(work.round, held, |from, _, len| filler.put(from, len)) }
    }

    /// Puts the caller's share of the result at the start of `output`, and gives its length.
    pub fn scatter(self, mut work: Work, output: Buffer, shares: &Sizes) -> Outcome<Option<usize>> {
        self.reduce_to_top(&mut work, None)?;
        let Work { round, scratch, .. } = work;
        let seat = round.seat;
        if seat.parent().is_some() {
            return flow::take_share_of_parent(round, &mut scratch.bounds, Some(output));
        }
        let held = scratch.room(0);
        if let Sizes::Uneven(sizes) = shares {
            flow::fill_bounds(&mut scratch.bounds, sizes.iter().copied());
        }
        let start = |rank: usize| if let Sizes::Even(size) = shares { rank * size } else { scratch.bounds[rank] };
        // SAFETY: the shares make up the result, which the scratch holds.
        let share = |rank| unsafe { Buffer::bytes_at(held.add(start(rank)), shares.of(rank)) };
        flow::deal(round, Down, &seat.order[1..], |member| share(seat.ranks[member]))?;
        Ok(Some(keep(share(seat.rank()), Some(output))))
    }

    /// One tile of a scan, which takes a round of its own. Partials go up as in a reduction. Each head then
    /// sends down the values of blocks that make up all ranks as far as its subtree reaches, and each member combines
    /// those below it.
    pub fn scan(
        self,
        work: Work,
        output: Option<Buffer>,
        is_inclusive: bool,
        (offset, len): (usize, usize),
    ) -> Outcome {
        let leading = work.leading();
        let Work { round, scratch, .. } = work;
        let (seat, scans) = (round.seat, round.seat.scans.as_ref().expect("each node has consecutive ranks"));
        let prefix = if is_inclusive { &scans.inclusive } else { &scans.exclusive };
        // The scratch has the member's partials, the values that it inherits, its operands, and the stack.
        let (partials, inherited) = (seat.reduction.results, scans.inherited);
        let kept = ((partials + inherited + seat.most_operands) * len).next_multiple_of(LINE);
        let depth = seat.reduction.depth.max(scans.cover.depth).max(prefix.depth);
        let held = scratch.room(kept + depth * Machine::stride(len));
        let value = |number: usize| held.wrapping_add((partials + number) * len);
        let machine = Machine { kernel: self.kernel, stack: held.wrapping_add(kept), len };

        let mut loaded = inherited;
        // SAFETY: the tile is within the input and the output, and the scratch has room for all values and the stack.
        unsafe {
            let load_and_keep = |round: &mut Round, source: usize, into| {
                self.load(round, source, (offset, len), into)?;
                copy_bytes(into, value(loaded), len);
                loaded += 1;
                Ok(())
            };
            let emit = |round: &mut Round, partial: usize, from| {
                copy_bytes(from, held.add(partial * len), len);
                round.write(Up, from, len)
            };
            let climbed = round.open_children(|link| seat.children[link].partials * len).and_then(|()| {
                round.start(Up, partials * len);
                machine.run(round, &seat.reduction, load_and_keep, emit)
            });
            let held = (held, (partials + inherited) * len);
            match leading {
                Some(leaders) => between(climbed, |spoilt| leaders.scan(self.reducer, len, held, spoilt)),
                None => climbed,
            }?;
            if let Some(parent) = seat.parent() {
                round.open_exactly(parent, inherited * len)?;
                round.read(parent, value(0), inherited * len)?;
            }
            let load = |_: &mut Round, number: usize, into| {
                copy_bytes(value(number), into, len);
                Ok(())
            };
            round.start(Down, scans.cover.results * len);
            machine.run(round, &scans.cover, load, |round, _, from| round.write(Down, from, len))?;
            machine.run(round, prefix, load, |_, _, from| {
                output.inspect(|output| output.unpack(offset, from, len));
                Ok(())
            })
        }
    }
}
