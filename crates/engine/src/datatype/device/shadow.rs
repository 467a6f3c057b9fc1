//! Host memory that stands in for buffers on a GPU while an operation works on them.

use super::{Direction, new_stage};
use crate::base::error::Result;
use crate::datatype::{Buffer, HeldBuffer};
use crate::error;
use crate::sys::gpu::Stage;

/// What a user's function may need of its operands.
const ALIGNMENT: usize = 64;

pub struct Shadow {
    stage: Stage,
    /// The buffers, each with the place of its packed stream in the stage.
    parts: Vec<(HeldBuffer, usize)>,
    /// If there is one, the only part keeps its layout, and its displacements are from this place.
    origin: Option<isize>,
}

impl Shadow {
    /// Room for the packed streams of the buffers, end to end.
    pub fn packed(buffers: &[Buffer]) -> Result<Self> {
        let (mut joined, mut len) = (Vec::<(Buffer, usize)>::new(), 0usize);
        for &buffer in buffers.iter().filter(|buffer| buffer.bytes() > 0) {
            match joined.last_mut().and_then(|(last, _)| Some((join(*last, buffer)?, last))) {
                Some((both, last)) => *last = both,
                None => joined.push((buffer, len)),
            }
            len = len.saturating_add(buffer.bytes());
        }
        let parts = joined.into_iter().map(|(buffer, place)| (buffer.hold(), place)).collect();
        Ok(Self { stage: new_stage(len)?, parts, origin: None })
    }

    /// Room for a buffer in its own layout. A function of the user's may assign whole structs there, padding and all.
    pub fn like(buffer: Buffer) -> Result<Self> {
        let too_long = || error!(NoMem, "the data of a GPU buffer is spread over more than 63 bits of addresses");
        let span = buffer.datatype().span(buffer.count()).ok_or_else(too_long)?;
        let (extent, size) = (buffer.datatype().extent().unsigned_abs(), buffer.datatype().size());
        let margin = if extent == size && buffer.is_contiguous() { 0 } else { extent.min(span.len()) + ALIGNMENT };
        let origin = (margin as isize).wrapping_sub(span.start);
        let padding = buffer.address().wrapping_sub(origin as usize) % ALIGNMENT;
        let stage = new_stage(margin.saturating_mul(2).saturating_add(span.len()).saturating_add(padding))?;
        let origin = origin.wrapping_add(padding as isize);
        let parts = vec![(buffer.hold(), origin.wrapping_add(span.start) as usize)];
        Ok(Self { stage, parts, origin: Some(origin) })
    }

    /// `len` bytes of a [packed](Shadow::packed) one, from `offset` on.
    ///
    /// # Safety
    /// It has them, and outlives the buffer.
    pub unsafe fn bytes(&self, offset: usize, len: usize) -> Buffer<'static> {
        // SAFETY: the caller's promise.
        unsafe { Buffer::bytes_at(self.stage.as_ptr().add(offset), len) }
    }

    /// The stand-in of the buffer that it was made [like](Shadow::like).
    ///
    /// # Safety
    /// It outlives the result.
    pub unsafe fn of<'a>(&self, buffer: Buffer<'a>) -> Buffer<'a> {
        let address = self.stage.as_ptr().wrapping_offset(self.origin.expect("it has a layout"));
        // SAFETY: the caller's promise.
        unsafe { Buffer::new(address, buffer.count(), buffer.datatype()) }
    }

    /// Fills it with what the buffers hold.
    ///
    /// # Safety
    /// They are still valid, and nothing else uses the shadow meanwhile.
    pub unsafe fn load(&mut self) -> Result {
        // SAFETY: the caller's promise.
        unsafe { self.exchange(Direction::Read) }
    }

    /// Fills the buffers with what it holds.
    ///
    /// # Safety
    /// As for [`Shadow::load`], and they are writable.
    pub unsafe fn store(&mut self) -> Result {
        // SAFETY: the caller's promise.
        unsafe { self.exchange(Direction::Write) }
    }

    unsafe fn exchange(&mut self, direction: Direction) -> Result {
        let Some(first) = self.parts.first().map(|(first, _)| first.get()) else { return Ok(()) };
        // SAFETY: passed on, and the stage has room for each part. Copies are waited for even after a failure.
        unsafe {
            if self.origin.is_some() && !first.is_contiguous() {
                let (into, from) =
                    if direction == Direction::Read { (self.of(first), first) } else { (first, self.of(first)) };
                return into.try_copy_from(from);
            }
            let started = self.parts.iter().try_for_each(|(part, place)| {
                part.get().start(direction, 0, &mut self.stage, *place..place + part.get().bytes())
            });
            started.and(first.finish(direction, &mut self.stage))
        }
    }
}

/// Two buffers as one, if the second follows the first in one allocation.
fn join<'a>(first: Buffer<'a>, second: Buffer) -> Option<Buffer<'a>> {
    let ((start, allocation), len) = (first.device_bytes()?, first.bytes() + second.bytes());
    let follows = second.footprint().start()? == start + first.bytes() && allocation.holds(start, start + len);
    // SAFETY: those are the bytes of the two.
    follows.then(|| unsafe { first.byte_range(0..len) })?
}

impl Buffer<'_> {
    /// Runs `work` on this buffer, or on a copy in host memory if it lies on a GPU. That is written back if `changes`.
    ///
    /// # Safety
    /// The buffer is writable if it `changes`, and `work` does not keep its argument.
    #[inline]
    pub unsafe fn on_host<R>(self, changes: bool, work: impl FnOnce(Buffer) -> Result<R>) -> Result<R> {
        let mut shadow = self.is_on_device().then(|| Shadow::like(self)).transpose()?;
        // SAFETY: the caller's promise.
        unsafe {
            shadow.as_mut().map_or(Ok(()), |shadow| shadow.load())?;
            let result = work(shadow.as_ref().map_or(self, |shadow| shadow.of(self)))?;
            shadow.as_mut().filter(|_| changes).map_or(Ok(()), |shadow| shadow.store()).and(Ok(result))
        }
    }

    /// Has `fill` write the whole packed stream in host memory, and then gives that to the buffer.
    ///
    /// # Safety
    /// The buffer is writable, and `fill` does not keep its argument.
    pub unsafe fn filled_on_host(self, fill: impl FnOnce(Buffer) -> Result) -> Result {
        let mut shadow = Shadow::packed(&[self])?;
        // SAFETY: the caller's promise.
        unsafe { fill(shadow.bytes(0, self.bytes())).and_then(|()| shadow.store()) }
    }

    /// Like [`Buffer::on_host`], with the packed stream as bytes in host memory, whatever memory the buffer is in.
    ///
    /// # Safety
    /// As for [`Buffer::on_host`].
    #[cold]
    pub unsafe fn packed_on_host<R>(self, changes: bool, work: impl FnOnce(Buffer) -> Result<R>) -> Result<R> {
        let mut shadow = Shadow::packed(&[self])?;
        // SAFETY: the caller's promise.
        unsafe {
            shadow.load()?;
            let result = work(shadow.bytes(0, self.bytes()))?;
            if changes { shadow.store() } else { Ok(()) }.and(Ok(result))
        }
    }
}
