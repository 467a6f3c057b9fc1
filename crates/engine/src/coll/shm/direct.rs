//! Allgather and all-to-all of long blocks with one copy: each member reads the others' buffers by CMA.
//!
//! A message is quicker in two copies, because two cores share them. Here every core is busy anyway. But on some
//! processors CMA is several times slower for data that has just been written, so rank 0 times both ways.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::time::Instant;

use super::board::Board;
use super::movement::block;
use crate::base::error::Result;
use crate::datatype::Buffer;
use crate::sys::cma;
use crate::transport::copies::{self, Copies};

pub const LEAST_BYTES: usize = copies::LEAST_BLOCK;

/// What a member posts in place of its first block's address and their distance.
const ON_DEVICE: [usize; 2] = [0, usize::MAX];

/// Does the whole call, by CMA or else `through_cells`. `wanted` is which block of each `send` buffer is for the caller.
/// If any member has a buffer on a GPU, it gives `None` on all, and the call has to go by messages.
#[inline(never)]
pub fn exchange(
    board: &Board,
    (send, receive): (Option<Buffer>, Buffer),
    wanted: usize,
    through_cells: impl FnOnce() -> Result,
) -> Result<Option<()>> {
    let gauge = || board.reading.lock();
    let (way, is_timed) = match Copies::forced() {
        None if board.rank == 0 => Copies::choose(&mut gauge()),
        forced => (forced.unwrap_or(Copies::One), false),
    };
    let mut started = Instant::now();
    let is_on_device = receive.is_on_device() || send.is_some_and(Buffer::is_on_device);
    match read_all(board, send.filter(|_| way == Copies::One), receive, is_on_device, wanted, &mut started)? {
        None => return Ok(None),
        Some(false) => through_cells()?,
        Some(true) => {}
    }
    if is_timed {
        way.record(&mut gauge(), started.elapsed(), receive.bytes());
    }
    Ok(Some(()))
}

/// Gives `false` on all members unless all have a `send` buffer and can read the others', and `None` if any is on a GPU. It sets `met` to when all
/// had arrived.
fn read_all(
    board: &Board,
    send: Option<Buffer>,
    receive: Buffer,
    is_on_device: bool,
    wanted: usize,
    met: &mut Instant,
) -> Result<Option<bool>> {
    let length = receive.bytes();
    let pid = |rank: usize| board.members[rank].cma();
    let is_able = receive.host_bytes().is_some() && board.others().all(|rank| pid(rank).is_some());
    // The blocks need not be adjacent, so a member posts where its first is and how far apart they are.
    // SAFETY: both buffers have a block for each rank, and only those are read.
    let start = |buffer: Buffer, rank| unsafe { block(buffer, rank) }.host_bytes().map_or(0, |start| start as usize);
    let mine =
        send.filter(|_| is_able).map_or([0; 2], |send| [start(send, 0), start(send, 1).wrapping_sub(start(send, 0))]);

    let places = board.next_turn()?;
    places.write_words(if is_on_device { ON_DEVICE } else { mine });
    places.meet(length)?;
    *met = Instant::now();
    let Some(send) = send.filter(|_| (0..board.size()).all(|rank| places.words(rank)[0] != 0)) else {
        return Ok((0..board.size()).all(|rank| places.words(rank) != ON_DEVICE).then_some(false));
    };
    let has_read = board.others().all(|rank| {
        let [first, stride] = places.words(rank);
        let remote = cma::piece(first.wrapping_add(wanted.wrapping_mul(stride)), length);
        // SAFETY: the local piece is a block of the receive buffer.
        pid(rank).is_some_and(|pid| unsafe {
            cma::read(pid, &mut [cma::piece(start(receive, rank), length)], &mut [remote]).is_ok()
        })
    });

    // Nobody may leave while its buffer is being read. The kernel refuses some kinds of memory, so a read can fail.
    // All have just met, so this turn is free without a wait.
    let outcomes = board.next_turn()?;
    outcomes.write_words([has_read.into(), 0]);
    outcomes.post(length);
    // SAFETY: the blocks are equally long, and the receive buffer is writable.
    unsafe { block(receive, board.rank).copy_from(block(send, wanted)) };
    // After a fault one has to all the same. It says so before its program can change the buffer, and the readers look after.
    let waited =
        outcomes.await_all(length).inspect_err(|error| board.page(board.rank).has_left.store(error.is_fault(), SeqCst));
    fence(SeqCst);
    waited?;
    if board.others().any(|rank| board.page(rank).has_left.load(SeqCst)) {
        board.wait(None, || false)?;
    }
    Ok(Some((0..board.size()).all(|rank| outcomes.words(rank)[0] != 0)))
}
