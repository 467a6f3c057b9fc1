//! Scatters, and the `v` forms of allgather and all-to-all, in which only a sender knows how long its blocks are.
//!
//! A sender posts all its blocks in one turn, with their total length. Everybody who might receive sees that length, so
//! all agree on whether it fitted a cell. If it did not, the call goes on by messages.

use std::sync::Arc;

use super::board::{Board, Turn};
use super::movement::{self, unpack};
use crate::base::error::Result;
use crate::coll::call::{Blocks, Call, check_size};
use crate::datatype::Buffer;
use crate::object::Team;
use crate::sys::copy::LINE;
use crate::sys::cpu;

/// A post of several blocks starts with where each but the last ends.
type End = u16;

fn header_bytes(board: &Board) -> usize {
    (board.size() - 2) * size_of::<End>()
}

/// How much of a post is asked for before its reader knows where its own block lies.
const READ_AHEAD: usize = 1 << 10;

/// # Safety
/// As for [`Blocks::block`].
unsafe fn block<'a>(blocks: &Blocks<'a>, rank: usize) -> Buffer<'a> {
    // SAFETY: the caller's promise.
    unsafe { blocks.block(rank) }.expect("the call has this buffer")
}

/// Posts a block for each other member, in the order of [`Board::others`], and gives the length of the post.
fn post_each(board: &Board, turn: Turn, blocks: &Blocks) -> usize {
    let header = header_bytes(board);
    // SAFETY: there is a block for each member.
    let block = |rank| unsafe { block(blocks, rank) };
    let length = board.others().fold(header, |length, rank| length.saturating_add(block(rank).bytes()));
    let Some(cells) = board.cells(length).filter(|cells| length <= cells.capacity) else {
        turn.post(length);
        return length;
    };
    let (cell, mut end) = (turn.cell(cells, board.rank), header);
    for (place, buffer) in board.others().map(block).enumerate() {
        // SAFETY: the header and all blocks fit the cell, which is aligned and not yet posted.
        unsafe {
            if let Some(before) = place.checked_sub(1) {
                cell.cast::<End>().add(before).write(end as End);
            }
            cells.fill(cell.add(end), buffer, 0, buffer.bytes());
        }
        end += buffer.bytes();
    }
    turn.post(length);
    length
}

/// The caller's block in what `sender` has posted by [`post_each`]: its address and length.
fn own_block(board: &Board, turn: Turn, sender: usize, length: usize) -> (*const u8, usize) {
    let cell = turn.posted_cell(sender, length).expect("it fitted");
    if length <= 2 * READ_AHEAD {
        (LINE..length.min(READ_AHEAD)).step_by(LINE).for_each(|offset| cpu::prefetch(cell.wrapping_add(offset)));
    }
    let place = if board.rank > sender { board.rank - sender } else { board.rank + board.size() - sender } - 1;
    // SAFETY: the header has that end, and stays as it is while the turn is open.
    let end = |place: usize| usize::from(unsafe { cell.cast::<End>().add(place).read() });
    let start = place.checked_sub(1).map_or(header_bytes(board), end);
    (cell.wrapping_add(start), if place + 2 == board.size() { length } else { end(place) } - start)
}

/// Receives as much of a posted block as fits.
fn take(call: &Call, into: Buffer, sender: usize, (data, len): (*const u8, usize)) -> Result {
    // SAFETY: the block is posted, and is cut to the buffer, which is one for receiving.
    unsafe { unpack(into, 0, data, len.min(into.bytes())) };
    check_size(call.collective.needs_exact_sizes(), format_args!("the message from rank {sender}"), len, into.bytes())
}

/// Copies the caller's block for itself, unless the call is in place.
fn keep(call: &Call, from: Option<Buffer>, into: Option<Buffer>) -> Result {
    let Some((from, into)) = from.zip(into) else { return Ok(()) };
    // SAFETY: `into` is for receiving.
    unsafe { into.copy_from(from) };
    check_size(
        call.collective.needs_exact_sizes(),
        format_args!("a block of the send buffer"),
        from.bytes(),
        into.bytes(),
    )
}

