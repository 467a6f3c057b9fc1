//! Broadcast, gather, allgather and all-to-all on the board. Data that is longer than a cell takes several turns.

use super::board::{Board, Cells, Turn};
use super::stream::{Part, exchange, pieces};
use crate::base::error::Result;
use crate::datatype::Buffer;
use crate::sys::copy::{self, LINE};

/// A broadcast is cut into pieces that the others copy out while the root copies in the next.
#[inline]
fn bcast_pieces(len: usize, cells: Cells) -> impl Iterator<Item = (usize, usize)> {
    const LEAST_PIECE: usize = 4 << 10;
    const OVERLAP: usize = 8;
    pieces(len, (len / OVERLAP).next_multiple_of(LINE).max(LEAST_PIECE).min(cells.capacity))
}

/// The root's part in a broadcast. It does not wait for the others.
#[inline]
pub fn bcast_send(board: &Board, cells: Cells, buffer: Buffer) -> Result {
    for (offset, len) in bcast_pieces(buffer.bytes(), cells) {
        let turn = board.next_turn_in(cells)?;
        // SAFETY: the piece is within the buffer and fits the cell, which is not yet posted.
        unsafe { cells.fill(turn.cell(cells, board.rank), buffer, offset, len) };
        turn.post(buffer.bytes());
    }
    Ok(())
}

/// Receives as much as fits of the `length` bytes whose first piece the root posted in `first`.
#[inline]
pub fn bcast_receive(board: &Board, cells: Cells, first: Turn, buffer: Buffer, root: usize, length: usize) -> Result {
    for (offset, len) in bcast_pieces(length, cells) {
        let turn = if offset == 0 { first } else { follow(board, root)?.0 };
        if offset < buffer.bytes() {
            // SAFETY: the root has posted the piece, and it is cut to the buffer.
            unsafe { unpack(buffer, offset, turn.cell(cells, root), len.min(buffer.bytes() - offset)) };
        }
    }
    Ok(())
}

/// Takes a turn in which only `root` has something to say, and gives the length that it posted.
#[inline]
pub fn follow(board: &Board, root: usize) -> Result<(Turn<'_>, usize)> {
    let turn = board.next_bare_turn()?;
    turn.post(0);
    Ok((turn, turn.await_root(root)?))
}

/// # Safety
/// Equal blocks follow the first, as far as that of `rank`.
#[inline]
pub unsafe fn block(first: Buffer, rank: usize) -> Buffer {
    // SAFETY: the caller's promise.
    unsafe { first.slice((rank * first.count()) as isize, first.count()) }
}

/// Copies a part of the caller's own block. Between two scattered buffers it is all done with the first part.
///
/// # Safety
/// The buffers are equally long and hold the part, and `into` is writable.
#[inline(always)]
unsafe fn copy_part(from: Buffer, into: Buffer, Part { offset, len, .. }: Part) {
    // SAFETY: the caller's promise.
    unsafe {
        match (from.host_bytes(), into.host_bytes()) {
            (Some(start), _) => unpack(into, offset, start.wrapping_add(offset), len),
            (None, Some(start)) => from.pack(offset, start.wrapping_add(offset), len),
            (None, None) if offset == 0 => into.copy_from(from),
            (None, None) => {}
        }
    }
}

/// [`Buffer::unpack`], with no call for a few bytes.
#[inline(always)]
pub unsafe fn unpack(buffer: Buffer, offset: usize, from: *const u8, len: usize) {
    // SAFETY: as for `Buffer::unpack`, and nothing here overlaps.
    unsafe {
        match buffer.host_bytes() {
            Some(start) if len <= LINE => copy::small(from, start.wrapping_add(offset), len),
            _ => buffer.unpack(offset, from, len),
        }
    }
}

/// Posts data for a root. It waits for the others only to check the length of data that takes several turns, on which
/// their number depends.
#[inline]
pub fn contribute(board: &Board, cells: Cells, data: Buffer, piece: usize) -> Result {
    let length = data.bytes();
    for (offset, len) in pieces(length, piece) {
        let turn = board.next_turn_in(cells)?;
        // SAFETY: the piece is within the data and fits the cell, which is not yet posted.
        unsafe { cells.fill(turn.cell(cells, board.rank), data, offset, len) };
        turn.post(length);
        if offset == 0 && len < length {
            turn.await_all(length)?;
        }
    }
    Ok(())
}

/// The root's part in a gather, but for its own block. `receive` is the first block.
#[inline]
pub fn gather(board: &Board, cells: Cells, receive: Buffer) -> Result {
    for (offset, len) in pieces(receive.bytes(), cells.capacity) {
        let turn = board.next_turn()?;
        turn.post(receive.bytes());
        turn.await_leaders(receive.bytes())?;
        for rank in board.others() {
            // SAFETY: the piece is within every block, and is posted.
            unsafe { unpack(block(receive, rank), offset, turn.cell(cells, rank), len) };
        }
    }
    Ok(())
}

/// `send` is `None` in place, and otherwise as long as `receive`, which is the first block.
#[inline]
pub fn allgather(board: &Board, cells: Cells, send: Option<Buffer>, receive: Buffer) -> Result {
    // SAFETY: the receive buffer has a block for each rank.
    let own = unsafe { block(receive, board.rank) };
    // SAFETY: a part is within every block, and fits a cell.
    let offer =
        |part: Part| unsafe { cells.fill(part.in_cell(cells, board.rank), send.unwrap_or(own), part.offset, part.len) };
    // SAFETY: as above.
    let take = |part: Part| unsafe {
        if let Some(send) = send {
            copy_part(send, own, part);
        }
        for rank in board.others() {
            unpack(block(receive, rank), part.offset, part.in_cell(cells, rank), part.len);
        }
    };
    exchange(board, (receive.bytes(), cells.capacity), offer, take)
}

/// `send` is `None` in place, and otherwise as long as `receive`; each is the first block. A cell has room for a piece
/// for each of the other ranks, in the order of [`Board::others`].
#[inline]
pub fn alltoall(board: &Board, cells: Cells, send: Option<Buffer>, receive: Buffer) -> Result {
    let others = board.size() - 1;
    let room = if receive.bytes() * others <= cells.capacity {
        receive.bytes()
    } else {
        // Whole lines, where there is room for one.
        let most = cells.capacity / others;
        if most < LINE { most } else { most / LINE * LINE }
    };
    let offer = |part: Part| {
        for (place, rank) in board.others().enumerate() {
            let into = part.in_cell(cells, board.rank).wrapping_add(place * room);
            // SAFETY: a part is within every block, and fits its room.
            unsafe { cells.fill(into, block(send.unwrap_or(receive), rank), part.offset, part.len) };
        }
    };
    // SAFETY: as above.
    let take = |part: Part| unsafe {
        if let Some(send) = send {
            copy_part(block(send, board.rank), block(receive, board.rank), part);
        }
        for (place, rank) in board.others().enumerate() {
            let from = part.in_cell(cells, rank).add((others - 1 - place) * room);
            unpack(block(receive, rank), part.offset, from, part.len);
        }
    };
    exchange(board, (receive.bytes(), room), offer, take)
}
