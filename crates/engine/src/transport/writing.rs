//! How to write data that another core will read. Processors want different things.
//!
//! - AMD's Zen 3: walking through more memory than the L2 cache holds is three times as fast as reusing lines that the
//!   reader still has, and a reader on another chiplet is best served from memory.
//! - AMD's Zen 5: `memcpy` is as fast into any lines and for any reader, and gains a fifth from longer pieces.
//! - Intel's Ice Lake: a few buffers that stay in the L2 caches are half as fast again as either way for Zen 3.

use std::mem::MaybeUninit;
use std::sync::LazyLock;

use skein_settings::CacheBypass;

use crate::datatype::Buffer;
use crate::sys::copy::{self, LINE};
use crate::sys::cpu;

/// The way to write one piece of data.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writing {
    Plain,
    /// With [`copy::claiming_ahead`].
    ClaimingAhead,
    /// With [`copy::around_cache`].
    AroundCache,
}

/// Whether to work within the L2 caches, by claiming lines ahead and by reading with CMA.
pub fn keeps_buffers_warm() -> bool {
    static WARM: LazyLock<bool> =
        LazyLock::new(|| skein_settings::get().transport.warm_buffers.unwrap_or_else(cpu::is_intel));
    *WARM
}

fn makes_long_chunks() -> bool {
    static LONG: LazyLock<bool> =
        LazyLock::new(|| skein_settings::get().transport.long_chunks.unwrap_or_else(cpu::is_zen5_or_later));
    *LONG
}

/// Whether the pool's pages are reused as soon as they are free, which also saves the faults of touching the others.
pub fn reuses_latest_pages() -> bool {
    keeps_buffers_warm() || makes_long_chunks()
}

/// Cuts messages into chunks. Short ones start the receiver early, and long ones cost less in all.
#[derive(Clone, Copy)]
pub struct Chunking {
    shortest: usize,
    pub longest: usize,
}

impl Chunking {
    pub fn chosen() -> Self {
        let (shortest, longest) = if makes_long_chunks() { (8 << 10, 64 << 10) } else { (4 << 10, 16 << 10) };
        Self { shortest, longest }
    }

    /// The length of the chunks of a message of `whole` bytes.
    #[inline]
    pub fn chunk(self, whole: usize) -> usize {
        (whole / 8).next_multiple_of(4 << 10).max(self.shortest).min(self.longest)
    }
}

impl Writing {
    /// The way for every reader, or `None` if it goes [`Writing::by_distance`].
    pub fn fixed() -> Option<Self> {
        match skein_settings::get().transport.cache_bypass {
            CacheBypass::On => Some(Self::AroundCache),
            _ if keeps_buffers_warm() => Some(Self::ClaimingAhead),
            CacheBypass::Auto if !makes_long_chunks() => None,
            CacheBypass::Auto | CacheBypass::Off => Some(Self::Plain),
        }
    }

    #[inline]
    pub fn by_distance(is_far: bool) -> Self {
        if is_far { Self::AroundCache } else { Self::Plain }
    }

    /// Writes `len` of `buffer`'s packed bytes, from `offset` on.
    ///
    /// # Safety
    /// As for [`Buffer::pack`], and nobody may touch `into` before [`Writing::finish`].
    #[inline(always)]
    pub unsafe fn pack(self, buffer: Buffer, offset: usize, into: *mut u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match (self, buffer.contiguous()) {
                (Self::ClaimingAhead, Some(start)) => copy::claiming_ahead(start.wrapping_add(offset), into, len),
                (Self::AroundCache, _) if into.addr().is_multiple_of(LINE) => {
                    pack_around_cache(buffer, offset, into, len)
                }
                _ => buffer.pack(offset, into, len),
            }
        }
    }

    /// Orders later stores after those of [`Writing::pack`].
    #[inline]
    pub fn finish(self) {
        if self == Self::AroundCache {
            copy::order_bypassing_stores();
        }
    }
}

#[inline(never)]
unsafe fn pack_around_cache(buffer: Buffer, offset: usize, into: *mut u8, len: usize) {
    /// Scattered data is packed this much at a time, within the first-level cache.
    const STAGE: usize = 16 << 10;
    // SAFETY: the promise made to `Writing::pack`; `into` is aligned, and so is every stage's part of it.
    unsafe {
        if let Some(start) = buffer.contiguous() {
            return copy::around_cache(start.add(offset), into, len);
        }
        let mut stage = MaybeUninit::<[u8; STAGE]>::uninit();
        for done in (0..len).step_by(STAGE) {
            buffer.pack(offset + done, stage.as_mut_ptr().cast(), STAGE.min(len - done));
            copy::around_cache(stage.as_ptr().cast(), into.add(done), STAGE.min(len - done));
        }
    }
}