/// Whether a post of this length has its data. If not, later ones may. All members must ask at the same points.
fn has_data(team: &Arc<Team>, board: &Board, length: usize) -> bool {
    let fits = board.has_cells(length);
    if !fits && length <= Board::LONGEST_POST {
        board.want_cells(team, length);
    }
    fits
}

/// `MPI_Scatter` and `MPI_Scatterv`. The root does not wait for the others.
pub fn scatter(team: &Arc<Team>, board: &Board, call: &Call, root: usize) -> Result<bool> {
    if board.rank == root {
        if !has_data(team, board, post_each(board, board.next_turn()?, &call.send)) {
            return Ok(false);
        }
        // SAFETY: the root sends a block to each member, and receives one.
        let (given, own) = unsafe { (call.send.block(root), call.receive.block(0)) };
        keep(call, given, own)?;
    } else {
        let (turn, length) = movement::follow(board, root)?;
        if !has_data(team, board, length) {
            return Ok(false);
        }
        // SAFETY: the receive buffer is one block.
        take(call, unsafe { block(&call.receive, 0) }, root, own_block(board, turn, root, length))?;
    }
    Ok(true)
}

/// Waits for all posts of a turn, and if each has its data, gives those of the other members to `receive`.
fn collect(
    team: &Arc<Team>,
    (board, turn): (&Board, Turn),
    own_length: usize,
    receive: impl Fn(usize, usize) -> Result,
) -> Result<bool> {
    let lacking = |length: usize| if board.has_cells(length) { 0 } else { length };
    let mut longest_lacking = lacking(own_length);
    turn.await_each(|length| longest_lacking = longest_lacking.max(lacking(length)))?;
    if !has_data(team, board, longest_lacking) {
        return Ok(false);
    }
    // A mistake in one block does not keep the others from arriving.
    board.others().map(|rank| receive(rank, turn.posted_length(rank))).fold(Ok(()), Result::and).map(|()| true)
}

/// `MPI_Alltoallv` and `MPI_Alltoallw`
pub fn alltoall(team: &Arc<Team>, board: &Board, call: &Call) -> Result<bool> {
    let turn = board.next_turn()?;
    let length = post_each(board, turn, if let Blocks::Absent = call.send { &call.receive } else { &call.send });
    // SAFETY: there is a block for each member.
    let receive =
        |rank, length| take(call, unsafe { block(&call.receive, rank) }, rank, own_block(board, turn, rank, length));
    if !collect(team, (board, turn), length, receive)? {
        return Ok(false);
    }
    // SAFETY: as above.
    let (given, own) = unsafe { (call.send.block(board.rank), call.receive.block(board.rank)) };
    keep(call, given, own).map(|()| true)
}

/// `MPI_Allgatherv`
pub fn allgather(team: &Arc<Team>, board: &Board, call: &Call) -> Result<bool> {
    // SAFETY: there is a block for each member.
    let block = |rank| unsafe { block(&call.receive, rank) };
    let (turn, own) = (board.next_turn()?, block(board.rank));
    // SAFETY: the send buffer, if there is one, is one block.
    let sent = unsafe { call.send.block(0) };
    let given = sent.unwrap_or(own);
    match board.cells(given.bytes()).filter(|cells| given.bytes() <= cells.capacity) {
        Some(cells) => {
            // SAFETY: the block fits the cell, which is not yet posted.
            unsafe { cells.fill(turn.cell(cells, board.rank), given, 0, given.bytes()) };
            turn.post(given.bytes());
        }
        None => turn.post(given.bytes()),
    }
    let receive =
        |rank, length| take(call, block(rank), rank, (turn.posted_cell(rank, length).expect("it fitted"), length));
    if !collect(team, (board, turn), given.bytes(), receive)? {
        return Ok(false);
    }
    keep(call, sent, Some(own)).map(|()| true)
}
