//! Buffers in a GPU's memory: recognising them, and copying them through the host's.
//!
//! [`Buffer::pack`] and its kin serve them too, so any code is right for them. But those end the job if the driver
//! fails, and each call waits for a copy. So callers that can return an error use [`Buffer::try_pack`] and its kin, and
//! those that move data in many pieces use a [`Shadow`] or a [pipeline].

mod pipeline;
mod shadow;
mod strips;

use std::ops::Range;

pub use pipeline::{Inflow, Outflow};
pub use shadow::Shadow;

use super::{Buffer, Footprint, Memory};
use crate::base::error::{Error, Result};
use crate::error;
use crate::sys::gpu::{self, Allocation, Fault, Stage, Stream};
use crate::sys::{copy, mapping};

/// Which way data moves between a buffer and the host.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Direction {
    Read,
    Write,
}

fn chunk() -> usize {
    skein_settings::get().gpu.gpu_chunk
}

fn new_stage(len: usize) -> Result<Stage> {
    Stage::new(len).map_err(|why| error!(NoMem, "cannot get {len} bytes of host memory for a GPU buffer's data: {why}"))
}

impl Footprint<'_> {
    /// The address of the packed stream's first byte.
    fn first_byte(self) -> usize {
        self.origin.wrapping_add_signed(self.datatype.layout.offset)
    }

    /// The kind of memory that the data lies in, if the origin is an address of this process. That takes one query. Only
    /// data at absolute addresses may lie in several kinds, so each of its pages is asked about.
    pub fn memory(self) -> gpu::Result<Memory> {
        let is_on_device = |address| gpu::locate(address).map(|location| location.allocation().is_some());
        if !gpu::has_driver() || self.bytes() == 0 {
            return Ok(Memory::Host);
        }
        if self.origin != 0 || self.is_contiguous() {
            return Ok(if is_on_device(self.first_byte())? { Memory::Device } else { Memory::Host });
        }
        let (page, mut last) = (mapping::page_size(), usize::MAX);
        for (address, _) in self.runs(0..self.bytes()) {
            if std::mem::replace(&mut last, address / page) != address / page && is_on_device(address)? {
                return Ok(Memory::Device);
            }
        }
        Ok(Memory::Host)
    }
}

impl<'a> Footprint<'a> {
    /// Takes the origin for an address of this process, in whichever kind of memory.
    ///
    /// # Safety
    /// As for [`Buffer::new`].
    #[inline]
    pub unsafe fn in_any_memory(self) -> Result<Buffer<'a>> {
        #[cold]
        fn ask(footprint: Footprint) -> Result<Memory> {
            let address = footprint.first_byte();
            footprint
                .memory()
                .map_err(|fault| error!(Other, "cannot tell where the memory at {address:#x} is: {fault}"))
        }
        let memory = if gpu::may_be_in_use() { ask(self)? } else { Memory::Host };
        // SAFETY: the caller's promise.
        Ok(unsafe { self.in_host_memory().in_kind(memory) })
    }
}

