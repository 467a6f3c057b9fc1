//! Reductions with predefined operations on the board. Operands are combined straight out of their owners' cells, by
//! the same tree as in the message algorithms.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::board::{Board, Cells, Turn};
use super::movement::pieces;
use crate::base::error::Result;
use crate::coll::algorithm::tree::halves;
use crate::datatype::Buffer;
use crate::op::Kernel;

/// Packed data may be cut at multiples of this: of a cache line, and of every predefined size, the pairs' 6, 12 and 20
/// included.
const GRAIN: usize = 960;

/// Partial results are made this much at a time, so that they stay in the first-level cache.
const TILE: usize = 2 * GRAIN;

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
    #[inline]
    fn pieces(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let (len, capacity) = (self.input.bytes(), self.cells.capacity);
        pieces(len, if len <= capacity { capacity } else { capacity / GRAIN * GRAIN })
    }

    /// Copies `part` of the input's piece at `offset` to the same part of the caller's cell.
    #[inline]
    fn offer(&self, turn: Turn, offset: usize, part: Range<usize>) {
        let cell = turn.cell(self.cells, self.board.rank);
        // SAFETY: pieces are within the input and fit a cell, and the caller has not yet posted the turn.
        unsafe { self.input.pack(offset + part.start, cell.add(part.start), part.len()) };
    }

    /// Where the caller's operand for the piece at `offset` is, which only a scattered input has to copy to its cell.
    #[inline]
    fn own_operand(&self, turn: Turn, offset: usize, part: Range<usize>) -> *const u8 {
        self.input.contiguous().map(|input| input.wrapping_add(offset)).unwrap_or_else(|| {
            self.offer(turn, offset, part);
            turn.cell(self.cells, self.board.rank)
        })
    }

    /// Combines `part` of every rank's piece, posted in `turn`, into that part of `output`'s piece at `offset`.
    #[inline]
    fn combine(&self, turn: Turn, own: *const u8, output: Buffer, offset: usize, part: Range<usize>) {
        for (start, len) in pieces(part.len(), TILE) {
            let start = part.start + start;
            let operand =
                |rank| if rank == self.board.rank { own } else { turn.cell(self.cells, rank) }.wrapping_add(start);
            let mut tile = Tile::uninit();
            let in_place = output.contiguous().map(|output| output.wrapping_add(offset + start));
            let out = in_place.unwrap_or(tile.as_mut_ptr().cast());
            // SAFETY: every operand and `out` have `len` bytes of whole elements, and only `own` can be `out`.
            unsafe {
                match self.board.size() {
                    2 => self.kernel.combine(operand(0), operand(1), out, len),
                    size => fold(self.kernel, &operand, 0..size, out, len),
                }
                if in_place.is_none() {
                    output.unpack(offset + start, out, len);
                }
            }
        }
    }

    /// The part of a rank other than the root. It waits for the others only to check the length of a long vector,
    /// on which the number of turns depends.
    #[inline]
    pub fn contribute(&self) -> Result {
        for (offset, len) in self.pieces() {
            let turn = self.board.next_turn();
            self.offer(turn, offset, 0..len);
            turn.post(self.input.bytes());
            if offset == 0 && len < self.input.bytes() {
                turn.await_all(self.input.bytes())?;
            }
        }
        Ok(())
    }

    /// The root's part.
    #[inline]
    pub fn collect(&self, output: Buffer) -> Result {
        for (offset, len) in self.pieces() {
            let turn = self.board.next_turn();
            let own = self.own_operand(turn, offset, 0..len);
            turn.meet(self.input.bytes())?;
            self.combine(turn, own, output, offset, 0..len);
        }
        Ok(())
    }

    #[inline]
    pub fn allreduce(&self, output: Buffer) -> Result {
        // Two ranks move as many bytes either way.
        if self.input.bytes() > UNSPLIT_BYTES && self.board.size() > 2 {
            return self.allreduce_in_shares(output);
        }
        for (offset, len) in self.pieces() {
            let turn = self.board.next_turn();
            self.offer(turn, offset, 0..len);
            let own = self
                .input
                .contiguous()
                .map_or(turn.cell(self.cells, self.board.rank), |input| input.wrapping_add(offset));
            turn.meet(self.input.bytes())?;
            self.combine(turn, own, output, offset, 0..len);
        }
        Ok(())
    }

    /// Each rank combines its share of a piece, and posts the result in a second turn.
    #[inline(never)]
    fn allreduce_in_shares(&self, output: Buffer) -> Result {
        let Self { board, cells, .. } = *self;
        for (offset, len) in self.pieces() {
            let width = len.div_ceil(board.size()).next_multiple_of(GRAIN);
            let share = |rank: usize| len.min(rank * width)..len.min((rank + 1) * width);
            let mine = share(board.rank);

            let turn = board.next_turn();
            self.offer(turn, offset, 0..mine.start);
            self.offer(turn, offset, mine.end..len);
            let own = self.own_operand(turn, offset, mine.clone());
            turn.meet(self.input.bytes())?;
            self.combine(turn, own, output, offset, mine.clone());

            let turn = board.next_turn();
            // SAFETY: shares are within the output and fit a cell; cells are written before and read after their post.
            unsafe {
                output.pack(offset + mine.start, turn.cell(cells, board.rank), mine.len());
                turn.meet(self.input.bytes())?;
                for rank in board.others() {
                    output.unpack(offset + share(rank).start, turn.cell(cells, rank), share(rank).len());
                }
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
