//! Reductions with predefined operations on the board. Operands are combined straight out of their owners' cells, by
//! the same tree as in the message algorithms.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::board::{Board, Cells};
use super::movement;
use super::stream::{Part, exchange, pieces};
use crate::base::error::Result;
use crate::coll::algorithm::tree::halves;
use crate::datatype::Buffer;
use crate::op::Kernel;

/// Packed data may be cut at multiples of this: of a cache line, and of every predefined size, the pairs' 6, 12 and 20
/// included.
const GRAIN: usize = 960;

/// Partial results are made this much at a time, so that they stay in the first-level cache.
pub const TILE: usize = 2 * GRAIN;

/// Up to this many bytes, a second turn costs more than it does for every rank to combine the whole vector.
const UNSPLIT_BYTES: usize = 2 << 10;

type Tile = MaybeUninit<[u8; TILE]>;

/// One rank's part in one reduction.
#[derive(Clone, Copy)]
pub struct Reduction<'a> {
    pub board: &'a Board,
    pub cells: Cells<'a>,
    pub kernel: Kernel,
    /// It may be the output.
    pub input: Buffer<'a>,
}

impl Reduction<'_> {
    /// How much of the vector goes in one turn.
    #[inline]
    fn piece(&self) -> usize {
        let capacity = self.cells.capacity;
        if self.input.bytes() <= capacity { capacity } else { capacity / GRAIN * GRAIN }
    }

    /// Copies a part of the input to the caller's cell.
    #[inline(always)]
    fn offer(&self, part: Part) {
        // SAFETY: a part is within the input and fits a cell, and the caller has not yet posted its turn.
        unsafe { self.cells.fill(part.in_cell(self.cells, self.board.rank), self.input, part.offset, part.len) };
    }

    /// Prepares a part that only the caller will combine: a scattered input is packed into its cell.
    #[inline]
    fn keep(&self, part: Part) {
        if self.input.host_bytes().is_none() {
            self.offer(part);
        }
    }

    #[inline(always)]
    fn operand(&self, part: Part, rank: usize) -> *const u8 {
        match self.input.host_bytes() {
            Some(input) if rank == self.board.rank => input.wrapping_add(part.offset),
            _ => part.in_cell(self.cells, rank),
        }
    }

    /// Combines a part that all have posted into its place in `output`.
    #[inline(always)]
    fn combine(&self, part: Part, output: Buffer) {
        match output.host_bytes() {
            // SAFETY: the operands and the output have the part's whole elements, and only the input can be the output.
            Some(start) if self.board.size() == 2 => unsafe {
                self.kernel.combine(
                    self.operand(part, 0),
                    self.operand(part, 1),
                    start.wrapping_add(part.offset),
                    part.len,
                );
            },
            _ => self.combine_in_tiles(part, output, self.board.size()),
        }
    }

    /// The same for the first two or more `ranks`.
    #[inline(never)]
    fn combine_in_tiles(&self, part: Part, output: Buffer, ranks: usize) {
        for part in pieces(part.len, TILE).map(|(start, len)| part.cut(start..start + len)) {
            let mut tile = Tile::uninit();
            let direct = output.host_bytes().map(|start| start.wrapping_add(part.offset));
            let out = direct.unwrap_or(tile.as_mut_ptr().cast());
            // SAFETY: as in `combine`, and a tile has room for the part.
            unsafe {
                fold(self.kernel, &|rank| self.operand(part, rank), 0..ranks, out, part.len);
                if direct.is_none() {
                    output.unpack(part.offset, out, part.len);
                }
            }
        }
    }

    /// The part of a rank other than the root.
    #[inline]
    pub fn contribute(&self) -> Result {
        movement::contribute(self.board, self.cells, self.input, self.piece())
    }

    /// Sets `output` to the reduction over the first `ranks`. A rank waits only for those below it.
    pub fn scan(&self, output: Option<Buffer>, ranks: usize) -> Result {
        let length = self.input.bytes();
        for (offset, len) in pieces(length, self.piece()) {
            let part = Part::whole(self.board.next_turn_in(self.cells)?, offset, len);
            if self.board.rank + 1 < self.board.size() {
                self.offer(part)
            } else {
                self.keep(part)
            }
            part.turn.post(length);
            // The number of turns depends on the length of a long vector.
            if offset == 0 && len < length { part.turn.await_all(length) } else { part.turn.await_lower(length) }?;
            match (output, ranks) {
                (None, _) | (_, 0) => {}
                // SAFETY: the part is within the output, and is posted.
                (Some(output), 1) => unsafe { movement::unpack(output, offset, part.in_cell(self.cells, 0), len) },
                (Some(output), _) => self.combine_in_tiles(part, output, ranks),
            }
        }
        Ok(())
    }

    /// Combines the caller's `share` of the vector into the start of `output`.
    pub fn scatter(&self, output: Buffer, share: Range<usize>) -> Result {
        let (length, count) = (self.input.bytes(), self.input.count());
        let is_in_place = output.address() == self.input.address();
        let before = share.start.checked_div(output.datatype().size()).unwrap_or(0);
        // SAFETY: only the share is written, which is the output.
        let shifted = unsafe { output.slice(-(before as isize), count) };
        let within = |part: Part| share.start.saturating_sub(part.offset)..share.end.saturating_sub(part.offset);
        let offer = |part: Part| {
            let mine = within(part);
            self.offer(part.cut(0..mine.start));
            self.offer(part.cut(mine.end..usize::MAX));
            if is_in_place { self.offer(part.cut(mine)) } else { self.keep(part.cut(mine)) }
        };
        let take = |part: Part| {
            // In place, the result may overlap the caller's own operand, so that comes from its cell too.
            let start = part.in_cell(self.cells, self.board.rank).wrapping_sub(part.offset);
            // SAFETY: only the part is read, which is in the cell.
            let input = if is_in_place { unsafe { Buffer::bytes_at(start, length) } } else { self.input };
            Self { input, ..*self }.combine(part.cut(within(part)), shifted);
        };
        exchange(self.board, (length, self.piece()), offer, take)
    }

    /// The root's part.
    #[inline]
    pub fn collect(&self, output: Buffer) -> Result {
        let length = self.input.bytes();
        for (offset, len) in pieces(length, self.piece()) {
            let part = Part::whole(self.board.next_turn()?, offset, len);
            self.keep(part);
            part.turn.post(length);
            part.turn.await_leaders(length)?;
            self.combine(part, output);
        }
        Ok(())
    }

    #[inline]
    pub fn allreduce(&self, output: Buffer) -> Result {
        // Two ranks move as many bytes either way.
        if self.input.bytes() > UNSPLIT_BYTES && self.board.size() > 2 {
            return self.allreduce_in_shares(output);
        }
        let sizes = (self.input.bytes(), self.piece());
        exchange(self.board, sizes, |part| self.offer(part), |part| self.combine(part, output))
    }

    /// Each rank combines its share of a piece, and posts the result in a second turn.
    #[inline(never)]
    fn allreduce_in_shares(&self, output: Buffer) -> Result {
        let (board, cells, length) = (self.board, self.cells, self.input.bytes());
        for (offset, len) in pieces(length, self.piece()) {
            let width = len.div_ceil(board.size()).next_multiple_of(GRAIN);
            let share = |rank: usize| rank * width..(rank + 1) * width;
            let mine = share(board.rank);

            let operands = Part::whole(board.next_turn()?, offset, len);
            self.offer(operands.cut(0..mine.start));
            self.keep(operands.cut(mine.clone()));
            self.offer(operands.cut(mine.end..usize::MAX));
            operands.turn.post(length);
            operands.turn.await_all(length)?;
            self.combine(operands.cut(mine.clone()), output);

            let results = Part::whole(board.next_turn()?, offset, len);
            let own = results.cut(mine);
            // SAFETY: the share is within the output and the cell, which is not yet posted.
            unsafe { cells.fill(own.in_cell(cells, board.rank), output, own.offset, own.len) };
            results.turn.post(length);
            results.turn.await_all(length)?;
            for (rank, theirs) in board.others().map(|rank| (rank, results.cut(share(rank)))) {
                // SAFETY: the share is within the output, and its owner has posted it.
                unsafe { output.unpack(theirs.offset, theirs.in_cell(cells, rank), theirs.len) };
            }
        }
        Ok(())
    }
}

/// Combines the operands of a block of two or more ranks. `out` is written last.
///
/// # Safety
/// As for [`Kernel::combine`], with `len` at most [`TILE`].
unsafe fn fold(kernel: Kernel, operand: &impl Fn(usize) -> *const u8, ranks: Range<usize>, out: *mut u8, len: usize) {
    let value = |ranks: Range<usize>, tile: &mut Tile| {
        if ranks.len() == 1 {
            return operand(ranks.start);
        }
        // SAFETY: the caller's promise, and a tile has room.
        unsafe { fold(kernel, operand, ranks, tile.as_mut_ptr().cast(), len) };
        tile.as_ptr().cast()
    };
    let (lower, upper) = halves(ranks);
    let (mut left, mut right) = (Tile::uninit(), Tile::uninit());
    // SAFETY: the caller's promise.
    unsafe { kernel.combine(value(lower, &mut left), value(upper, &mut right), out, len) };
}
