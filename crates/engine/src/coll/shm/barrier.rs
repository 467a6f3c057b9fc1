//! Barriers in shared memory (MPI 4.1 §6.3).

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::board::Board;
use crate::base::error::Result;

/// Each member writes one line and reads everybody else's, so the last to arrive is seen after one hand-over.
#[inline]
pub fn flags(board: &Board) -> Result {
    board.next_turn()?.meet(0)
}

/// Members count their arrivals in one word, and the last reverses the sense, which releases the others. That takes
/// two hand-overs, but each member touches two lines however many there are.
pub fn sense_reversing(board: &Board) -> Result {
    let page = board.page(0);
    // The sense cannot change before this member has arrived.
    let sense = page.sense.load(Relaxed);
    // AcqRel: the last member acquires what all wrote before they arrived, and releases it with the sense.
    if page.arrivals.fetch_add(1, AcqRel) + 1 == board.size() {
        page.arrivals.store(0, Relaxed);
        page.sense.store(sense ^ 1, Release);
        board.ring();
    } else {
        board.wait(None, || page.sense.load(Acquire) != sense)?;
    }
    Ok(())
}

/// Enters a nonblocking barrier and gives its number. Any number of them may be under way.
pub fn enter(board: &Board) -> u64 {
    let entered = &board.page(board.rank).barriers_entered;
    let number = entered.load(Relaxed) + 1;
    // Release: pairs with the Acquire in `all_entered`.
    entered.store(number, Release);
    board.ring();
    number
}

/// Whether the nonblocking barrier with this number is complete.
pub fn all_entered(board: &Board, number: u64) -> bool {
    board.others().all(|rank| board.page(rank).barriers_entered.load(Acquire) >= number)
}
