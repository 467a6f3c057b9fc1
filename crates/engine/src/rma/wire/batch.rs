//! A message of the message path: commands that one origin asks one target to take, in order.
//!
//! It begins with the number of fences that its origin has entered. Each command is a word with its kind and length,
//! and then that many bytes.

use bytemuck::{Contiguous, pod_read_unaligned};

use crate::rma::operation::Scratch;

const WORD: usize = size_of::<u64>();

/// Where the first command is.
pub const FIRST_STEP: usize = WORD;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Contiguous)]
#[repr(u8)]
pub enum Command {
    /// Has an [`Order`](super::order::Order). If it fetches, the answer gets a [`Verdict`], and then any data.
    Order,
    /// Has an [area](super::order::write_area), whose new data follows as an ordinary message.
    Receive,
    /// Has an area, whose data is wanted as an ordinary message.
    Send,
    /// Asks for the key with which the NIC reaches the window.
    Expose,
    LockShared,
    LockExclusive,
    /// The shared lock of an `MPI_Win_lock_all` that returned without it.
    LockLate,
    UnlockShared,
    UnlockExclusive,
    /// `MPI_Win_complete`
    Complete,
}

/// What became of an order that fetches.
#[repr(u8)]
pub enum Verdict {
    Refused,
    Done,
}

/// Begins an empty batch.
pub fn begin(batch: &mut Scratch, fences: u64) {
    batch.extend_from_slice(&fences.to_ne_bytes());
}

/// Adds a command, whose bytes `write` appends.
pub fn push(batch: &mut Scratch, command: Command, write: impl FnOnce(&mut Scratch)) {
    let start = batch.len();
    batch.extend_from_slice(&[0; WORD]);
    write(batch);
    let word = ((batch.len() - start - WORD) as u64) << u8::BITS | command as u64;
    batch[start..start + WORD].copy_from_slice(&word.to_ne_bytes());
}

pub fn fences(batch: &[u8]) -> u64 {
    pod_read_unaligned(&batch[..WORD])
}

/// The command at `position`, its bytes, and the position of the next.
pub fn command_at(batch: &[u8], position: usize) -> Option<(Command, &[u8], usize)> {
    let word: u64 = pod_read_unaligned(batch.get(position..position + WORD)?);
    let end = position + WORD + (word >> u8::BITS) as usize;
    Some((Command::from_integer(word as u8).expect("only commands are sent"), &batch[position + WORD..end], end))
}
