//! A long message to or from a GPU, through two stages: the GPU copies one while the CPU works on the other.

use std::ops::Range;

use super::{Direction, chunk, new_stage};
use crate::base::error::Result;
use crate::datatype::Buffer;
use crate::sys::copy;
use crate::sys::gpu::Stage;

/// Shorter steps would cost more in calls than they gain by overlapping. No GPU has been timed for this.
const LEAST_STEP: usize = 128 << 10;

/// Two stages, each with the range of the packed stream that it holds. The CPU has the first.
struct Stages {
    both: [(Stage, Range<usize>); 2],
    step: usize,
}

impl Stages {
    fn new(len: usize) -> Result<Self> {
        let step = (len / 4).max(LEAST_STEP).min(chunk());
        Ok(Self { both: [(new_stage(step)?, 0..0), (new_stage(step)?, 0..0)], step })
    }
}

/// Reads the first `len` bytes of a buffer ahead of their sender.
pub struct Outflow {
    stages: Stages,
    len: usize,
}

impl Outflow {
    pub fn new(len: usize) -> Result<Self> {
        Ok(Self { stages: Stages::new(len)?, len })
    }

    /// Some bytes from `offset` on, in host memory. They stay until the next call.
    ///
    /// # Safety
    /// The buffer is always the same, holds `len` bytes and outlives this value. The offset is below `len`.
    pub unsafe fn at(&mut self, buffer: Buffer, offset: usize) -> Result<Buffer<'static>> {
        let Stages { both, step } = &mut self.stages;
        let start = |(stage, held): &mut (Stage, Range<usize>), offset: usize| {
            *held = offset..self.len.min(offset + *step);
            // SAFETY: the caller's promise, and a step fits a stage.
            unsafe { buffer.start(Direction::Read, offset, stage, 0..held.len()) }
        };
        if !both[0].1.contains(&offset) {
            both.swap(0, 1);
            let [current, next] = both;
            if !current.1.contains(&offset) {
                start(current, offset)?;
            }
            buffer.finish(Direction::Read, &mut current.0)?;
            if current.1.end < self.len {
                start(next, current.1.end)?;
            }
        }
        let (stage, held) = &both[0];
        // SAFETY: the stage holds those bytes.
        Ok(unsafe { Buffer::bytes_at(stage.as_ptr().add(offset - held.start), held.end - offset) })
    }
}

/// Collects the pieces of a message, and writes them to its buffer a step at a time.
pub struct Inflow(Stages);

impl Inflow {
    pub fn new(len: usize) -> Result<Self> {
        Stages::new(len).map(Self)
    }

    /// Like [`Buffer::unpack`], but the data has landed only after [`Inflow::finish`].
    ///
    /// # Safety
    /// As for that. The buffer is always the same, and outlives this value.
    pub unsafe fn put(&mut self, buffer: Buffer, mut offset: usize, mut from: *const u8, mut len: usize) -> Result {
        while len > 0 {
            if self.0.both[0].1.end != offset || self.0.both[0].1.len() == self.0.step {
                // SAFETY: the caller's promise.
                unsafe { self.turn(buffer) }?;
                self.0.both[0].1 = offset..offset;
            }
            let (stage, held) = &mut self.0.both[0];
            let piece = len.min(self.0.step - held.len());
            // SAFETY: the caller's promise, and the piece fits.
            unsafe { copy::bulk(from, stage.as_ptr().add(held.len()), piece) };
            (held.end, offset, from, len) = (held.end + piece, offset + piece, from.wrapping_add(piece), len - piece);
        }
        Ok(())
    }

    /// Hands the CPU's stage to the GPU, and takes the other.
    unsafe fn turn(&mut self, buffer: Buffer) -> Result {
        let [(stage, held), (other, _)] = &mut self.0.both;
        if Range::is_empty(held) {
            return Ok(());
        }
        // A wait is for the whole stream, so it comes before the next copy.
        buffer.finish(Direction::Write, other)?;
        // SAFETY: the promise made to `put`.
        unsafe { buffer.start(Direction::Write, held.start, stage, 0..held.len()) }?;
        self.0.both.swap(0, 1);
        Ok(())
    }

    /// # Safety
    /// As for [`Inflow::put`].
    pub unsafe fn finish(mut self, buffer: Buffer) -> Result {
        // SAFETY: the caller's promise.
        unsafe { self.turn(buffer) }?;
        buffer.finish(Direction::Write, &mut self.0.both[1].0)
    }
}
