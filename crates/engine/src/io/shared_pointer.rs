//! The shared file pointer (MPI 4.1 §14.4.4): a position in the view, kept in rank 0's shared memory.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::exchange::{Exchange, now};
use crate::base::error::Result;
use crate::object::Team;
use crate::transport::shm::arena::{self, Block};

pub(super) struct SharedPointer {
    counter: &'static AtomicUsize,
    _memory: Option<Block>,
}

impl SharedPointer {
    /// Collective. Rank 0's `position` counts.
    pub fn new(team: &Arc<Team>, position: usize) -> Result<Self> {
        let exchange = Exchange { team, blocking: true };
        let memory = now(exchange.agree((team.rank() == 0).then(|| arena::allocate(size_of::<usize>())).transpose()))?;
        let offset = now(exchange.broadcast(memory.as_ref().map_or(0, Block::offset), 0))?;
        let address = match &memory {
            Some(block) => Ok(block.as_ptr()),
            None => team.group().peer(0).neighbor().and_then(|neighbor| neighbor.address(offset)),
        };
        // SAFETY: the block is aligned, and lives until all ranks have closed the file.
        let counter = address.map(|address| unsafe { AtomicUsize::from_ptr(address.cast()) });
        if let (Some(_), Ok(counter)) = (&memory, &counter) {
            counter.store(position, SeqCst);
        }
        Ok(Self { counter: now(exchange.agree(counter))?, _memory: memory })
    }

    /// Moves it on by `len`, and tells where it was.
    pub fn advance(&self, len: usize) -> Result<usize> {
        Ok(self.counter.fetch_add(len, SeqCst))
    }

    /// Sets it, and tells where it was.
    pub fn replace(&self, position: usize) -> Result<usize> {
        Ok(self.counter.swap(position, SeqCst))
    }

    /// Collective, after all ranks have stopped using it.
    pub fn free(&self) -> Result {
        Ok(())
    }
}
