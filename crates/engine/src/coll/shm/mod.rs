//! Blocking collectives, and the nonblocking barrier, in the shared memory of one node.
//!
//! A team of few ranks has a flat [`Board`], on which each member reads all others. Any other has a [`wide`] one.
//!
//! This file decides whether a call runs on the flat board. Every input to that decision is equal on all members, except the length
//! when the program is wrong. So once a team has its board, a call starts with a turn on it even if it goes on by
//! messages: members whose lengths differ then get an error, and never wait for each other in different algorithms.

mod barrier;
mod blocks;
mod board;
mod claim;
mod direct;
mod movement;
mod own_operation;
mod reduction;
mod slot;
mod stream;
mod wide;

use std::sync::Arc;

pub use board::Board;
use board::Cells;
use board::Turn;
pub use claim::Lazy;
use reduction::Reduction;
use slot::{BY_MESSAGES, INCONSISTENT};
pub use wide::Wide;

use super::algorithm::Root;
use super::call::{Call, size_mismatch};
use super::messages::broadcast;
use super::select::{self, Algorithm, Collective};
use super::{Purpose, State};
use crate::base::error::Result;
use crate::datatype::Buffer;
use crate::object::Team;
use crate::op::Reducer;

/// Runs a blocking call, or gives `None` on all members if it has to go by messages.
#[inline(always)]
pub fn run(team: &Arc<Team>, call: &Call) -> Option<Result> {
    let Root::Rank(root) = call.root else { return None };
    let (send, receive, purpose) = (call.send.first(), call.receive.first(), call.purpose);
    match call.collective {
        Collective::Barrier => run_barrier(board(team, Collective::Barrier, purpose)?, purpose),
        Collective::Bcast => Some(run_bcast(team, board(team, Collective::Bcast, purpose)?, receive?, root, purpose)),
        Collective::Allgather | Collective::Alltoall => run_exchange(team, call.collective, purpose, send, receive?),
        Collective::Gather => {
            run_gather(team, board(team, Collective::Gather, purpose)?, send, receive, root).transpose()
        }
        collective if collective.reduces() => {
            let input = call.vector()?;
            let reducer = call.op?.reducer(input.datatype()).ok()?;
            let Some(kernel) = reducer.kernel() else {
                return run_own_operation(
                    team,
                    reducer,
                    input,
                    receive.filter(|_| collective == Collective::Allreduce)?,
                );
            };
            let board = board(team, collective, purpose)?;
            let cells = match cells(team, board, collective, input.bytes(), input.bytes()) {
                Ok(cells) => cells?,
                Err(error) => return Some(Err(error)),
            };
            let reduction = Reduction { board, cells, kernel, input };
            Some(match (collective, receive) {
                (Collective::Scan, _) => reduction.scan(receive, board.rank + 1),
                (Collective::Exscan, _) => reduction.scan(receive, board.rank),
                (Collective::ReduceScatter, Some(output)) => reduction.scatter(output, call.share(board.rank)),
                (Collective::Allreduce, Some(output)) => reduction.allreduce(output),
                (_, Some(output)) => reduction.collect(output),
                (_, None) => reduction.contribute(),
            })
        }
        _ => None,
    }
}

/// Like [`run`], for the collectives of [`blocks`]. Ranks cannot go by size here, since each knows only some of them.
pub fn run_blocks(team: &Arc<Team>, call: &Call) -> Option<Result> {
    let Root::Rank(root) = call.root else { return None };
    let board = board(team, call.collective, call.purpose)?;
    select::current().best(call.collective, board.size(), 0).is_shared().then_some(())?;
    let outcome = match call.collective {
        Collective::Allgatherv => blocks::allgather(team, board, call),
        Collective::Alltoallv => blocks::alltoall(team, board, call),
        _ => blocks::scatter(team, board, call, root),
    };
    (!matches!(outcome, Ok(false))).then(|| {
        select::count_use(call.collective, Algorithm::Shared);
        outcome.map(drop)
    })
}

