//! How to write data that another core will read. The ways differ up to fourfold, and each is the best somewhere.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{Ordering, fence};
use std::time::Instant;

use skein_settings::Copying;

use super::gauge::Gauge;
use crate::datatype::Buffer;
use crate::runtime;
use crate::sys::copy;

/// Below this, data is written through the cache, and not timed.
pub const LEAST_GAUGED: usize = 2 << 10;

/// Short writes have a choice of their own, since the wait that ends a write around the cache weighs more in them.
const LEAST_LONG: usize = 8 << 10;

/// The writes after which the memory for one reader has been used again, as a rule.
const LONGEST_LAP: u32 = 128;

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
pub struct Policy {
    /// For writes below [`LEAST_LONG`], and for the others.
    choices: [Choice; 2],
}

/// What a write costs depends on where the last one to its place has left the lines. So a way is timed only where it
/// has written before: otherwise the way in use would make the others seem dear.
#[derive(Default)]
struct Choice {
    gauge: Gauge<{ WAYS.len() }>,
    rehearsal: Option<Rehearsal>,
}

/// A way that has written to `place`, and is timed when that comes round again.
struct Rehearsal {
    way: usize,
    place: Range<usize>,
    /// After so many writes to other places it is timed anyway.
    patience: u32,
}

impl Rehearsal {
    fn is_due(&self, place: &Range<usize>) -> bool {
        self.patience == 0 || self.place.contains(&place.start.midpoint(place.end))
    }
}

impl Choice {
    /// The way for a write to `place`, and whether to time it.
    fn choose(&mut self, place: Range<usize>) -> (usize, bool) {
        if let Some(rehearsal) = self.rehearsal.take_if(|rehearsal| rehearsal.is_due(&place)) {
            return (rehearsal.way, true);
        }
        if let Some(rehearsal) = &mut self.rehearsal {
            rehearsal.patience -= 1;
            return (self.gauge.choose_best(), false);
        }
        let (way, is_wanted) = self.gauge.choose();
        self.rehearsal = is_wanted.then_some(Rehearsal { way, place, patience: LONGEST_LAP });
        (way, false)
    }
}

impl Policy {
    /// Whether it pays to take these lines into this core's cache before the next write. It would hide their cost from a
    /// write that is timed.
    pub fn wants_lines(&self, into: *mut u8, len: usize) -> bool {
        let (choice, place) = (&self.choices[class(len)], into.addr()..into.addr() + len);
        len < LEAST_GAUGED
            || forced().unwrap_or(WAYS[choice.gauge.best()]) != Copying::Streaming
                && !choice.rehearsal.as_ref().is_some_and(|rehearsal| rehearsal.is_due(&place))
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
            let (index, is_timed) = self.choices[class(len)].choose(into.addr()..into.addr() + len);
            (WAYS[index], is_timed.then_some((class(len), index)))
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

    /// `timed` is the [`class`] and the way's place in [`WAYS`], if the gauge wants to know.
    #[inline(always)]
    unsafe fn write(
        &mut self,
        way: Copying,
        timed: Option<(usize, usize)>,
        from: *const u8,
        into: *mut u8,
        len: usize,
    ) {
        let started = timed.map(|timed| (timed, Instant::now()));
        // SAFETY: the promise made to `pack`.
        unsafe {
            match way {
                Copying::String => copy::by_string(from, into, len),
                Copying::Streaming => copy::around_cache(from, into, len),
                Copying::Vector | Copying::Auto => copy::claiming_ahead(from, into, len),
            }
        }
        if let Some(((class, index), started)) = started {
            // The stores that are still in the core's buffer count too.
            fence(Ordering::SeqCst);
            // What goes around the cache costs its reader more as well, and far more if they share a core.
            let quarters = match way {
                Copying::Streaming if runtime::is_crowded() => 10,
                Copying::Streaming => 5,
                _ => 4,
            };
            self.choices[class].gauge.record(index, started.elapsed() * quarters / 4, len);
        }
    }
}

fn class(len: usize) -> usize {
    usize::from(len >= LEAST_LONG)
}

fn forced() -> Option<Copying> {
    Some(skein_settings::get().transport.copying).filter(|&way| way != Copying::Auto)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const STREAMING: usize = 2;

    /// Writes to a lap of places in turn, where a way through the cache costs `cached` only after such a way.
    fn run(choice: &mut Choice, last_ways: &mut [usize], cached: u64) {
        for place in (0..last_ways.len()).cycle().take(5000) {
            let (way, is_timed) = choice.choose(place * LONGEST_CHUNK..(place + 1) * LONGEST_CHUNK);
            let cost = match (way, std::mem::replace(&mut last_ways[place], way)) {
                (STREAMING, _) => 70,
                (_, STREAMING) => 200,
                _ => cached,
            };
            if is_timed {
                choice.gauge.record(way, Duration::from_nanos(cost), 1000);
            }
        }
    }

    #[test]
    fn the_way_in_use_does_not_hide_a_better_one() {
        for lap in [1, 2, 32, 100] {
            let (mut choice, mut last_ways) = (Choice::default(), vec![0; lap]);
            for (cached, is_streaming_best) in [(170, true), (30, false), (170, true), (30, false)] {
                run(&mut choice, &mut last_ways, cached);
                assert_eq!(choice.gauge.best() == STREAMING, is_streaming_best, "a lap of {lap}");
            }
        }
    }
}
