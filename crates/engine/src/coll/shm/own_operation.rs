//! A short allreduce with the program's own function: each rank gathers all operands, and combines them by itself.

use std::ops::Range;

use super::board::{Board, Cells};
use super::movement;
use crate::base::error::Result;
use crate::coll::algorithm::tree::halves;
use crate::datatype::Buffer;
use crate::op::{Reducer, Spare};

/// Every rank calls the function once for each other, so there must be few, with little data.
const MOST_RANKS: usize = 8;
const MOST_BYTES: usize = 512;

pub fn suits(ranks: usize, input: Buffer) -> bool {
    ranks <= MOST_RANKS && (1..=MOST_BYTES).contains(&input.bytes())
}

pub fn allreduce(board: &Board, cells: Cells, reducer: &Reducer, input: Buffer, output: Buffer) -> Result {
    let spare = Spare::like(output, board.size());
    // SAFETY: there is a copy for each rank.
    let operand = |rank: usize| unsafe { spare.buffer(output, rank) };
    let turn = board.next_turn()?;
    // SAFETY: the input fits a cell, which is not yet posted, and is as long as each operand.
    unsafe {
        cells.fill(turn.cell(cells, board.rank), input, 0, input.bytes());
        turn.meet(input.bytes())?;
        (0..board.size()).for_each(|rank| movement::unpack(operand(rank), 0, turn.cell(cells, rank), input.bytes()));
        output.copy_from(fold(reducer, &operand, 0..board.size()));
    }
    Ok(())
}

/// Combines the operands of some ranks into the last of them.
///
/// # Safety
/// The operands are writable, and apart.
unsafe fn fold<'a>(reducer: &Reducer, operand: &impl Fn(usize) -> Buffer<'a>, ranks: Range<usize>) -> Buffer<'a> {
    if ranks.len() == 1 {
        return operand(ranks.start);
    }
    let (lower, upper) = halves(ranks);
    // SAFETY: the caller's promise.
    unsafe {
        let (left, right) = (fold(reducer, operand, lower), fold(reducer, operand, upper));
        reducer.apply(left, right);
        right
    }
}