/// An allreduce with the program's own function.
#[inline(never)]
fn run_own_operation(team: &Arc<Team>, reducer: Reducer, input: Buffer, output: Buffer) -> Option<Result> {
    own_operation::suits(team.size(), input).then_some(())?;
    let board = board(team, Collective::Allreduce, None)?;
    let cells = cells(team, board, Collective::Allreduce, input.bytes(), input.bytes()).transpose()?;
    Some(cells.and_then(|cells| own_operation::allreduce(board, cells, &reducer, input, output)))
}

/// Only the root has `receive`, and only it may lack `send`.
#[inline]
fn run_gather(
    team: &Arc<Team>,
    board: &Board,
    send: Option<Buffer>,
    receive: Option<Buffer>,
    root: usize,
) -> Result<Option<()>> {
    let own = receive.or(send).expect("a rank has a buffer");
    let Some(cells) = cells(team, board, Collective::Gather, own.bytes(), own.bytes())? else { return Ok(None) };
    let Some(receive) = receive else { return movement::contribute(board, cells, own, cells.capacity).map(Some) };
    // SAFETY: the block is in the receive buffer.
    send.inspect(|&send| unsafe { movement::block(receive, root).copy_from(send) });
    movement::gather(board, cells, receive)?;
    match send.filter(|send| send.bytes() != own.bytes()) {
        Some(send) => Err(size_mismatch(format_args!("a block of the send buffer"), send.bytes(), own.bytes())),
        None => Ok(Some(())),
    }
}

/// The team's board, if the collective uses it at any size. Calls that find none count towards claiming it.
#[inline(always)]
fn board(team: &Arc<Team>, collective: Collective, purpose: Option<Purpose>) -> Option<&Board> {
    let state = State::of(team);
    if !state.shares[collective as usize] {
        return None;
    }
    let board = state.board.get().or_else(|| want_board(team, state))?;
    board.enter(collective, purpose);
    Some(board)
}

#[cold]
fn want_board<'a>(team: &Arc<Team>, state: &'a State) -> Option<&'a Board> {
    state.board.want(team, Board::bytes(team), |pages| {
        state.ibarriers.move_to_board(team);
        Board::new(team, pages)
    })
}

#[inline(always)]
fn run_barrier(board: &Board, purpose: Option<Purpose>) -> Option<Result> {
    if purpose.is_some() {
        // It is the algorithm in which members see what the others have called.
        return Some(barrier::flags(board));
    }
    let algorithm = select::current().best(Collective::Barrier, board.size(), 0);
    let outcome = match algorithm {
        Algorithm::Shared => barrier::flags(board),
        Algorithm::Sense => barrier::sense_reversing(board),
        _ => return None,
    };
    select::count_use(Collective::Barrier, algorithm);
    Some(outcome)
}

/// The barrier of a team that runs its other collectives on a wide board.
fn run_sense_barrier(team: &Arc<Team>) -> Option<Result> {
    let state = State::of(team);
    let board = state.board.get().or_else(|| want_board(team, state))?;
    select::count_use(Collective::Barrier, Algorithm::Sense);
    Some(barrier::sense_reversing(board))
}

/// Enters a nonblocking barrier on the team's board, and gives its number there.
#[inline]
pub fn enter_barrier(team: &Team) -> u64 {
    barrier::enter(State::of(team).board.get().expect("the members have agreed to use it"))
}

#[inline]
pub fn has_barrier_ended(team: &Team, number: u64) -> bool {
    barrier::all_entered(State::of(team).board.get().expect("the barrier was entered on it"), number)
}

/// The cells for a call with data of `length` bytes that posts `bytes` in all, or `None` if it goes by messages.
#[inline(always)]
fn cells<'a>(
    team: &Arc<Team>,
    board: &'a Board,
    collective: Collective,
    length: usize,
    bytes: usize,
) -> Result<Option<Cells<'a>>> {
    let wanted = select::current().best(collective, board.size(), length).is_shared();
    if let Some(cells) = board.cells(bytes).filter(|_| wanted) {
        select::count_use(collective, Algorithm::Shared);
        return Ok(Some(cells));
    }
    compare_lengths(board, length)?;
    if wanted {
        board.want_cells(team, bytes);
    }
    Ok(None)
}

#[inline(never)]
fn compare_lengths(board: &Board, length: usize) -> Result {
    board.next_turn()?.meet(length)
}

