//! Broadcast, allgather and all-to-all on the board. Data that is longer than a cell takes several turns.

use super::board::{Board, Cells, Turn};
use crate::base::error::Result;
use crate::datatype::Buffer;
use crate::sys::copy::LINE;

/// The offset and length of each piece of `len` bytes, in pieces of `most`. No bytes make one empty piece.
#[inline]
pub fn pieces(len: usize, most: usize) -> impl Iterator<Item = (usize, usize)> {
    let offsets = std::iter::successors(Some(0), move |offset| Some(offset + most).filter(|&next| next < len));
    offsets.map(move |offset| (offset, most.min(len - offset)))
}

/// A broadcast is cut into pieces that the others copy out while the root copies in the next.
#[inline]
fn bcast_pieces(len: usize, cells: Cells) -> impl Iterator<Item = (usize, usize)> {
    const LEAST_PIECE: usize = 4 << 10;
    const OVERLAP: usize = 8;
    pieces(len, (len / OVERLAP).next_multiple_of(LINE).max(LEAST_PIECE).min(cells.capacity))
}

/// The root's part in a broadcast. It does not wait for the others.
#[inline]
pub fn bcast_send(board: &Board, cells: Cells, buffer: Buffer) {
    for (offset, len) in bcast_pieces(buffer.bytes(), cells) {
        let turn = board.next_turn();
        // SAFETY: the piece is within the buffer and fits the cell, which is not yet posted.
        unsafe { buffer.pack(offset, turn.cell(cells, board.rank), len) };
        turn.post(buffer.bytes());
    }
}

/// Receives as much as fits of the `length` bytes whose first piece the root posted in `first`.
#[inline]
pub fn bcast_receive(board: &Board, cells: Cells, first: Turn, buffer: Buffer, root: usize, length: usize) {
    for (offset, len) in bcast_pieces(length, cells) {
        let turn = if offset == 0 { first } else { follow(board, root).0 };
        if offset < buffer.bytes() {
            // SAFETY: the root has posted the piece, and it is cut to the buffer.
            unsafe { buffer.unpack(offset, turn.cell(cells, root), len.min(buffer.bytes() - offset)) };
        }
    }
}

/// Takes a turn in which only `root` has something to say, and gives the length that it posted.
#[inline]
pub fn follow(board: &Board, root: usize) -> (Turn<'_>, usize) {
    let turn = board.next_turn();
    turn.post(0);
    (turn, turn.await_post(root))
}

#[inline]
fn block(first: Buffer, rank: usize) -> Buffer {
    first.slice((rank * first.count) as isize, first.count)
}

/// `send` is `None` in place, and otherwise as long as `receive`, which is the first block.
#[inline]
pub fn allgather(board: &Board, cells: Cells, send: Option<Buffer>, receive: Buffer) -> Result {
    let own = block(receive, board.rank);
    for (offset, len) in pieces(receive.bytes(), cells.capacity) {
        let turn = board.next_turn();
        // SAFETY: the piece is within every block and fits a cell; cells are written before and read after their post.
        unsafe {
            send.unwrap_or(own).pack(offset, turn.cell(cells, board.rank), len);
            turn.post(receive.bytes());
            if let Some(send) = send.filter(|_| offset == 0) {
                own.copy_from(send);
            }
            turn.await_all(receive.bytes())?;
            board.others().for_each(|rank| block(receive, rank).unpack(offset, turn.cell(cells, rank), len));
        }
    }
    Ok(())
}

/// `send` is `None` in place, and otherwise as long as `receive`; each is the first block. A cell holds a piece for
/// each of the other ranks, in the order of [`Board::others`].
#[inline]
pub fn alltoall(board: &Board, cells: Cells, send: Option<Buffer>, receive: Buffer) -> Result {
    let others = board.size() - 1;
    let fits = receive.bytes() * others <= cells.capacity;
    let room = if fits { receive.bytes() } else { cells.capacity / others };
    for (offset, len) in pieces(receive.bytes(), room) {
        let turn = board.next_turn();
        // SAFETY: the piece is within every block and fits its room; cells are written before and read after their post.
        unsafe {
            for (place, rank) in board.others().enumerate() {
                block(send.unwrap_or(receive), rank).pack(offset, turn.cell(cells, board.rank).add(place * room), len);
            }
            turn.post(receive.bytes());
            if let Some(send) = send.filter(|_| offset == 0) {
                block(receive, board.rank).copy_from(block(send, board.rank));
            }
            turn.await_all(receive.bytes())?;
            for (place, rank) in board.others().enumerate() {
                block(receive, rank).unpack(offset, turn.cell(cells, rank).add((others - 1 - place) * room), len);
            }
        }
    }
    Ok(())
}
