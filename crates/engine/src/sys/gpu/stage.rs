//! Host memory through which data passes to and from a GPU. Registering it is slow, so it is kept for the next use.

use std::io;

use super::{Context, Queue, Result, Stream, driver};
use crate::sys::mapping::Mapping;
use crate::sys::sync::Mutex;

/// No block is shorter, and so each is whole pages.
const LEAST: usize = 64 << 10;

static POOL: Mutex<Pool> = Mutex::new(Pool { idle: Vec::new(), bytes: 0 });

struct Pool {
    /// The longest unused first.
    idle: Vec<Block>,
    /// Of all pooled blocks, idle or not.
    bytes: usize,
}

struct Block {
    memory: Mapping,
    len: usize,
    is_pooled: bool,
    /// The context in which registering it was tried, and whether that worked.
    registration: Option<(&'static Context, bool)>,
}

/// A block in use. It outlasts the copies that it has [queued](Stage::queue).
pub struct Stage {
    /// Present until it is dropped.
    block: Option<Block>,
    busy: Option<&'static Context>,
    /// A wait has failed, so copies may still be under way, and the memory is neither used again nor unmapped.
    is_spoilt: bool,
}

impl Stage {
    pub fn new(len: usize) -> io::Result<Self> {
        let limit = skein_settings::get().gpu.gpu_staging;
        let rounded = len.max(LEAST).checked_next_power_of_two().unwrap_or(usize::MAX);
        let pool = &mut *POOL.lock();
        if let Some(place) = pool.idle.iter().rposition(|block| block.len == rounded) {
            return Ok(Self { block: Some(pool.idle.remove(place)), busy: None, is_spoilt: false });
        }
        let in_use = pool.bytes - pool.idle.iter().map(|block| block.len).sum::<usize>();
        let is_pooled = rounded <= limit - in_use;
        while is_pooled && rounded > limit - pool.bytes {
            let oldest = pool.idle.remove(0);
            pool.bytes -= oldest.len;
            oldest.release();
        }
        let len = if is_pooled { rounded } else { len.max(1) };
        let block = Block { memory: Mapping::private(len)?, len, is_pooled, registration: None };
        pool.bytes += if is_pooled { len } else { 0 };
        Ok(Self { block: Some(block), busy: None, is_spoilt: false })
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.block.as_ref().expect("present until dropped").memory.as_ptr()
    }

    /// A queue for copies to and from this memory. They work whether or not it could be registered.
    pub fn queue(&mut self, context: &'static Context) -> Result<Queue> {
        if self.busy.is_some_and(|busy| busy != context) {
            self.wait()?;
        }
        let (queue, block) = (context.queue(Stream::Staging)?, self.block.as_mut().expect("present until dropped"));
        if block.is_pooled && block.registration.is_none_or(|(context, _)| context.is_gone()) {
            // SAFETY: it changes no data. After a fork, older kernels could leave the pinned pages to the child.
            unsafe { libc::madvise(block.memory.as_ptr().cast(), block.len, libc::MADV_DONTFORK) };
            // SAFETY: a block is unregistered before it is unmapped.
            block.registration =
                Some((context, unsafe { driver().register(block.memory.as_ptr(), block.len) }.is_ok()));
        }
        self.busy = Some(context);
        Ok(queue)
    }

    /// Waits until its copies have landed.
    pub fn wait(&mut self) -> Result {
        let Some(context) = self.busy.take() else { return Ok(()) };
        context.queue(Stream::Staging).and_then(|queue| queue.wait()).inspect_err(|_| self.is_spoilt = true)
    }

    /// The same through the queue that has those copies.
    pub fn wait_in(&mut self, queue: Queue) -> Result {
        self.busy = None;
        queue.wait().inspect_err(|_| self.is_spoilt = true)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        _ = self.wait();
        match self.block.take() {
            block if self.is_spoilt => std::mem::forget(block),
            Some(block) if block.is_pooled => POOL.lock().idle.push(block),
            _ => {}
        }
    }
}

impl Block {
    fn release(self) {
        let Some((context, true)) = self.registration else { return };
        if context.has_lost(self.memory.as_ptr().addr()) {
            return;
        }
        // SAFETY: an idle block has no copies.
        if context.enter().and_then(|_current| unsafe { driver().unregister(self.memory.as_ptr()) }).is_err() {
            // The driver would take whatever came to these addresses next for the pages that it has pinned.
            std::mem::forget(self);
        }
    }
}