#[inline(always)]
fn run_exchange(
    team: &Arc<Team>,
    collective: Collective,
    purpose: Option<Purpose>,
    send: Option<Buffer>,
    receive: Buffer,
) -> Option<Result> {
    let (board, length) = (board(team, collective, purpose)?, receive.bytes());
    if let Some(send) = send.filter(|send| send.bytes() != length) {
        // The others are told, and this rank has a better message than the one that it would get back.
        _ = compare_lengths(board, INCONSISTENT);
        return Some(Err(size_mismatch(format_args!("a block of the send buffer"), send.bytes(), length)));
    }
    let blocks = if collective == Collective::Alltoall { board.size() - 1 } else { 1 };
    let cells = cells(team, board, collective, length, length * blocks).transpose()?;
    let outcome = cells.and_then(|cells| {
        let wanted = if collective == Collective::Alltoall { board.rank } else { 0 };
        let through_cells = || match collective {
            Collective::Alltoall => movement::alltoall(board, cells, send, receive),
            _ => movement::allgather(board, cells, send, receive),
        };
        if length < direct::LEAST_BYTES {
            through_cells().map(Some)
        } else {
            direct::exchange(board, (send, receive), wanted, through_cells)
        }
    });
    outcome.transpose()
}

/// Whether [`run`] may be given a call on a GPU as it is. It then has all members use messages, which can go from GPU to
/// GPU. Only a broadcast's root can decide that.
pub fn takes_gpu_buffers(call: &Call, rank: usize) -> bool {
    let Some(block) = call.send.first().or(call.receive.first()) else { return false };
    match call.collective {
        Collective::Bcast => call.root != Root::Rank(rank) || block.suits_ipc(),
        Collective::Allgather | Collective::Alltoall => block.suits_ipc() && block.bytes() >= direct::LEAST_BYTES,
        _ => false,
    }
}

/// Everything follows the length that the root posts, whatever the other ranks expect.
#[inline]
fn run_bcast(team: &Arc<Team>, board: &Board, buffer: Buffer, root: usize, purpose: Option<Purpose>) -> Result {
    let first = (board.rank != root).then(|| movement::follow(board, root)).transpose()?;
    if buffer.is_on_device() || first.is_some_and(|(_, length)| length == BY_MESSAGES) {
        return run_gpu_bcast(team, board, first, buffer, root);
    }
    finish_bcast(team, board, first, buffer, root, purpose)
}

#[cold]
#[inline(never)]
fn run_gpu_bcast(team: &Arc<Team>, board: &Board, first: Option<(Turn, usize)>, buffer: Buffer, root: usize) -> Result {
    let length = match first {
        None => {
            let turn = board.next_turn()?;
            turn.write_words([buffer.bytes(), 0]);
            turn.post(BY_MESSAGES);
            buffer.bytes()
        }
        Some((turn, BY_MESSAGES)) => turn.words(root)[0],
        // SAFETY: the call blocks, and a broadcast that succeeds has filled the buffer.
        Some(_) => return unsafe { buffer.filled_on_host(|copy| finish_bcast(team, board, first, copy, root, None)) },
    };
    broadcast::run_body(team, buffer, root, length, None)
}

/// `first` is the first turn of a member that follows, with the root's length.
#[inline]
fn finish_bcast(
    team: &Arc<Team>,
    board: &Board,
    first: Option<(Turn, usize)>,
    buffer: Buffer,
    root: usize,
    purpose: Option<Purpose>,
) -> Result {
    let length = first.map_or(buffer.bytes(), |(_, length)| length);
    let wanted = select::current().best(Collective::Bcast, board.size(), length).is_shared();
    let Some(cells) = board.cells(length).filter(|_| wanted) else {
        if first.is_none() {
            board.next_turn()?.post(length);
        }
        if wanted {
            board.want_cells(team, length);
        }
        return broadcast::run_body(team, buffer, root, length, purpose);
    };
    select::count_use(Collective::Bcast, Algorithm::Shared);
    match first {
        None => movement::bcast_send(board, cells, buffer)?,
        Some((turn, _)) => movement::bcast_receive(board, cells, turn, buffer, root, length)?,
    }
    broadcast::check_length(length, buffer)
}
