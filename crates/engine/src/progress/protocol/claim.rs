//! The words in the sender's arena over which sender and receiver settle a rendezvous without each other's help.
//!
//! Match and cancel race for the *ticket*, so cancelling a send does not need the receiver. Both sides take the
//! message's bytes from the *cursor*, so the receiver can finish alone while the sender computes.

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use crate::base::error::Class;
use crate::runtime;
use crate::transport::{Peer, arena};

/// The low bits of the cursor are an offset. The rest repeat the serial number, as the words are soon reused.
const OFFSET_BITS: u32 = 44;

/// Longer messages go without a claim.
const LONGEST: usize = (1 << OFFSET_BITS) - 1;

const BLOCK_BYTES: usize = 16 << 10;

#[repr(C)]
struct Words {
    /// The serial number while the offer is open, then zero.
    ticket: AtomicU64,
    cursor: AtomicU64,
}

/// How an offer names its claim. Zeros mean that it cannot be cancelled. One to another node has only a serial number.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct ClaimName {
    pub serial: u64,
    offset: u64,
}

/// Either side's view of a claim.
#[derive(Clone, Copy)]
pub struct Claim {
    words: &'static Words,
    pub name: ClaimName,
}

/// The sender's stock of claims. It never shrinks.
#[derive(Default)]
pub struct Claims {
    free: Vec<Claim>,
    serial: u64,
    /// The length of all messages that have a claim.
    pub bytes: usize,
}

impl Claims {
    /// A claim for a message of `len` bytes. Without one the message still arrives, but cannot be cancelled.
    pub fn take(&mut self, len: usize) -> Option<Claim> {
        if len > LONGEST {
            return None;
        }
        if self.free.is_empty() {
            let block = ManuallyDrop::new(arena::allocate(BLOCK_BYTES).ok()?);
            self.free.extend((0..BLOCK_BYTES).step_by(size_of::<Words>()).map(|at| Claim {
                // SAFETY: the block is aligned, zeroed and never freed.
                words: unsafe { &*block.as_ptr().add(at).cast() },
                name: ClaimName { offset: block.offset() + at as u64, serial: 0 },
            }));
        }
        let mut claim = self.free.pop()?;
        self.serial += 1;
        self.bytes += len;
        claim.name.serial = self.serial;
        // The packet that carries the offer publishes both.
        claim.words.ticket.store(self.serial, Relaxed);
        claim.words.cursor.store(self.serial << OFFSET_BITS, Relaxed);
        Some(claim)
    }

    /// Tells apart the offers to other nodes that are made under one request's index.
    pub fn next_generation(&mut self) -> u32 {
        self.serial += 1;
        self.serial as u32
    }

    /// `len` is the one that it was taken for.
    pub fn give_back(&mut self, claim: Claim, len: usize) {
        self.bytes -= len;
        self.free.push(claim);
    }
}

impl ClaimName {
    /// The name of an offer to another node, made by the request with this index, which is never zero.
    pub fn off_node(index: u32, generation: u32) -> Self {
        Self { offset: 0, serial: u64::from(generation) << u32::BITS | u64::from(index) }
    }

    pub fn has_words(self) -> bool {
        self.offset != 0
    }

    pub fn is_some(self) -> bool {
        self.serial != 0
    }

    /// The receiver's view. There is none if the sender has left, which it may have after cancelling.
    pub fn open(self, sender: Peer) -> Option<Claim> {
        let address = match sender.neighbor().and_then(|sender| sender.address(self.offset)) {
            Err(error) if error.class() == Class::NoMem => runtime::fatal(&error),
            address => address.ok()?,
        };
        // SAFETY: the sender keeps claims at that offset for good.
        Some(Claim { words: unsafe { &*address.cast() }, name: self })
    }
}

impl Claim {
    /// Whether the offer has been neither matched nor cancelled.
    pub fn is_open(&self) -> bool {
        self.words.ticket.load(Acquire) == self.name.serial
    }

    /// Closes the offer, unless the other side was first.
    pub fn close(&self) -> bool {
        self.words.ticket.compare_exchange(self.name.serial, 0, AcqRel, Acquire).is_ok()
    }

    /// Takes the next `most` bytes of the `len` that are wanted, or what is left, for this side to move.
    pub fn take(&self, most: usize, len: usize) -> Option<Range<usize>> {
        let stamp = self.name.serial << OFFSET_BITS;
        // Under another stamp the offset comes out above any length.
        let range = |cursor: u64| (cursor ^ stamp) as usize..((cursor ^ stamp) as usize).saturating_add(most).min(len);
        let advance = |cursor| (!range(cursor).is_empty()).then(|| stamp | range(cursor).end as u64);
        self.words.cursor.fetch_update(AcqRel, Acquire, advance).ok().map(range)
    }
}
