//! Moves data of any length across the board, a cell's worth in each turn.

use std::ops::Range;

use super::board::{Board, Cells, Turn};
use crate::base::error::Result;

/// The offset and length of each piece of `len` bytes, in pieces of `most`. No bytes make one empty piece.
#[inline]
pub fn pieces(len: usize, most: usize) -> impl Iterator<Item = (usize, usize)> {
    let offsets = std::iter::successors(Some(0), move |offset| Some(offset + most).filter(|&next| next < len));
    offsets.map(move |offset| (offset, most.min(len - offset)))
}

/// Part of one turn's piece of the data.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub turn: Turn<'a>,
    /// Where the part starts in the data, and in the piece.
    pub offset: usize,
    pub start: usize,
    pub len: usize,
}

impl<'a> Part<'a> {
    /// The piece that is `len` bytes from `offset` on.
    #[inline]
    pub fn whole(turn: Turn<'a>, offset: usize, len: usize) -> Self {
        Self { turn, offset, start: 0, len }
    }

    /// As much of these bytes of the part as there is.
    #[inline]
    pub fn cut(self, bytes: Range<usize>) -> Self {
        let (start, end) = (bytes.start.min(self.len), bytes.end.min(self.len));
        Self { turn: self.turn, offset: self.offset + start, start: self.start + start, len: end - start }
    }

    /// Where the part is in the cell of `rank`.
    #[inline]
    pub fn in_cell(self, cells: Cells, rank: usize) -> *mut u8 {
        self.turn.cell(cells, rank).wrapping_add(self.start)
    }
}

/// A call in which every member both writes and reads `length` bytes, in pieces of `piece`. `offer` puts a piece in the
/// caller's cell, and `take` is given it once all members have posted theirs.
///
/// Each piece is offered before the last is taken, so that a member seldom waits for another. That gains 12% on a
/// vector of 1 MiB. Alternating the two in smaller slices loses 20%.
#[inline(always)]
pub fn exchange(board: &Board, (length, piece): (usize, usize), offer: impl Fn(Part), take: impl Fn(Part)) -> Result {
    let post = |offset: usize| {
        let part = Part::whole(board.next_turn()?, offset, piece.min(length - offset));
        offer(part);
        part.turn.post(length);
        Result::Ok(part)
    };
    let mut next = Some(post(0)?);
    while let Some(part) = next {
        let is_first = part.offset == 0;
        // The number of turns depends on the length, so a second one waits until all lengths are known to agree.
        if is_first {
            part.turn.await_all(length)?;
        }
        next = Some(part.offset + part.len).filter(|&end| end < length).map(post).transpose()?;
        if !is_first {
            part.turn.await_all(length)?;
        }
        take(part);
    }
    Ok(())
}
