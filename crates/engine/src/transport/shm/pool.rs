//! Where a sender puts the data that does not fit in a slot.
//!
//! The pool is cut into pages. Each is leased to one peer and filled front to back, and it comes back when that peer
//! has consumed the last packet that points into it. The latest page is reused first, which saves the faults and the cache that
//! others would take.
//!
//! A peer that is busy computing keeps its pages for as long as it likes. So the peers that hold any have equal shares of
//! three quarters of the pool, and the last quarter is kept back for the first two pages of those that come later.

use std::collections::VecDeque;

use super::arena::{self, Block};
use crate::sys::copy::LINE;
use crate::sys::cpu;

pub const PAGE: usize = 64 << 10;

/// The most pages that one peer may hold.
const MOST_PAGES: usize = 16;

/// A page with less room than this is left for a fresh one, unless the whole chunk fits.
const LEAST_CHUNK: usize = 1 << 10;

pub struct Pool {
    block: Option<Block>,
    pages: usize,
    /// How many pages are leased, and to how many peers.
    leased: usize,
    holders: usize,
    /// The pages that have been used and given back.
    free: Vec<usize>,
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
        let pages = block.as_ref().map_or(0, Block::bytes) / PAGE;
        Self { block, ..Self::without_memory(pages) }
    }

    fn without_memory(pages: usize) -> Self {
        Self { block: None, pages, leased: 0, holders: 0, free: Vec::new() }
    }

    /// Gives the memory back until it is next used. No page may be leased.
    pub fn discard(&self) {
        self.block.iter().for_each(Block::discard);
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

    /// Adds a page to the lease if the peer may have one, and says whether it did.
    pub fn extend(&mut self, lease: &mut Lease) -> bool {
        let (held, left, kept) = (lease.pages.len(), self.pages - self.leased, self.pages / 4);
        let is_allowed = match held {
            0 => left > 0,
            // With two pages, one is filled while the other is emptied.
            1 => left > kept / 2,
            _ => held < MOST_PAGES && left > kept && held * self.holders < self.pages - kept,
        };
        if is_allowed {
            // With none given back, the leased pages are the lowest.
            let start = self.free.pop().unwrap_or(self.leased * PAGE);
            lease.pages.push_back(Leased { start, until: 0 });
            lease.room = PAGE;
            self.leased += 1;
            self.holders += usize::from(held == 0);
        }
        is_allowed
    }

    /// Takes back the pages that the peer is done with, having consumed up to `consumed`.
    pub fn reclaim(&mut self, lease: &mut Lease, consumed: u64) {
        while let Some(page) = lease.pages.pop_front_if(|page| page.until <= consumed) {
            self.free.push(page.start);
            self.leased -= 1;
            self.holders -= usize::from(lease.is_empty());
        }
    }
}

impl Lease {
    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    /// Whether it could not grow even if no other peer held anything.
    pub fn is_full(&self) -> bool {
        self.pages.len() == MOST_PAGES
    }

    /// Marks the last [`Pool::span`] as in use until the peer has consumed up to `until`.
    #[inline]
    pub fn occupy(&mut self, len: usize, until: u64) {
        self.room -= len.next_multiple_of(LINE);
        self.pages.back_mut().expect("a span lies in a page").until = until;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    /// A peer as its sender sees it, and as a list of the pages that it has yet to consume.
    #[derive(Default)]
    struct Receiver {
        lease: Lease,
        written: u64,
        unread: VecDeque<usize>,
    }

    impl Receiver {
        /// Fills one more page, if it gets one.
        fn send(&mut self, pool: &mut Pool) -> bool {
            let has_page = pool.extend(&mut self.lease);
            if has_page {
                self.written += 1;
                self.lease.occupy(PAGE, self.written);
                self.unread.push_back(self.lease.pages.back().unwrap().start / PAGE);
            }
            has_page
        }

        fn consume(&mut self, pool: &mut Pool, pages: usize) {
            self.unread.drain(..pages.min(self.unread.len()));
            pool.reclaim(&mut self.lease, self.written - self.unread.len() as u64);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn no_page_is_leased_twice_and_slow_peers_leave_some(
            pages in prop_oneof![Just(64), 0..64usize],
            peers in 1..24usize,
            steps in prop::collection::vec((0..24usize, 0..4, 1..20usize), 0..200),
        ) {
            let mut pool = Pool::without_memory(pages);
            let mut all = Vec::from_iter((0..peers).map(|_| Receiver::default()));
            for (peer, action, count) in steps {
                let peer = peer % peers;
                for _ in 0..if action == 0 { 0 } else { count } {
                    let holders = all.iter().filter(|other| !other.unread.is_empty()).count();
                    let (held, has_page) = (all[peer].unread.len(), all[peer].send(&mut pool));
                    let is_due = matches!((held, holders), (0, ..15) | (1, ..8) | (..MOST_PAGES, ..4));
                    prop_assert!(has_page || !is_due || pages < 64, "{held} pages among {holders} holders");
                    prop_assert!(has_page || pages == 0 || holders > 0);
                }
                all[peer].consume(&mut pool, if action == 0 { count } else { 0 });
                let unread = Vec::from_iter(all.iter().flat_map(|receiver| &receiver.unread));
                prop_assert_eq!(BTreeSet::from_iter(&unread).len(), unread.len());
                prop_assert!(unread.iter().all(|&&page| page < pages));
                prop_assert!(all.iter().all(|it| it.lease.pages.len() == it.unread.len() && it.unread.len() <= MOST_PAGES));
            }
        }
    }

    #[test]
    fn peers_that_all_consume_come_to_equal_shares() {
        let (mut pool, mut all) = (Pool::without_memory(64), <[Receiver; 6]>::default());
        for _ in 0..MOST_PAGES {
            for receiver in &mut all {
                receiver.consume(&mut pool, 1);
                while receiver.send(&mut pool) {}
            }
        }
        assert_eq!(all.map(|receiver| receiver.unread.len()), [8; 6]);
    }
}
