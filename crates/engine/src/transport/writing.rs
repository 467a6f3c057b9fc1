//! How to write data that another core will read. The ways differ up to fourfold, and each is the best somewhere.

use std::mem::MaybeUninit;
use std::sync::atomic::{Ordering, fence};
use std::time::Instant;

use skein_settings::Copying;

use super::gauge::Gauge;
use crate::datatype::Buffer;
use crate::runtime;
use crate::sys::copy;

/// Below this, data is written through the cache, and not timed.
pub const LEAST_GAUGED: usize = 2 << 10;

/// Scattered data is packed this much at a time, within the first-level cache.
const STAGE: usize = 16 << 10;

const WAYS: [Copying; 3] = [Copying::Vector, Copying::String, Copying::Streaming];

/// The longest chunk.
pub const LONGEST_CHUNK: usize = 32 << 10;

/// The length of the chunks of a message of `whole` bytes. Short ones start the receiver early, but each that goes around
/// the cache ends with a wait of about 0.3 µs (AMD EPYC, Zen 3).
#[inline]
pub fn chunk(whole: usize) -> usize {
    (whole / 2).next_multiple_of(4 << 10).clamp(8 << 10, LONGEST_CHUNK)
}

/// Writes for one reader, or for a team's, in the way that has lately been quickest.
#[derive(Default)]
pub struct Policy(Gauge<{ WAYS.len() }>);

impl Policy {
    /// Whether the lines that are written stay in this core's cache.
    pub fn writes_through_cache(&self) -> bool {
        forced().unwrap_or(WAYS[self.0.best()]) != Copying::Streaming
    }

    /// Writes `len` of `buffer`'s packed bytes, from `offset` on. Later stores come after these.
    ///
    /// # Safety
    /// As for [`Buffer::pack`], and `into` is no part of the buffer.
    #[inline(always)]
    pub unsafe fn pack(&mut self, buffer: Buffer, offset: usize, into: *mut u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            if len < LEAST_GAUGED { buffer.pack(offset, into, len) } else { self.pack_long(buffer, offset, into, len) }
        }
    }

    #[inline(never)]
    unsafe fn pack_long(&mut self, buffer: Buffer, offset: usize, into: *mut u8, len: usize) {
        let (way, timed) = forced().map(|way| (way, None)).unwrap_or_else(|| {
            let (index, is_timed) = self.0.choose();
            (WAYS[index], is_timed.then_some(index))
        });
        // SAFETY: the promise made to `pack`, and a piece fits the stage.
        unsafe {
            if let Some(start) = buffer.host_bytes() {
                return self.write(way, timed, start.wrapping_add(offset), into, len);
            }
            if way != Copying::Streaming && timed.is_none() {
                return buffer.pack(offset, into, len);
            }
            let mut stage = MaybeUninit::<[u8; STAGE]>::uninit();
            for done in (0..len).step_by(STAGE) {
                let piece = STAGE.min(len - done);
                buffer.pack(offset + done, stage.as_mut_ptr().cast(), piece);
                self.write(way, timed.filter(|_| done == 0), stage.as_ptr().cast(), into.add(done), piece);
            }
        }
    }

    /// `timed` is the way's place in [`WAYS`], if the gauge wants to know.
    #[inline(always)]
    unsafe fn write(&mut self, way: Copying, timed: Option<usize>, from: *const u8, into: *mut u8, len: usize) {
        let started = timed.map(|index| (index, Instant::now()));
        // SAFETY: the promise made to `pack`.
        unsafe {
            match way {
                Copying::String => copy::by_string(from, into, len),
                Copying::Streaming => copy::around_cache(from, into, len),
                Copying::Vector | Copying::Auto => copy::claiming_ahead(from, into, len),
            }
        }
        if let Some((index, started)) = started {
            // The stores that are still in the core's buffer count too.
            fence(Ordering::SeqCst);
            // What goes around the cache costs its reader more as well, and far more if they share a core.
            let quarters = match way {
                Copying::Streaming if runtime::is_crowded() => 10,
                Copying::Streaming => 5,
                _ => 4,
            };
            self.0.record(index, started.elapsed() * quarters / 4, len);
        }
    }
}

fn forced() -> Option<Copying> {
    Some(skein_settings::get().transport.copying).filter(|&way| way != Copying::Auto)
}
