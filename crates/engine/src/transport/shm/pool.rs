//! Where a sender puts the data that does not fit in a slot.
//!
//! The pool is cut into pages. Each is leased to one peer and filled front to back, and it comes back when that peer
//! has consumed the last packet that points into it. The latest page is reused first, which saves the faults and the cache that
//! others would take.

use std::collections::VecDeque;
use std::ops::Range;

use super::arena::{self, Block};
use crate::sys::copy::LINE;
use crate::sys::cpu;

pub const PAGE: usize = 64 << 10;

/// The most pages that one peer may hold, so that one that is busy computing does not hold up the others.
const SHARE: usize = 16;

/// A page with less room than this is left for a fresh one, unless the whole chunk fits.
const LEAST_CHUNK: usize = 1 << 10;

pub struct Pool {
    block: Option<Block>,
    /// The pages that have been used and given back.
    free: Vec<usize>,
    /// The offsets that have never been leased.
    untouched: Range<usize>,
}

/// The pages that one peer holds, oldest first.
#[derive(Default)]
pub struct Lease {
    pages: VecDeque<Leased>,
    /// The bytes left in the newest page.
    room: usize,
}

struct Leased {
    /// The page's offset in the pool.
    start: usize,
    /// The page is free once the peer has consumed up to here.
    until: u64,
}

/// Room for one chunk, aligned to a cache line.
#[derive(Clone, Copy)]
pub struct Span {
    pub address: *mut u8,
    /// The offset in the arena.
    pub offset: u64,
    pub len: usize,
}

impl Span {
    /// Takes its lines out of the reader's cache, ready for another message.
    pub fn claim_lines(self) {
        (0..self.len).step_by(LINE).for_each(|offset| cpu::prefetch_for_write(self.address.wrapping_add(offset)));
    }
}

impl Pool {
    /// Takes the largest pool up to `bytes` that the limits allow, which may be none.
    pub fn new(bytes: usize) -> Self {
        let sizes = std::iter::successors(Some(bytes.min(arena::allowance()) / PAGE), |pages| Some(pages / 2))
            .take_while(|&pages| pages > 0);
        let block = sizes.into_iter().find_map(|pages| arena::reserve(pages * PAGE));
        Self { free: Vec::new(), untouched: 0..block.as_ref().map_or(0, Block::bytes), block }
    }

    /// Gives the memory back until it is next used. No page may be leased.
    pub fn discard(&self) {
        self.block.iter().for_each(Block::discard);
    }

    pub fn is_exhausted(&self) -> bool {
        self.free.is_empty() && self.untouched.is_empty()
    }

    /// Room for up to `len` bytes in the lease's newest page.
    #[inline]
    pub fn span(&self, lease: &Lease, len: usize) -> Option<Span> {
        let (block, page) = (self.block.as_ref()?, lease.pages.back()?);
        let start = page.start + PAGE - lease.room;
        (lease.room >= len.min(LEAST_CHUNK)).then(|| Span {
            address: block.as_ptr().wrapping_add(start),
            offset: block.offset() + start as u64,
            len: len.min(lease.room),
        })
    }

    /// Adds a page to the lease, if one is free and the peer has less than its share.
    pub fn extend(&mut self, lease: &mut Lease) {
        if lease.pages.len() < SHARE
            && let Some(start) = self.next_page()
        {
            lease.pages.push_back(Leased { start, until: 0 });
            lease.room = PAGE;
        }
    }

    fn next_page(&mut self) -> Option<usize> {
        if self.untouched.is_empty() || !self.free.is_empty() {
            return self.free.pop();
        }
        self.untouched.start += PAGE;
        Some(self.untouched.start - PAGE)
    }

    /// Takes back the pages that the peer is done with, having consumed up to `consumed`.
    pub fn reclaim(&mut self, lease: &mut Lease, consumed: u64) {
        while let Some(page) = lease.pages.pop_front_if(|page| page.until <= consumed) {
            self.free.push(page.start);
        }
    }
}

impl Lease {
    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    /// Marks the last [`Pool::span`] as in use until the peer has consumed up to `until`.
    #[inline]
    pub fn occupy(&mut self, len: usize, until: u64) {
        self.room -= len.next_multiple_of(LINE);
        self.pages.back_mut().expect("a span lies in a page").until = until;
    }
}
