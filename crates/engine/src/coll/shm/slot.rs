//! The cache line in which a member announces its call, on either kind of board.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicU64;

use crate::base::error::Error;
use crate::coll::Purpose;
use crate::coll::call::size_mismatch;
use crate::coll::select::Collective;
use crate::error;
use crate::sys::copy::LINE;

/// The data that shares a line with the stamp.
pub const INLINE: usize = LINE - size_of::<AtomicU64>();

/// A slot's last word has the length, above that the collective or its purpose, and above both the stamp, which is the low bits of the
/// turn. Every slot is written in every lap, so a few bits tell the laps apart.
const LENGTH_BITS: u32 = 48;
pub const STAMP_SHIFT: u32 = LENGTH_BITS + usize::BITS - (Collective::COUNT + Purpose::ALL.len()).leading_zeros();

/// The length that a member posts when its own arguments disagree.
pub const INCONSISTENT: usize = (1 << LENGTH_BITS) - 1;

/// The length that a root posts to have a broadcast go by messages. The real one is then its first word.
pub const BY_MESSAGES: usize = INCONSISTENT - 1;

/// What a member says of its call.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Notice(pub u64);

impl Notice {
    #[inline]
    pub fn new(collective: usize, length: usize) -> Self {
        Self((collective << LENGTH_BITS | length.min(INCONSISTENT)) as u64)
    }

    #[inline]
    pub fn collective(self) -> usize {
        self.0 as usize >> LENGTH_BITS
    }

    #[inline]
    pub fn length(self) -> usize {
        self.0 as usize & INCONSISTENT
    }

    /// The error of a member whose own notice is `mine`, when `rank` has posted this different one.
    #[cold]
    pub fn mismatch(self, rank: usize, mine: Notice) -> Error {
        if self.collective() != mine.collective() {
            let name = match self.collective().checked_sub(Collective::COUNT) {
                None => Collective::ALL[self.collective()].name(),
                Some(purpose) => Purpose::ALL[purpose].name(),
            };
            error!(NotSame, "rank {rank} has called another collective, {name}")
        } else if self.length() == INCONSISTENT {
            error!(NotSame, "rank {rank} sends and receives blocks of different sizes")
        } else {
            size_mismatch(format_args!("rank {rank}"), self.length(), mine.length())
        }
    }
}

#[repr(C, align(64))]
pub struct Slot {
    pub data: UnsafeCell<[u8; INLINE]>,
    pub stamp_and_notice: AtomicU64,
}

const _: () = assert!(size_of::<Slot>() == LINE);

/// What stands for a call's collective in a [`Notice`].
#[inline]
pub fn code(collective: Collective, purpose: Option<Purpose>) -> usize {
    purpose.map_or(collective as usize, |it| Collective::COUNT + it as usize)
}

/// Which of `mask + 1` slots has the post with this number.
///
/// It is a permutation of each lap with no constant stride, or a reader's processor would fetch slots before they are
/// written, and the writer would have to take them back.
#[inline]
pub fn index(number: u64, mask: u64) -> usize {
    (number.wrapping_mul(2 * number + 13) & mask) as usize
}