impl Buffer<'_> {
    #[cold]
    fn failure(self, direction: Direction, fault: Fault) -> Error {
        let verb = if direction == Direction::Read { "read" } else { "write" };
        let (address, bytes) = (self.footprint().first_byte(), self.bytes());
        error!(Other, "cannot {verb} the GPU buffer of {bytes} bytes at {address:#x}: {fault}")
    }

    /// The error of a copy into this buffer.
    pub fn write_failure(self, fault: Fault) -> Error {
        self.failure(Direction::Write, fault)
    }

    /// Where the packed stream starts and its allocation, if it lies contiguously on a GPU.
    pub fn device_bytes(self) -> Option<(usize, Allocation)> {
        let start = self.footprint().start().filter(|_| self.is_on_device() && self.bytes() > 0)?;
        Some((start, gpu::recall(start).ok()??))
    }

    /// [`Buffer::pack`], which gives a GPU's failure.
    ///
    /// # Safety
    /// As for that.
    #[inline]
    pub unsafe fn try_pack(self, offset: usize, into: *mut u8, len: usize) -> Result {
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_on_device() {
                return self.exchange(Direction::Read, offset..offset + len, into);
            }
            self.pack(offset, into, len);
        }
        Ok(())
    }

    /// [`Buffer::unpack`], which gives a GPU's failure.
    ///
    /// # Safety
    /// As for that.
    #[inline]
    pub unsafe fn try_unpack(self, offset: usize, from: *const u8, len: usize) -> Result {
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_on_device() {
                return self.exchange(Direction::Write, offset..offset + len, from.cast_mut());
            }
            self.unpack(offset, from, len);
        }
        Ok(())
    }

    /// [`Buffer::copy_from`], which gives a GPU's failure.
    ///
    /// # Safety
    /// As for that.
    #[inline]
    pub unsafe fn try_copy_from(self, source: Buffer) -> Result {
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_on_device() || source.is_on_device() {
                return self.copy_with_device(source);
            }
            self.copy_from(source);
        }
        Ok(())
    }

    #[cold]
    unsafe fn copy_with_device(self, source: Buffer) -> Result {
        let len = self.bytes().min(source.bytes());
        // SAFETY: `len` is within both streams, each piece fits the stage, and the direct copy is waited for.
        unsafe {
            if let Some(((to, allocation), (from, _))) = self.device_bytes().zip(source.device_bytes()) {
                let copy = |queue: gpu::Queue| queue.copy(to, from, len).and_then(|()| queue.wait());
                return allocation
                    .context
                    .queue(Stream::Staging)
                    .and_then(copy)
                    .map_err(|fault| self.write_failure(fault));
            }
            match (self.host_bytes(), source.host_bytes()) {
                (Some(into), _) => source.try_pack(0, into, len),
                (_, Some(from)) => self.try_unpack(0, from, len),
                _ => {
                    let stage = new_stage(len.min(chunk()))?;
                    chunks(0..len).try_for_each(|piece| {
                        source.try_pack(piece.start, stage.as_ptr(), piece.len())?;
                        self.try_unpack(piece.start, stage.as_ptr(), piece.len())
                    })
                }
            }
        }
    }

    /// Moves a range of the packed stream between a GPU and any host memory, and waits for that.
    #[cold]
    unsafe fn exchange(self, direction: Direction, range: Range<usize>, packed: *mut u8) -> Result {
        for piece in chunks(range.clone()) {
            let packed = packed.wrapping_add(piece.start - range.start);
            // SAFETY: passed on from `try_pack` and `try_unpack`, and a piece fits its stage.
            unsafe {
                let Some((start, allocation)) = self.device_bytes() else {
                    strips::exchange(self, direction, piece, packed)?;
                    continue;
                };
                let (mut stage, device, len) = (new_stage(piece.len())?, start + piece.start, piece.len());
                if direction == Direction::Write {
                    copy::bulk(packed, stage.as_ptr(), len);
                }
                let queued = start_copy(direction, (device, allocation), &mut stage, 0..len);
                queued.and_then(|queue| stage.wait_in(queue)).map_err(|fault| self.failure(direction, fault))?;
                if direction == Direction::Read {
                    copy::bulk(stage.as_ptr(), packed, len);
                }
            }
        }
        Ok(())
    }

    /// Starts to move bytes of the packed stream, from `offset` on, to or from a range of a stage. They have landed after
    /// [`Buffer::finish`]. Only a contiguous buffer on a GPU really leaves anything to wait for.
    ///
    /// # Safety
    /// Both hold so many bytes, and the buffer stays valid for as long as the stage.
    unsafe fn start(self, direction: Direction, offset: usize, stage: &mut Stage, range: Range<usize>) -> Result {
        let packed = stage.as_ptr().wrapping_add(range.start);
        // SAFETY: the caller's promise.
        unsafe {
            match (self.device_bytes(), direction) {
                (Some((start, allocation)), _) => start_copy(direction, (start + offset, allocation), stage, range)
                    .map(drop)
                    .map_err(|fault| self.failure(direction, fault)),
                (None, Direction::Read) => self.try_pack(offset, packed, range.len()),
                (None, Direction::Write) => self.try_unpack(offset, packed, range.len()),
            }
        }
    }

    fn finish(self, direction: Direction, stage: &mut Stage) -> Result {
        stage.wait().map_err(|fault| self.failure(direction, fault))
    }
}

/// # Safety
/// As for [`Buffer::start`].
unsafe fn start_copy(
    direction: Direction,
    (device, allocation): (usize, Allocation),
    stage: &mut Stage,
    range: Range<usize>,
) -> gpu::Result<gpu::Queue> {
    let (queue, host) = (stage.queue(allocation.context)?, stage.as_ptr().expose_provenance() + range.start);
    let (to, from) = if direction == Direction::Read { (host, device) } else { (device, host) };
    // SAFETY: the caller's promise, and a stage outlasts its copies.
    unsafe { queue.copy(to, from, range.len()) }.and(Ok(queue))
}

fn chunks(range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let step = chunk();
    range.clone().step_by(step).map(move |start| start..range.end.min(start + step))
}
